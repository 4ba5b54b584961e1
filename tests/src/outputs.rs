//! Reading what the host and the bundled plugins write.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The lines of a hosts file as `ADDRESS NAME`, without its comments.
pub fn host_lines(text: &str) -> Vec<String> {
    let lines = text
        .lines()
        .filter(|line| !line.starts_with('#') && !line.is_empty());
    lines.map(|line| line.replace("\t\t", " ")).collect()
}

/// The addresses that a reader of `endpoints` records holds for `target`, sorted. An add of what
/// it has, or a delete of what it lacks, is a panic.
#[track_caller]
pub fn sum_of_diffs(records: &[Value], target: &str) -> Vec<String> {
    let mut set = BTreeSet::new();
    for record in records.iter().filter(|record| record["target"] == target) {
        let address = record["address"].as_str().unwrap_or_default().to_owned();
        match record["op"].as_str() {
            Some("reset") => set.clear(),
            Some("add") => assert!(set.insert(address), "added twice: {record}"),
            Some("delete") => assert!(set.remove(&address), "never added: {record}"),
            _ => panic!("not a diff: {record}"),
        }
    }
    Vec::from_iter(set)
}

/// Each record as the values of `keys`, joined by spaces: `added web initial`.
pub fn summaries(records: &[Value], keys: &[&str]) -> Vec<String> {
    let word = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let line = |record: &Value| Vec::from_iter(keys.iter().map(|key| word(&record[key]))).join(" ");
    records.iter().map(line).collect()
}

/// One line of `/metrics`.
#[derive(Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

/// The samples in Prometheus's text format. It cannot read a label value that holds a quote.
#[track_caller]
pub fn samples(metrics: &str) -> Vec<Sample> {
    let mut samples = Vec::new();
    for line in metrics.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
        let mut labels = BTreeMap::new();
        while let Some((label, after_label)) = rest.split_once("=\"") {
            let (value, after_value) = after_label.split_once('"').unwrap();
            labels.insert(label.trim_start_matches(',').to_owned(), value.to_owned());
            rest = after_value;
        }
        samples.push(Sample {
            name: name.to_owned(),
            labels,
            value: value.parse().unwrap(),
        });
    }
    samples
}
