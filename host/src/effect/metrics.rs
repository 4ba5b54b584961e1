//! A plugin's own counters and gauges.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Refusal, options};
use crate::{limits, text};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SeriesOptions {
    labels: BTreeMap<String, String>,
    help: String,
}

#[derive(Clone)]
pub struct Sample {
    pub is_counter: bool,
    pub help: String,
    pub value: f64,
}

type Id = (String, BTreeMap<String, String>);

/// One pipeline's series, by name and labels.
#[derive(Default)]
pub struct Series(Mutex<BTreeMap<Id, Sample>>);

fn is_name(text: &str) -> bool {
    let fits = text.len() <= 128 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    fits && text.starts_with(|c: char| !c.is_ascii_digit()) && !text.starts_with("__")
}

fn identify(name: String, given: Option<&str>) -> Result<(Id, String), Refusal> {
    let SeriesOptions { labels, help } = options(given)?;
    if let Some(bad) = [&name]
        .into_iter()
        .chain(labels.keys())
        .find(|name| !is_name(name))
    {
        return Err(Refusal::invalid(format!(
            "{:?} is not a name for a metric or label: use letters, digits and _",
            text::message(bad)
        )));
    }
    if labels.contains_key("pipeline") {
        return Err(Refusal::invalid(
            "the label `pipeline` is the host's to set",
        ));
    }
    if labels.len() > 16
        || labels
            .values()
            .chain([&help])
            .any(|value| value.len() > 512)
    {
        return Err(Refusal::limit(
            "over the limit of 16 labels of 512 bytes for one series",
        ));
    }
    Ok(((name, labels), help))
}

impl Series {
    /// Adds to a counter, or sets a gauge.
    pub fn update(
        &self,
        name: String,
        is_counter: bool,
        value: f64,
        given: Option<&str>,
    ) -> Result<(), Refusal> {
        let (id, help) = identify(name, given)?;
        if is_counter && !(value >= 0.0 && value.is_finite()) {
            return Err(Refusal::invalid(
                "a counter can only grow, by a finite amount",
            ));
        }
        let mut series = self.0.lock();
        let sibling = series
            .range((id.0.clone(), BTreeMap::new())..)
            .next()
            .filter(|(other, _)| other.0 == id.0);
        if sibling.is_some_and(|(_, sample)| sample.is_counter != is_counter) {
            return Err(Refusal::invalid(format!(
                "{} cannot be both a counter and a gauge",
                id.0
            )));
        }
        if series.len() >= limits::SERIES_PER_PIPELINE && !series.contains_key(&id) {
            return Err(Refusal::limit(format!(
                "over the limit of {} metric series for one pipeline",
                limits::SERIES_PER_PIPELINE
            )));
        }
        let sample = series.entry(id).or_insert(Sample {
            is_counter,
            help,
            value: 0.0,
        });
        sample.value = if is_counter {
            sample.value + value
        } else {
            value
        };
        Ok(())
    }

    pub fn remove(&self, name: String, given: Option<&str>) -> Result<(), Refusal> {
        self.0.lock().remove(&identify(name, given)?.0);
        Ok(())
    }

    /// A new instance sets again the gauges that still apply.
    pub fn forget_gauges(&self) {
        self.0.lock().retain(|_, sample| sample.is_counter);
    }

    pub fn samples(&self) -> BTreeMap<Id, Sample> {
        self.0.lock().clone()
    }
}
