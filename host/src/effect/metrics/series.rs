//! The series of one pipeline, held so that many are cheap to keep and to scrape.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::effect::Refusal;

/// How long the gauges of an instance that is gone stand in for those of the next.
const LONGEST_STAND_IN: Duration = Duration::from_secs(60);
/// What a series counts for beyond its name and labels.
const SERIES_OVERHEAD_BYTES: usize = 64;
/// What a family counts for, with the longest help text.
const FAMILY_BYTES: usize = 1024;
/// No UTF-8 text has this byte.
const END_OF_TEXT: u8 = 0xff;

#[derive(Clone, Copy, PartialEq)]
pub enum MetricKind {
    Counter,
    Gauge,
}

/// The names and values of a series' labels, in one allocation.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Arc<[u8]>);

impl Labels {
    pub(super) fn new(labels: &BTreeMap<String, String>) -> Self {
        let mut bytes = Vec::new();
        for text in labels.iter().flat_map(|(name, value)| [name, value]) {
            bytes.extend_from_slice(text.as_bytes());
            bytes.push(END_OF_TEXT);
        }
        Self(bytes.into())
    }

    /// Sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = self.0.split(|byte| *byte == END_OF_TEXT);
        let mut texts = texts.map(|it| str::from_utf8(it).expect("they were strings"));
        std::iter::from_fn(move || texts.next().zip(texts.next()))
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeriesId {
    pub name: String,
    pub labels: Labels,
}

/// The series that have one name. There is at least one.
#[derive(Clone)]
pub struct Family {
    pub kind: MetricKind,
    pub help: String,
    pub values: BTreeMap<Labels, f64>,
}

/// By name. A reader shares each family, which is copied only if it changes while it is being read.
pub type Families = BTreeMap<String, Arc<Family>>;

/// How much a pipeline's series take.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub series: usize,
    pub bytes: usize,
}

/// What a scrape is shown while an instance has yet to set all its gauges.
struct StandIn {
    gauges: Families,
    until: Instant,
}

#[derive(Default)]
struct Table {
    families: Families,
    usage: Usage,
    stand_in: Option<StandIn>,
}

/// One pipeline's series. Its handler and its filters share them, and a replacement keeps them.
#[derive(Default)]
pub struct Series(Mutex<Table>);

fn bytes_of_series(name: &str, labels: &Labels) -> usize {
    name.len() + labels.0.len() + SERIES_OVERHEAD_BYTES
}

impl Series {
    /// Adds `value` to a counter, or sets a gauge to it. Returns whether that changed anything.
    /// For a new series, `check_room` is asked about what all would then take.
    pub(super) fn update(
        &self,
        SeriesId { name, labels }: &SeriesId,
        kind: MetricKind,
        help: String,
        value: f64,
        check_room: impl FnOnce(Usage) -> Result<(), Refusal>,
    ) -> Result<bool, Refusal> {
        let table = &mut *self.0.lock();
        let family = table.families.get(name);
        if family.is_some_and(|it| it.kind != kind) {
            let message = format!("{name} cannot be both a counter and a gauge");
            return Err(Refusal::invalid(message));
        }
        let old = family.and_then(|it| it.values.get(labels)).copied();
        let new = match kind {
            MetricKind::Counter => old.unwrap_or(0.0) + value,
            MetricKind::Gauge => value,
        };
        if old.is_some_and(|old| old.to_bits() == new.to_bits()) {
            return Ok(false);
        }
        if old.is_none() {
            let of_family = if family.is_none() { FAMILY_BYTES } else { 0 };
            let usage = Usage {
                series: table.usage.series + 1,
                bytes: table.usage.bytes + bytes_of_series(name, labels) + of_family,
            };
            check_room(usage)?;
            table.usage = usage;
        }
        let family = table.families.entry(name.clone()).or_insert_with(|| {
            let values = BTreeMap::new();
            Arc::new(Family { kind, help, values })
        });
        Arc::make_mut(family).values.insert(labels.clone(), new);
        Ok(true)
    }

    /// Returns the kind of the series, if there was one.
    pub(super) fn remove(&self, SeriesId { name, labels }: &SeriesId) -> Option<MetricKind> {
        let table = &mut *self.0.lock();
        let family = Arc::make_mut(table.families.get_mut(name)?);
        family.values.remove(labels)?;
        table.usage.series -= 1;
        table.usage.bytes -= bytes_of_series(name, labels);
        let kind = family.kind;
        if family.values.is_empty() {
            table.families.remove(name);
            table.usage.bytes -= FAMILY_BYTES;
        }
        Some(kind)
    }

    /// The next instance starts with no gauges. Until [`Series::reveal_gauges`], a scrape is shown those
    /// that were last whole, so that it never sees half of them.
    pub(super) fn retire_gauges(&self, now: Instant) {
        let table = &mut *self.0.lock();
        let is_gauge = |_: &String, family: &mut Arc<Family>| family.kind == MetricKind::Gauge;
        let gauges = Families::from_iter(table.families.extract_if(.., is_gauge));
        for (name, family) in &gauges {
            let sizes = family.values.keys().map(|it| bytes_of_series(name, it));
            table.usage.series -= family.values.len();
            table.usage.bytes -= FAMILY_BYTES + sizes.sum::<usize>();
        }
        let until = now + LONGEST_STAND_IN;
        table.stand_in.get_or_insert(StandIn { gauges, until });
    }

    pub(super) fn reveal_gauges(&self) {
        self.0.lock().stand_in = None;
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.lock().usage.bytes
    }

    /// What the plugins have set, even if a scrape is not shown it yet.
    pub fn current(&self) -> Families {
        self.0.lock().families.clone()
    }

    /// What a scrape is shown.
    pub fn shown(&self, now: Instant) -> Families {
        let table = self.0.lock();
        let mut shown = table.families.clone();
        if let Some(stand_in) = table.stand_in.as_ref().filter(|it| now < it.until) {
            shown.retain(|_, family| family.kind == MetricKind::Counter);
            shown.extend(stand_in.gauges.clone());
        }
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str, zone: &str) -> SeriesId {
        SeriesId {
            name: name.to_owned(),
            labels: Labels::new(&[("zone".to_owned(), zone.to_owned())].into()),
        }
    }

    fn put(series: &Series, kind: MetricKind, name: &str, zone: &str) {
        let updated = series.update(&id(name, zone), kind, String::new(), 1.0, |_| Ok(()));
        updated.unwrap();
    }

    fn shown(series: &Series, now: Instant) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, family) in series.shown(now) {
            let labels = family.values.keys().flat_map(Labels::iter);
            lines.extend(labels.map(|(_, zone)| format!("{name} {zone}")));
        }
        lines
    }

    #[test]
    fn a_scrape_sees_the_last_whole_gauges_until_the_next_are_whole_or_a_minute_has_passed() {
        let (series, now) = (Series::default(), Instant::now());
        put(&series, MetricKind::Gauge, "stock", "old");
        series.retire_gauges(now);
        put(&series, MetricKind::Gauge, "stock", "half");
        series.retire_gauges(now + LONGEST_STAND_IN / 2);
        put(&series, MetricKind::Gauge, "stock", "new");
        put(&series, MetricKind::Counter, "orders", "a");
        assert_eq!(shown(&series, now), ["orders a", "stock old"]);

        let of_new_instance = ["orders a", "stock new"];
        assert_eq!(shown(&series, now + LONGEST_STAND_IN), of_new_instance);
        series.reveal_gauges();
        assert_eq!(shown(&series, now), of_new_instance);
    }

    #[test]
    fn series_that_are_gone_take_no_room() {
        let series = Series::default();
        for zone in ["a", ""] {
            put(&series, MetricKind::Gauge, "stock", zone);
            put(&series, MetricKind::Counter, "orders", zone);
        }
        series.retire_gauges(Instant::now());
        assert_eq!(series.0.lock().usage.series, 2);
        for zone in ["a", "", "never set"] {
            series.remove(&id("orders", zone));
        }
        let Usage { series, bytes } = series.0.lock().usage;
        assert_eq!((series, bytes), (0, 0));
    }
}
