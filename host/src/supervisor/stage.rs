//! How far the planning of a pipeline has come.

use std::sync::Arc;

use crate::base::diagnostic::Diagnostics;
use crate::plan::Plan;

#[derive(Clone)]
pub(super) enum Stage {
    LoadingPlugins,
    /// The first try at a pipeline that has a plugin in a registry. It holds up no other.
    Pulling,
    /// That failed with this error, and is tried again.
    NotPulled(String),
    /// That failed in a run that ends.
    GivenUp(Diagnostics),
    /// With the reason.
    WaitingForKind(String),
    Planned(Arc<Plan>),
    Refused(Diagnostics),
}
