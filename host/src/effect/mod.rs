//! What a plugin can do to the world: a module per capability.
//!
//! Each capability is built from the pipeline's `Grants`, and chooses then, by the `RunMode`, between
//! its real back end and a preview that only prints.

pub mod apply;
mod backends;
mod call;
mod claimant;
mod events;
mod excerpt;
pub mod files;
mod finalizers;
mod findings;
mod fingerprint;
mod gate;
pub mod history;
pub mod http;
pub mod memo;
pub mod metrics;
pub mod nats;
pub mod objects;
mod output;
mod owners;
mod preview;
mod record_line;
pub mod records;
mod refusal;
mod sending;
mod shown;
pub mod stubs;
pub mod view;
mod write;
pub mod xds;

use std::sync::Arc;

pub use backends::Backends;
pub use call::Call;
use finalizers::ClusterFinalizers;
pub use gate::Gate;
pub use output::Output;
use preview::Printer;
pub use refusal::Refusal;
use refusal::{NoOptions, parse_options};
pub use write::Applied;

use crate::engine::pipeline::{Finalizers, View};
use crate::grant::Grants;

/// The capabilities of one pipeline. They outlive its instances.
pub struct Effects {
    pub records: records::Records,
    pub history: history::History,
    pub files: files::Files,
    pub xds: xds::AddressSets,
    pub http: http::Http,
    pub nats: nats::Nats,
    pub apply: apply::Apply,
    pub objects: objects::Objects,
    pub finalizers: Arc<dyn Finalizers>,
}

impl Effects {
    /// It touches no disk. `gate` cuts off the pipeline's requests and claims. `secret_settings`
    /// are kept out of errors.
    pub fn new(
        grants: &Grants,
        secret_settings: &[String],
        replica_group: &str,
        backends: &Backends,
        gate: &Arc<Gate>,
        view: View,
    ) -> Self {
        let events = events::Events::new(grants, backends, gate, view.clone());
        let http = http::Http::new(grants, secret_settings, backends, gate, view.routes());
        let nats = nats::Nats::new(grants, backends, gate, view.routes());
        let writer = Arc::new(write::Writer::new(grants, backends, gate, view));
        let finalizers =
            ClusterFinalizers::new(grants, replica_group, writer.clone(), backends, gate);
        Self {
            records: records::Records::new(grants, backends),
            history: history::History::new(secret_settings),
            files: files::Files::new(grants, backends, gate),
            xds: xds::AddressSets::new(grants, backends, gate),
            http,
            nats,
            apply: apply::Apply::new(grants, writer.clone()),
            objects: objects::Objects::new(grants, writer, events),
            finalizers: Arc::new(finalizers),
        }
    }
}
