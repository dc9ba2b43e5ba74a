//! What Paimon's clients make of our errors, outages and time zones.
