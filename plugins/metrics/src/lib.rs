//! Makes Prometheus gauges of the fields of objects.
//!
//! Each event works out all the series of its object, and brings the host's up to date with those. The
//! host sends another when something that an expression has looked up changes.

mod gauge;
mod labels;
mod number;

use std::collections::BTreeMap;

use informlet_plugin_shared_expressions::{Compiler, Input, Problems, Scope, Vars};
use informlet_sdk::prelude::*;
use serde_json::value::RawValue;

use gauge::{Gauge, GaugeConfig};
use labels::LabelValues;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The gauges that each object gets, by name. On `/metrics`, the name comes after `informlet_plugin_`.
    /// Example: `{replicas: {value: .spec.replicas}}`
    gauges: BTreeMap<String, GaugeConfig>,
    /// Values of your own, which the expressions read as `$vars`.
    /// Example: `{domain: example.com}`
    vars: Option<Vars>,
}

/// The value of each series of one object, by the index of its gauge and by its labels.
type Samples = BTreeMap<(usize, LabelValues), f64>;

struct Metrics {
    gauges: Vec<Gauge>,
    /// Several watches give events, so two objects may have one namespace and name.
    has_watch_label: bool,
    /// What the host has been told, by watch and key.
    published: BTreeMap<(String, String), Samples>,
}

impl Handler for Metrics {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        if config.gauges.is_empty() {
            return Err(Error::reject(
                "`gauges` is empty; add one, such as `replicas: {value: .spec.replicas}`",
            ));
        }
        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        let mut gauges = Vec::new();
        for (name, gauge) in config.gauges {
            gauges.push(Gauge::compile(name, gauge, &mut compiler)?);
        }
        compiler.finish()?;
        watches.reconciles().prints_gauges();
        let resolved = watches.pipeline().resolved_watches().iter();
        Ok(Self {
            gauges,
            has_watch_label: resolved.filter(|watch| !watch.lookup).count() > 1,
            published: BTreeMap::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        if !cx.is_replay() {
            return self.measure(cx, &object);
        }
        // A replay has the last state that worked, whose values are stale if a later one has failed.
        match cx.get::<Box<RawValue>>(cx.watch(), cx.key())? {
            Some(newest) if newest.get() == object.get() => self.measure(cx, &object),
            // Its faults are for its own event to report.
            Some(newest) => self.measure(cx, &newest).or(Ok(())),
            None => Ok(()),
        }
    }

    fn deleted(&mut self, cx: &mut Context, _: Box<RawValue>) -> Result<()> {
        let mut problems = Problems::default();
        self.publish(cx, Samples::new(), &mut problems);
        problems.into_result(false)
    }
}

impl Metrics {
    /// Gives the event's object all the series that work, and then fails if any did not.
    fn measure(&mut self, cx: &mut Context, object: &RawValue) -> Result<()> {
        let (mut wanted, mut problems) = (Samples::new(), Problems::default());
        let mut stale_after = None;
        if let Some(scope) = problems.note(Scope::new(cx, object.get(), Input::Object)) {
            for (index, gauge) in self.gauges.iter().enumerate() {
                let samples = gauge.measure(&scope, &mut problems).into_iter();
                wanted.extend(samples.map(|(labels, value)| ((index, labels), value)));
            }
            stale_after = scope.stale_after();
        }
        self.publish(cx, wanted, &mut problems);
        if let Some(delay) = stale_after {
            cx.requeue_after(delay);
        }
        problems.into_result(stale_after.is_some())
    }

    /// Makes `wanted` the series of the event's object. What the host refuses adds to `problems`.
    fn publish(&mut self, cx: &mut Context, mut wanted: Samples, problems: &mut Problems) {
        let object = (cx.watch().to_owned(), cx.key().to_owned());
        let mut old = self.published.remove(&object).unwrap_or_default();
        // New series come before old ones go, so that a scrape in between does not miss the object.
        wanted.retain(|id, value| {
            if old.remove(id) == Some(*value) {
                return true;
            }
            let set = cx.set_gauge(self.series(cx, id), *value);
            let name = |error: Error| error.context(&self.gauges[id.0].name);
            problems.note(set.map_err(name)).is_some()
        });
        for id in old.keys() {
            problems.note(cx.remove_series(self.series(cx, id)));
        }
        if !wanted.is_empty() {
            self.published.insert(object, wanted);
        }
    }

    fn series(&self, cx: &Context, (gauge, labels): &(usize, LabelValues)) -> Series {
        let watch = self.has_watch_label.then(|| cx.watch());
        labels::with_object(self.gauges[*gauge].series(labels), watch, cx.key())
    }
}

export_handler!(Metrics);

#[cfg(test)]
mod tests;
