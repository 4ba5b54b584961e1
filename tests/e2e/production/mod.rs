//! Running in production: replicas, RBAC, what an operator sees, and what `deploy/` ships.

pub mod chart;
mod chart_schema;
mod explain;
mod health;
mod history;
#[cfg(feature = "release")]
mod image;
mod kubelet;
mod monitoring;
mod moving;
mod outcomes;
mod questions;
mod rbac;
pub mod release;
pub mod replicas;
mod resend;
mod sharing;
mod standby;
pub mod tenancy;
mod tooling;
#[cfg(feature = "release")]
mod upgrade;
