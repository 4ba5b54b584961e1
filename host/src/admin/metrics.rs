//! `/metrics`. The values are read at each scrape, and the `prometheus` crate writes the host's own.

use std::collections::BTreeMap;

use prometheus::proto::{self, Metric, MetricFamily, MetricType};

use super::plugin_metrics;
use super::status::{WatchStatus, problems};
use crate::base::{stderr, text};
use crate::cluster::Informer;
use crate::engine::pipeline::history::History;
use crate::engine::pipeline::{BUCKETS, GrantName, Histogram, Reason, Report, SlowedKey, Stats};
use crate::supervisor::{Need, PipelineSnapshot, Snapshot};

/// The series of one scrape, grouped by name.
#[derive(Default)]
struct Families(BTreeMap<String, MetricFamily>);

/// Adds series that all have the same labels.
struct Labelled<'a> {
    families: &'a mut Families,
    labels: Vec<proto::LabelPair>,
}

impl Families {
    fn with_labels(&mut self, labels: &[(&str, &str)]) -> Labelled<'_> {
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value(text::block(value).into_owned());
            pair
        };
        Labelled {
            families: self,
            labels: labels.iter().map(pair).collect(),
        }
    }
}

impl Labelled<'_> {
    fn add(&mut self, name: &str, help: &str, kind: MetricType, mut metric: Metric) {
        let name = format!("informlet_{name}");
        let family = self.families.0.entry(name.clone()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name);
            family.set_help(text::block(help).into_owned());
            family.set_field_type(kind);
            family
        });
        metric.set_label(self.labels.clone());
        family.mut_metric().push(metric);
    }

    /// The value is set as a counter's and as a gauge's, since the family's type says which is read.
    fn number(&mut self, name: &str, help: &str, kind: MetricType, value: f64) {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        let mut metric = Metric::from_gauge(gauge);
        metric.set_counter(counter);
        self.add(name, help, kind, metric);
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.number(name, help, MetricType::COUNTER, value as f64);
    }

    fn gauge(&mut self, name: &str, help: &str, value: usize) {
        self.number(name, help, MetricType::GAUGE, value as f64);
    }

    fn flag(&mut self, name: &str, help: &str, value: bool) {
        self.gauge(name, help, value.into());
    }

    fn histogram(&mut self, name: &str, help: &str, observed: &Histogram) {
        let mut buckets = Vec::new();
        let mut up_to_bound = 0;
        for (bound, count) in BUCKETS.into_iter().zip(observed.counts) {
            up_to_bound += count;
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(up_to_bound);
            buckets.push(bucket);
        }
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(buckets);
        histogram.set_sample_count(observed.counts.iter().sum());
        histogram.set_sample_sum(observed.sum);
        let mut metric = Metric::default();
        metric.set_histogram(histogram);
        self.add(name, help, MetricType::HISTOGRAM, metric);
    }
}

pub fn render(snapshot: &Snapshot) -> String {
    let mut families = Families::default();
    families.with_labels(&[]).flag(
        "config_refused",
        "1 while the newest configuration file is refused as a whole.",
        snapshot.config_error.is_some(),
    );
    families.with_labels(&[]).gauge(
        "tenants_crowded_out",
        "Pipeline objects that are stopped on this replica for tenants.limits.totalMemory.",
        snapshot.crowded_out,
    );
    families.with_labels(&[]).counter(
        "log_lines_dropped_total",
        "Log lines that stderr did not take.",
        stderr::dropped_lines(),
    );
    if snapshot.has_tenants {
        families.with_labels(&[]).flag(
            "tenants_unwatched",
            "1 while Pipeline objects or their Namespaces cannot be listed or watched.",
            snapshot.tenants_error.is_some(),
        );
    }
    for (name, pipeline) in &snapshot.pipelines {
        add_pipeline(&mut families, name, pipeline);
    }
    for informer in &snapshot.informers {
        add_watch(&mut families, informer);
    }
    let mut page = prometheus::TextEncoder::new()
        .encode_to_string(&Vec::from_iter(families.0.into_values()))
        .expect("each family has a name and a series");
    plugin_metrics::append(&mut page, snapshot);
    page
}

fn add_pipeline(families: &mut Families, name: &str, pipeline: &PipelineSnapshot) {
    let (report, stats) = match &pipeline.running {
        Some(running) => (running.shared.report(), running.shared.stats()),
        None => (Report::default(), Stats::default()),
    };
    let mut out = families.with_labels(&[("pipeline", name)]);
    out.flag(
        "pipeline_synced",
        "1 once the pipeline has synced and committed.",
        stats.synced,
    );
    out.flag(
        "pipeline_standby",
        "1 while this replica does not hold the pipeline's Lease.",
        pipeline.is_standby,
    );
    out.flag(
        "pipeline_refused",
        "1 while the newest version of the pipeline is refused.",
        pipeline.refusal.is_some(),
    );
    out.gauge(
        "queue_depth",
        "Changes that wait for their first try.",
        report.queued,
    );
    out.gauge("retrying", "Keys that wait for a retry.", report.retrying);
    out.gauge("dead_letters", "Keys that are dead letters.", report.dead);
    if let Some(running) = &pipeline.running {
        out.gauge(
            "longest_retry_seconds",
            "The longest time for which a key has been failing, of those that wait for a retry.",
            running.shared.longest_retry().as_secs() as usize,
        );
    }
    let problems = problems(pipeline);
    let before_start = [Need::Lease, Need::List].map(Need::as_str);
    for reason in Reason::ALL
        .map(Reason::as_str)
        .into_iter()
        .chain(before_start)
    {
        let mut out = families.with_labels(&[("pipeline", name), ("reason", reason)]);
        out.flag(
            "pipeline_failing",
            "1 while this keeps the pipeline's output from being current.",
            problems.iter().any(|(it, _)| *it == reason),
        );
    }
    if let Some(running) = &pipeline.running {
        add_stats(families, name, &stats);
        add_slowed(families, name, &running.shared.slowed_keys());
        add_sent(families, name, &running.shared.history.lock());
    }
}

fn add_sent(families: &mut Families, pipeline: &str, history: &History) {
    for (grant, statuses) in history.counts() {
        let (name, help) = match grant {
            GrantName::Nats(_) => (
                "messages_total",
                "Messages to NATS, by what became of them.",
            ),
            _ => (
                "requests_total",
                "Requests to webhooks and writes to the cluster, by their answers.",
            ),
        };
        for (status, count) in statuses {
            let (grant, status) = (grant.to_string(), status.to_string());
            let labels = [
                ("pipeline", pipeline),
                ("grant", &grant),
                ("status", &status),
            ];
            families.with_labels(&labels).counter(name, help, *count);
        }
    }
}

/// No label names a key. There may be any number of them, and `/metrics` is open to everyone.
fn add_slowed(families: &mut Families, pipeline: &str, slowed: &[SlowedKey]) {
    for reason in SlowedKey::REASONS {
        let mut out = families.with_labels(&[("pipeline", pipeline), ("reason", reason)]);
        out.gauge(
            "slowed_keys",
            "Keys that are slowed, since they are in a loop or fight another writer.",
            slowed.iter().filter(|it| it.reason == reason).count(),
        );
    }
}

fn add_stats(families: &mut Families, pipeline: &str, stats: &Stats) {
    for ((kind, cause), count) in &stats.events {
        let labels = [
            ("pipeline", pipeline),
            ("type", kind.as_str()),
            ("cause", cause.as_str()),
        ];
        let mut out = families.with_labels(&labels);
        out.counter("events_total", "Events offered to the handler.", *count);
    }
    let mut out = families.with_labels(&[("pipeline", pipeline)]);
    out.counter(
        "retries_total",
        "Retries that were scheduled.",
        stats.retries,
    );
    out.counter(
        "traps_total",
        "Instances lost to a trap, a time-out or a limit.",
        stats.traps,
    );
    out.counter("commits_total", "Commits.", stats.commits);
    out.counter(
        "commit_failures_total",
        "Commits that failed.",
        stats.failed_commits,
    );
    out.counter(
        "backlog_overflows_total",
        "Times that `delivery: every` has passed its backlog.",
        stats.overflows,
    );
    out.counter(
        "skipped_changes_total",
        "Changes that the pipeline's `delivery` promises, and that were given up.",
        stats.skipped,
    );
    if let Some(fullness) = stats.state_fullness {
        let help = "The share of its limit that a state in the cluster takes.";
        out.number("state_fullness_ratio", help, MetricType::GAUGE, fullness);
    }
    if let Some(state_bytes) = stats.state_bytes {
        out.gauge("state_bytes", "The size of the saved state.", state_bytes);
        out.counter(
            "state_written_bytes_total",
            "Bytes written to the state's store.",
            stats.saved_bytes,
        );
    }
    out.histogram(
        "handler_seconds",
        "The time of one call of the handler.",
        &stats.call_time,
    );
    out.histogram(
        "queue_wait_seconds",
        "The time from queueing a change to its first try.",
        &stats.queue_wait,
    );
}

fn add_watch(families: &mut Families, informer: &Informer) {
    let status = WatchStatus::of(informer);
    let redacted = match &informer.feed.redaction {
        None => String::new(),
        Some(it) if it.plain_annotations.is_empty() => ", redacted".to_owned(),
        Some(it) => {
            let keys = Vec::from_iter(it.plain_annotations.iter().map(String::as_str));
            format!(", redacted except {}", keys.join(" "))
        }
    };
    let optional = if status.optional { ", optional" } else { "" };
    let watch = format!(
        "{}{redacted}{optional} ({})",
        informer.feed, status.api_version
    );
    let mut labels = vec![("kind", status.kind.as_str()), ("watch", watch.as_str())];
    labels.extend(status.pipeline.as_deref().map(|name| ("pipeline", name)));
    let mut out = families.with_labels(&labels);
    out.gauge(
        "cache_objects",
        "Objects in the watch's cache.",
        status.objects,
    );
    out.gauge(
        "cache_bytes",
        "Bytes of JSON in the watch's cache.",
        status.bytes,
    );
    out.flag(
        "watch_failing",
        "1 while the watch's last request has failed.",
        status.error.is_some(),
    );
    out.counter(
        "relists_total",
        "Lists after the first.",
        status.lists.saturating_sub(1),
    );
    out.counter(
        "skipped_objects_total",
        "Objects that were over a limit or unreadable.",
        status.skipped,
    );
    if let Some(seconds) = status.last_contact_seconds {
        let help = "The time since the watch last heard from the server.";
        out.number(
            "watch_last_contact_seconds",
            help,
            MetricType::GAUGE,
            seconds,
        );
    }
}
