//! How Pipeline objects reach the supervisor, and what it tells their source.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use crate::base::diagnostic::Diagnostics;
use crate::config::{PipelineEntry, Registries, Tenants};
use crate::model::Tenant;
use crate::plan::{Definition, Finalized};

/// Counts the times that this host has got a Pipeline's Lease.
pub type Epoch = u64;

pub enum Order {
    /// Stand for this Pipeline's Lease. The sender has the epoch for as long as this host holds it.
    Admit(Tenant, watch::Sender<Option<Epoch>>),
    /// It is ignored once its epoch has ended.
    Want(Tenant, Epoch, Wish),
    /// Its effects end at once.
    Remove(Tenant),
    /// Why Pipelines cannot be read, if they cannot.
    Warn(Option<String>),
}

pub enum Wish {
    Run {
        generation: i64,
        /// The version that runs has a value from a Secret that it may no longer read.
        stops_last: bool,
        entry: Box<PipelineEntry>,
        definition: Box<Result<Definition, Diagnostics>>,
    },
    /// Its effects end at once, and it keeps its Lease and its state.
    Stop { generation: i64, why: &'static str },
    /// The Pipeline object has a record of these, so a version that puts finalizers there may start.
    MayFinalize(BTreeSet<Finalized>),
}

/// The part of the `-c` file that Pipelines are checked against.
pub struct Rules {
    pub tenants: Tenants,
    pub registries: Registries,
}

/// The source's end of its connection to the supervisor.
#[derive(Clone)]
pub struct Link {
    pub orders: mpsc::UnboundedSender<Order>,
    /// Sent each time that the configuration is read. `None` while it has no `tenants`.
    pub rules: watch::Receiver<Option<Arc<Rules>>>,
}
