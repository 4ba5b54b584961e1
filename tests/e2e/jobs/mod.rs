//! An operator's daily jobs: each example, against the real API server and its consumer.

mod chat;
mod files;
mod log_stores;
mod metrics;
mod namespaces;
mod nginx;
mod rest_catalog;
mod routes;
mod sinks;
mod team_warnings;
mod terminal;

use crate::site::{Site, example};

/// An example's configuration with `edits`, and with each watch kept to the test's own namespace.
#[track_caller]
fn local_example(job: &str, edits: &[(&str, &str)]) -> String {
    let text = example(&format!("{job}/informlet.yaml"), edits);
    text.replace("      - kind:", "      - namespaces: ['.']\n        kind:")
}

/// Copies a file that an example's configuration names.
fn copy_example(site: &Site, job: &str, file: &str, edits: &[(&str, &str)]) {
    site.dir
        .write(file, example(&format!("{job}/{file}"), edits));
}
