//! The `metrics` import: a plugin's own counters and gauges. It needs no grant.

mod preview;
mod series;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
pub use preview::GaugePreview;
use serde::Deserialize;
pub use series::{Families, Family, Labels, MetricKind, Series};
use series::{SeriesId, Usage};

use super::{Call, Refusal, parse_options};
use crate::base::meter::Charge;
use crate::base::{limits, text};
use crate::engine::pipeline::View;

/// What `/metrics` puts before each name, so that no plugin can pass for the host or for another program.
pub const NAME_PREFIX: &str = "informlet_plugin_";
const MAX_NAME_BYTES: usize = 128;
const MAX_LABELS: usize = 16;
const MAX_TEXT_BYTES: usize = 512;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SeriesOptions {
    labels: BTreeMap<String, String>,
    help: String,
}

/// How many series a pipeline may have.
pub enum SeriesLimit {
    /// `limits.series`
    Count(usize),
    /// The default, which grows with the objects in `view` until the series take as much as `memory`.
    Growing { view: View, memory: usize },
    /// That of a tenant, which grows in the same way to a fixed count. All share one scrape.
    OfTenant(View),
}

/// What the plugins of one version of a pipeline reach its series through.
pub struct Metrics {
    series: Arc<Series>,
    limit: SeriesLimit,
    preview: Option<GaugePreview>,
    charge: Mutex<Charge>,
}

fn check_name(name: &str) -> Result<(), Refusal> {
    let is_valid = name.len() <= MAX_NAME_BYTES
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && !name.starts_with("__");
    if is_valid {
        return Ok(());
    }
    Err(Refusal::invalid(format!(
        "{:?} is not a name for a metric or label: use letters, digits and _",
        text::message(name)
    )))
}

/// Returns the series that `name` and `options` mean, and its help text.
fn identify(name: String, options: Option<&str>) -> Result<(SeriesId, String), Refusal> {
    let SeriesOptions { labels, help } = parse_options(options)?;
    check_name(&name)?;
    for label in labels.keys() {
        check_name(label)?;
    }
    if labels.contains_key("pipeline") {
        return Err(Refusal::invalid(
            "the label `pipeline` is the host's to set",
        ));
    }
    let is_too_long = |text: &String| text.len() > MAX_TEXT_BYTES;
    if labels.len() > MAX_LABELS || labels.values().any(is_too_long) || is_too_long(&help) {
        return Err(Refusal::limit(format!(
            "over the limit of {MAX_LABELS} labels of {MAX_TEXT_BYTES} bytes for one series"
        )));
    }
    let labels = Labels::new(&labels);
    Ok((SeriesId { name, labels }, help))
}

impl SeriesLimit {
    fn check(&self, usage: Usage) -> Result<(), Refusal> {
        let (most_series, most_bytes) = match self {
            Self::Count(count) => (*count, usize::MAX),
            Self::OfTenant(view) => {
                let most = limits::default_series(view.objects()).min(limits::TENANT_SERIES);
                if usage.series > most {
                    return Err(Refusal::limit(format!(
                        "over the limit of {most} metric series for one Pipeline; make fewer"
                    )));
                }
                return Ok(());
            }
            Self::Growing { view, memory } => (
                limits::default_series(view.objects()),
                limits::default_series_bytes(*memory),
            ),
        };
        let limit = if usage.series > most_series {
            most_series.to_string()
        } else if usage.bytes > most_bytes {
            format!("{} of", text::size(most_bytes))
        } else {
            return Ok(());
        };
        Err(Refusal::limit(format!(
            "over the limit of {limit} metric series for one pipeline; make fewer, or raise limits.series"
        )))
    }
}

impl Metrics {
    pub fn new(
        series: Arc<Series>,
        limit: SeriesLimit,
        preview: Option<GaugePreview>,
        charge: Charge,
    ) -> Self {
        Self {
            series,
            limit,
            preview,
            charge: Mutex::new(charge),
        }
    }

    /// Adds `value` to a counter, or sets a gauge to it.
    pub fn update(
        &self,
        name: String,
        kind: MetricKind,
        value: f64,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let (id, help) = identify(name, options)?;
        if kind == MetricKind::Counter && !(value >= 0.0 && value.is_finite()) {
            return Err(Refusal::invalid(
                "a counter can only grow, by a finite amount",
            ));
        }
        let check_room = |usage| self.limit.check(usage);
        if self.series.update(&id, kind, help, value, check_room)? {
            self.note_change(id, kind, Some(value));
        }
        Ok(())
    }

    pub fn remove(&self, name: String, options: Option<&str>) -> Result<(), Refusal> {
        let (id, _help) = identify(name, options)?;
        if let Some(kind) = self.series.remove(&id) {
            self.note_change(id, kind, None);
        }
        Ok(())
    }

    fn note_change(&self, id: SeriesId, kind: MetricKind, value: Option<f64>) {
        self.charge.lock().set(|| self.series.bytes());
        if let (Some(preview), MetricKind::Gauge) = (&self.preview, kind) {
            preview.note(id, value);
        }
    }

    /// For when an instance is gone, and the next will set again the gauges that still apply.
    pub fn retire_gauges(&self) {
        self.series.retire_gauges(Instant::now());
    }

    /// For a call that has ended in a flush. Its instance has been given every object, so its gauges are whole.
    pub fn after_flush(&self, call: &mut Call) {
        self.series.reveal_gauges();
        if let Some(preview) = &self.preview {
            call.staged.records.extend(preview.take_records());
        }
    }
}
