//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::status::{PipelineStatus, WatchStatus};
use crate::pipeline::{BUCKETS, Histogram, State};
use crate::run::live::Host;
use crate::text;

struct Family {
    kind: &'static str,
    help: String,
    lines: String,
}

/// The format wants all series of one name together.
#[derive(Default)]
struct Families(BTreeMap<String, Family>);

impl Families {
    fn add(
        &mut self,
        kind: &'static str,
        name: &str,
        help: &str,
        suffix: &str,
        labels: &[(&str, &str)],
        value: f64,
    ) {
        let escape = |value: &str| text::block(value).replace('\\', r"\\").replace('\n', r"\n");
        let family = self
            .0
            .entry(format!("informlet_{name}"))
            .or_insert_with(|| Family {
                kind,
                help: escape(help),
                lines: String::new(),
            });
        // Two plugins may disagree on what one name is.
        if family.kind != kind {
            family.kind = "untyped";
        }
        let labels: Vec<_> = labels
            .iter()
            .map(|(label, value)| format!("{label}=\"{}\"", escape(value).replace('"', "\\\"")))
            .collect();
        let value = if value == f64::INFINITY {
            "+Inf".to_owned()
        } else {
            value.to_string().replace("inf", "Inf")
        };
        let _ = writeln!(
            family.lines,
            "informlet_{name}{suffix}{{{}}} {value}",
            labels.join(",")
        );
    }

    fn gauge(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: usize) {
        self.add("gauge", name, help, "", labels, value as f64);
    }

    fn counter(&mut self, name: &str, help: &str, labels: &[(&str, &str)], value: u64) {
        self.add("counter", name, help, "", labels, value as f64);
    }

    fn histogram(&mut self, name: &str, help: &str, pipeline: (&str, &str), histogram: &Histogram) {
        let mut count = 0.0;
        for (bound, within) in BUCKETS
            .iter()
            .map(f64::to_string)
            .chain(["+Inf".to_owned()])
            .zip(histogram.counts)
        {
            count += within as f64;
            self.add(
                "histogram",
                name,
                help,
                "_bucket",
                &[pipeline, ("le", &bound)],
                count,
            );
        }
        self.add("histogram", name, help, "_sum", &[pipeline], histogram.sum);
        self.add("histogram", name, help, "_count", &[pipeline], count);
    }
}

pub fn render(host: &Host) -> String {
    let mut out = Families::default();
    out.gauge(
        "config_refused",
        "1 while the newest configuration file is refused as a whole.",
        &[],
        host.refusal.is_some().into(),
    );
    for (name, slot) in &host.slots {
        let status = PipelineStatus::of(host, name, slot);
        let pipeline = ("pipeline", name.as_str());
        let labels = &[pipeline];
        out.gauge(
            "pipeline_synced",
            "1 once the pipeline has synced and committed.",
            labels,
            status.synced.into(),
        );
        out.gauge(
            "pipeline_standby",
            "1 while another replica runs the pipeline.",
            labels,
            (status.state == State::Standby).into(),
        );
        out.gauge(
            "pipeline_refused",
            "1 while the newest version of the pipeline is refused.",
            labels,
            slot.refusal.is_some().into(),
        );
        out.gauge(
            "queue_depth",
            "Changes that wait for their first try.",
            labels,
            status.queued,
        );
        out.gauge(
            "retrying",
            "Keys that wait for a retry.",
            labels,
            status.retrying,
        );
        out.gauge(
            "dead_letters",
            "Keys that are dead letters.",
            labels,
            status.dead_letter_count,
        );
        let Some(running) = &slot.running else {
            continue;
        };
        let stats = running.effects.pipeline.stats.lock().clone();
        for ((kind, cause), count) in &stats.events {
            out.counter(
                "events_total",
                "Events offered to the handler.",
                &[pipeline, ("type", kind.as_str()), ("cause", cause.as_str())],
                *count,
            );
        }
        out.counter(
            "retries_total",
            "Retries that were scheduled.",
            labels,
            stats.retries,
        );
        out.counter(
            "traps_total",
            "Instances lost to a trap, a time-out or a limit.",
            labels,
            stats.traps,
        );
        out.counter("commits_total", "Commits.", labels, stats.commits);
        out.counter(
            "commit_failures_total",
            "Commits that failed.",
            labels,
            stats.failed_commits,
        );
        out.counter(
            "backlog_overflows_total",
            "Falls from `delivery: every` to `latest`.",
            labels,
            stats.overflows,
        );
        out.histogram(
            "handler_seconds",
            "The time of one call of the handler.",
            pipeline,
            &stats.call_time,
        );
        out.histogram(
            "queue_wait_seconds",
            "The time from queueing a change to its first try.",
            pipeline,
            &stats.queue_wait,
        );
        for ((name, own), sample) in running.effects.series.samples() {
            let labels: Vec<_> = [pipeline]
                .into_iter()
                .chain(
                    own.iter()
                        .map(|(label, value)| (label.as_str(), value.as_str())),
                )
                .collect();
            let help = if sample.help.is_empty() {
                "From a plugin."
            } else {
                &sample.help
            };
            out.add(
                if sample.is_counter {
                    "counter"
                } else {
                    "gauge"
                },
                &format!("plugin_{name}"),
                help,
                "",
                &labels,
                sample.value,
            );
        }
    }
    for informer in host.feeds.all() {
        let status = WatchStatus::of(informer);
        let name = format!(
            "{}{} ({})",
            informer.feed,
            if status.redacted { ", redacted" } else { "" },
            status.api_version
        );
        let labels = &[("kind", status.kind.as_str()), ("watch", &name)];
        out.gauge(
            "cache_objects",
            "Objects in the watch's cache.",
            labels,
            status.objects,
        );
        out.gauge(
            "cache_bytes",
            "Bytes of JSON in the watch's cache.",
            labels,
            status.bytes,
        );
        out.gauge(
            "watch_failing",
            "1 while the watch's last request has failed.",
            labels,
            status.error.is_some().into(),
        );
        out.counter(
            "relists_total",
            "Lists after the first.",
            labels,
            status.lists.saturating_sub(1),
        );
        out.counter(
            "skipped_objects_total",
            "Objects that were over a limit or unreadable.",
            labels,
            status.skipped,
        );
        if let Some(seconds) = status.last_contact_seconds {
            out.add(
                "gauge",
                "watch_last_contact_seconds",
                "The time since the watch last heard from the server.",
                "",
                labels,
                seconds,
            );
        }
    }
    out.0
        .iter()
        .map(|(name, Family { kind, help, lines })| {
            format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
        })
        .collect()
}
