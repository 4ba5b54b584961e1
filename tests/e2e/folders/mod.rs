//! A granted folder, which people and other programs use too.

mod adoption;
mod foreign;
mod kept_for;
mod list;
mod mending;

use informlet_tests::prelude::*;

/// More keys of the pipeline may be appended.
const FILES: &str = "pipelines:\n  files:\n    plugin: files\n    allow: {dir: ./out}\n";
const LIST: &str = "out/.informlet-owned.files";

/// A ConfigMap whose keys become files.
fn holding(name: &str, files: Value) -> Value {
    object("ConfigMap", name).with("data", files)
}

/// A `reload` that adds a line to the file `reloads`.
const COUNTED_RELOAD: &str = "    reload: {command: [sh, -c, 'echo >> reloads']}\n";

fn reloads(dir: &Workdir) -> usize {
    dir.read("reloads").unwrap_or_default().len()
}
