//! Running in production: replicas, RBAC, what an operator sees, and what `deploy/` ships.

mod chart;
mod health;
mod image;
mod monitoring;
mod questions;
mod rbac;
mod replicas;
pub mod tenancy;
mod tooling;
