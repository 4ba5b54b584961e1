//! What a plugin can do to the world: a module per capability.
//!
//! Each capability is built from the pipeline's `Grants`, and chooses then, by the `RunMode`, between
//! its real back end and a preview that only prints.

pub mod apply;
mod backends;
mod call;
mod claimant;
mod excerpt;
pub mod files;
mod gate;
pub mod http;
pub mod metrics;
mod output;
mod preview;
pub mod records;
mod refusal;
pub mod view;
pub mod xds;

use std::sync::Arc;

pub use backends::Backends;
pub use call::Call;
pub use gate::Gate;
pub use output::Output;
use preview::Printer;
pub use refusal::Refusal;
use refusal::{NoOptions, parse_options};

use crate::grant::Grants;

/// The capabilities of one pipeline. They outlive its instances.
pub struct Effects {
    pub records: records::Records,
    pub files: files::Files,
    pub xds: xds::AddressSets,
    pub http: http::Http,
    pub apply: apply::Apply,
}

impl Effects {
    /// It touches no disk. `gate` cuts off the pipeline's requests and claims. `secret_settings`
    /// are kept out of errors.
    pub fn new(
        grants: &Grants,
        secret_settings: &[String],
        backends: &Backends,
        gate: &Arc<Gate>,
    ) -> Result<Self, String> {
        Ok(Self {
            records: records::Records::new(grants, backends),
            files: files::Files::new(grants, backends, gate),
            xds: xds::AddressSets::new(grants, backends, gate),
            http: http::Http::new(grants, secret_settings, backends, gate),
            apply: apply::Apply::new(grants, backends, gate),
        })
    }
}
