//! The `metrics` import: a plugin's own counters and gauges. It needs no grant.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Refusal, parse_options};
use crate::base::{limits, text};

const MAX_NAME_BYTES: usize = 128;
const MAX_LABELS: usize = 16;
const MAX_TEXT_BYTES: usize = 512;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SeriesOptions {
    labels: BTreeMap<String, String>,
    help: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MetricKind {
    Counter,
    Gauge,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SeriesId {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Sample {
    pub kind: MetricKind,
    pub help: String,
    pub value: f64,
}

/// One pipeline's series. Its handler and its filters share them, and a replacement keeps them.
#[derive(Default)]
pub struct Series {
    samples: Mutex<BTreeMap<SeriesId, Sample>>,
    /// `limits.series`, if it is set.
    limit: Mutex<Option<usize>>,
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
    Ok((SeriesId { name, labels }, help))
}

/// The kind of the series that have this name, if there are any.
fn kind_of(series: &BTreeMap<SeriesId, Sample>, name: &str) -> Option<MetricKind> {
    let first_possible = SeriesId {
        name: name.to_owned(),
        labels: BTreeMap::new(),
    };
    let (id, sample) = series.range(first_possible..).next()?;
    (id.name == name).then_some(sample.kind)
}

impl Series {
    pub fn set_limit(&self, limit: Option<usize>) {
        *self.limit.lock() = limit;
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
        let mut series = self.samples.lock();
        if kind_of(&series, &id.name).is_some_and(|known| known != kind) {
            let message = format!("{} cannot be both a counter and a gauge", id.name);
            return Err(Refusal::invalid(message));
        }
        let limit = self.limit.lock().unwrap_or(limits::DEFAULT_SERIES);
        if series.len() >= limit && !series.contains_key(&id) {
            return Err(Refusal::limit(format!(
                "over the limit of {limit} metric series for one pipeline (limits.series)"
            )));
        }
        let sample = series.entry(id).or_insert(Sample {
            kind,
            help,
            value: 0.0,
        });
        match kind {
            MetricKind::Counter => sample.value += value,
            MetricKind::Gauge => sample.value = value,
        }
        Ok(())
    }

    pub fn remove(&self, name: String, options: Option<&str>) -> Result<(), Refusal> {
        let (id, _help) = identify(name, options)?;
        self.samples.lock().remove(&id);
        Ok(())
    }

    /// Call it for a new instance, which sets again the gauges that still apply.
    pub fn forget_gauges(&self) {
        self.samples
            .lock()
            .retain(|_, sample| sample.kind == MetricKind::Counter);
    }

    pub fn samples(&self) -> BTreeMap<SeriesId, Sample> {
        self.samples.lock().clone()
    }
}
