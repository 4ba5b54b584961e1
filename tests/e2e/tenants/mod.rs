//! Pipeline objects, on the real API server, with a host that has only the chart's roles.

mod admission;
mod chart;
mod deleting;
mod examples;
mod identity;
mod lifecycle;
mod limits;
mod mending;
mod questions;
mod replicas;
mod spec;
