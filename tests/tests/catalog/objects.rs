//! Views, functions, audit fields and the types of table.
