//! Real Spark and Flink on the built-in catalog, each statement beside Paimon's filesystem catalog.
