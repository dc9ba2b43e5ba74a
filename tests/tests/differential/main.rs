//! Creates and alters, applied to Paimon's own catalog and to ours.
