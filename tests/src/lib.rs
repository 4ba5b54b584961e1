//! What the end-to-end tests, the soak and the benchmark run the real binary against.
//!
//! A test makes a [`Workdir`], connects it to a real [`Cluster`] or a [`ScriptedServer`], and
//! starts a [`Host`] there. Every helper panics on failure, and every process and port is the
//! test's own. Nothing here links the host: it is seen only from outside.

pub mod audit;
pub mod catalog;
pub mod client;
pub mod cluster;
pub mod forward_proxy;
pub mod host;
pub mod kinds;
mod lines;
pub mod nats;
pub mod objects;
pub mod outputs;
pub mod plugins;
pub mod process;
pub mod proxy;
pub mod scripted;
pub mod server;
pub mod shared;
pub mod shop;
pub mod tenants;
mod text;
pub mod tls;
pub mod wait;
pub mod workdir;

pub use catalog::Catalog;
pub use cluster::Cluster;
pub use host::Host;
pub use nats::Nats;
pub use process::{Process, free_port};
pub use proxy::Proxy;
pub use scripted::{Reply, ScriptedServer};
pub use text::mentions;
pub use wait::{wait_for, wait_until};
pub use workdir::{Finished, Workdir, repository};

/// What most tests need.
pub mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::objects::*;
    pub use crate::outputs::*;
    pub use crate::{
        Catalog, Cluster, Finished, Host, Nats, Proxy, Reply, ScriptedServer, Workdir, mentions,
        plugins, repository, wait_for, wait_until,
    };
}
