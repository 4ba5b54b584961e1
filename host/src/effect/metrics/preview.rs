//! Printing a plugin's gauges, in a run where no one could scrape them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::NAME_PREFIX;
use super::series::SeriesId;
use crate::effect::{Backends, Printer};
use crate::engine::RunMode;
use crate::engine::pipeline::Record;
use crate::grant::Grants;

pub struct GaugePreview {
    printer: Printer,
    /// The newest value of each gauge that has changed since the last flush. `None` if it was removed.
    changes: Mutex<BTreeMap<SeriesId, Option<f64>>>,
}

/// JSON has no NaN or infinity, so those are text. A whole number has no `.0`.
fn number(value: f64) -> Value {
    let text = value.to_string();
    text.parse().unwrap_or(Value::String(text))
}

impl GaugePreview {
    /// `None` in a real run that serves `/metrics`, and in a simulation, which has its own report.
    pub fn new(grants: &Grants, backends: &Backends) -> Option<Self> {
        let is_served = backends.mode == RunMode::LIVE && backends.serves_metrics;
        (!is_served && !backends.mode.is_simulation()).then(|| Self {
            printer: Printer::new(grants, backends),
            changes: Mutex::default(),
        })
    }

    pub(super) fn note(&self, id: SeriesId, value: Option<f64>) {
        self.changes.lock().insert(id, value);
    }

    /// A record of the flush for each change.
    pub(super) fn take_records(&self) -> impl Iterator<Item = Record> {
        let changes = std::mem::take(&mut *self.changes.lock());
        changes.into_iter().map(|(id, value)| {
            let mut details = json!({ "gauge": format!("{NAME_PREFIX}{}", id.name) });
            if !self.printer.hides_content {
                details["labels"] = Value::from_iter(id.labels.iter());
                details["value"] = value.map(number).into();
            }
            let line = self.printer.effect_line("metric", &details);
            Record {
                event: None,
                line: line.expect("its keys are the host's own"),
            }
        })
    }
}
