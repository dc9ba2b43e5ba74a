//! The lease service and its commands, as real processes on both stores.

mod balanced;
mod checks;
mod commands;
mod deadlines;
mod election;
mod exclusion;
mod fencing;
mod limits;
mod listing;
mod loss;
mod outages;
mod outcomes;
mod queue;
mod run;
mod serving;
mod several;
mod sharing;
mod support;
mod values;
