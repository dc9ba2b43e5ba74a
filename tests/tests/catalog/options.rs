//! Options that would break a table, and mending one that they broke.
