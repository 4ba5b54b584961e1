use std::time::Duration;

use informlet_model::mock_cluster::id_of;
use serde_json::Value;

use super::host::{Host, LogLine};
use super::imports::serve;
use super::projection::project;
use super::settings::Settings;
use crate::driver::Instance;
use crate::{Filter, Result};

/// Runs a filter; see [`Filter`] for an example. The current namespace is `default`.
pub struct FilterHarness<F> {
    instance: Instance<F>,
    fields: Option<Vec<String>>,
    host: Host,
}

impl<F: Filter> FilterHarness<F> {
    /// Starts the filter with these settings.
    pub fn start(config: Value) -> Result<Self> {
        let mut host = Host::default();
        let context = Settings::default().context(Duration::ZERO);
        let (instance, setup) = serve(&mut host, || {
            Instance::<F>::init_filter(&config.to_string(), &context)
        })?;
        Ok(Self {
            instance,
            fields: setup.fields,
            host,
        })
    }

    /// The verdict on `object`, cut to the filter's fields, from a watch named after its kind.
    pub fn keep(&mut self, object: Value) -> Result<bool> {
        let json = project(&object, self.fields.as_deref()).to_string();
        let (kind, key) = id_of(&object);
        serve(&mut self.host, || self.instance.keep(&kind, &key, &json))
    }

    /// The fields that the filter asked for; `None` is the whole object.
    pub fn fields(&self) -> Option<&[String]> {
        self.fields.as_deref()
    }

    /// The log lines since they were last taken.
    pub fn take_logs(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.host.logs)
    }

    /// The value of the series with exactly these labels.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.host.metric(name, labels)
    }
}
