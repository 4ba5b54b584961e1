//! What a plugin can do to the world: a module per capability, and the grants that guard them.

mod apply;
mod call;
mod console;
mod folder;
mod gate;
mod http;
mod metrics;
mod output;
mod owned;
mod records;
mod reload;
mod view;
pub mod xds;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use apply::{Applier, ApplyGrant};
pub use call::Call;
pub use console::{Console, Shadow, is_stdout_closed, stdout_closed};
pub use folder::{Claims, Folder, resolved};
pub use gate::Gate;
pub use http::{Endpoint, Response, check_http_grant, send as send_request};
pub use metrics::{Sample, Series};
pub use output::Output;
use parking_lot::Mutex;
pub use reload::{ReloadTarget, Reloader, settle as settle_reload};
use serde::de::DeserializeOwned;
pub use view::ViewPage;

use crate::pipeline::Shared;

/// Why an effect was refused or failed: `failure` in the WIT.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub code: &'static str,
    pub message: String,
}

macro_rules! codes {
    ($($code:ident),*) => {
        impl Refusal {$(
            pub fn $code(message: impl Into<String>) -> Self {
                Self { code: stringify!($code), message: message.into() }
            }
        )*}
    };
}
codes!(denied, invalid, limit, conflict, unavailable, rejected);

/// The host refuses keys that it does not know, so that a later one can give them a meaning.
fn options<T: DeserializeOwned + Default>(json: Option<&str>) -> Result<T, Refusal> {
    json.map_or_else(
        || Ok(T::default()),
        |json| {
            serde_json::from_str(json)
                .map_err(|error| Refusal::invalid(format!("bad options: {error}")))
        },
    )
}

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {}

/// Where a pipeline's files go.
pub enum Files {
    Denied,
    Folder(Arc<Folder>),
    /// To the console.
    Printed,
}

/// Which effects are performed; the others are printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Performs {
    pub files: bool,
    pub requests: bool,
    pub reloads: bool,
}

/// All that one pipeline may do. It outlives the pipeline's instances.
pub struct Effects {
    pub pipeline: Arc<Shared>,
    pub files: Files,
    pub xds: Option<Arc<xds::Registry>>,
    pub http: BTreeMap<String, Endpoint>,
    pub apply: Applier,
    pub series: Arc<Series>,
    pub performs: Performs,
    /// The pipeline sees Secret values.
    pub sensitive: bool,
    pub console: Console,
    pub shadow: Arc<Mutex<Shadow>>,
    pub gate: Arc<Gate>,
    /// The text that grants something, with `{}` for it.
    pub grant_line: String,
}

impl Effects {
    fn denial(&self, what: &str, allow: &str) -> Refusal {
        Refusal::denied(format!(
            "pipeline {:?} is not allowed to {what}; {}",
            self.pipeline.name,
            self.grant_line.replace("{}", allow)
        ))
    }

    /// Prints, as a record, an effect that is not performed.
    fn preview(&self, effect: &str, details: &serde_json::Value) -> Result<(), Refusal> {
        let details = details.to_string();
        let line = records::line(
            &self.pipeline.name,
            &format!(r#"{{"effect":"{effect}",{}"#, &details[1..]),
        )?;
        self.console
            .write(&mut line.into_bytes())
            .map_err(Refusal::unavailable)
    }

    /// Content as a preview may show it.
    fn shown(&self, content: &[u8]) -> serde_json::Value {
        match str::from_utf8(content) {
            Ok(text) if !self.sensitive => {
                serde_json::from_str(text).unwrap_or_else(|_| text.into())
            }
            _ => format!("({} bytes)", content.len()).into(),
        }
    }
}
