//! Runs planned pipelines against a cluster: once, or for as long as the host lives.

mod access;
mod approach;
mod assemble;
mod attempt;
mod config_watch;
mod doubts;
mod drain;
mod failure;
mod fence;
mod live;
mod memory;
pub mod once;
mod orders;
mod pulling;
mod running;
mod seat;
mod slot;
mod snapshot;
mod stage;
mod startup;
mod stop;
mod store;
mod thread;
mod workers;

pub use access::Access;
pub use assemble::{Assembled, assemble};
pub use attempt::{Need, Obstacle};
pub use config_watch::ConfigWatch;
pub use failure::{RunFailure, check_none_failed, succeeded};
pub use live::Supervisor;
pub use orders::{Epoch, Link, Order, Rules, Wish};
pub use seat::SeatSnapshot;
pub use snapshot::{PipelineSnapshot, Readiness, RunningPipeline, Snapshot, Snapshots};
pub use startup::Startup;
pub use stop::{StopFlag, shutdown_signal};
pub use store::{StateKeeper, resume};
