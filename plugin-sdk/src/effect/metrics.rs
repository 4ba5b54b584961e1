use std::collections::BTreeMap;

use serde::Serialize;

use super::to_json;
use crate::{Context, FilterContext, Result, imports};

/// One series on the host's `/metrics`. Where it has no labels, its name as a `&str` will do.
///
/// ```
/// # use informlet_sdk::prelude::*;
/// # fn count(cx: &mut Context) -> Result<()> {
/// cx.add_to_counter("restarts", 1.0)?;
/// cx.set_gauge(Series::new("pods").label("zone", "a").help("Pods per zone."), 12.0)
/// # }
/// ```
#[derive(Debug, Clone, Serialize)]
#[must_use]
pub struct Series {
    #[serde(skip)]
    name: String,
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

impl Series {
    /// The series of this name, with no labels.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            labels: BTreeMap::new(),
            help: None,
        }
    }

    /// Adds a label. The host caps the number of series, so keep the values few.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Sets the metric's description.
    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help = Some(text.into());
        self
    }
}

impl From<&str> for Series {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

macro_rules! metric_methods {
    ($context:ident) => {
        /// The plugin's own metrics.
        impl $context<'_> {
            /// Adds `amount`, which may not be negative, to a counter. Has no effect in a replay.
            pub fn add_to_counter(&mut self, series: impl Into<Series>, amount: f64) -> Result<()> {
                let series = series.into();
                imports::add_to_counter(&series.name, amount, &to_json(&series)?)
            }

            /// Sets a gauge.
            pub fn set_gauge(&mut self, series: impl Into<Series>, value: f64) -> Result<()> {
                let series = series.into();
                imports::set_gauge(&series.name, value, &to_json(&series)?)
            }

            /// Forgets one series.
            pub fn remove_series(&mut self, series: impl Into<Series>) -> Result<()> {
                let series = series.into();
                imports::remove_series(&series.name, &to_json(&series)?)
            }
        }
    };
}

metric_methods!(Context);
metric_methods!(FilterContext);
