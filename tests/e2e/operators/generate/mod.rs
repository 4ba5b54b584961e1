//! The bundled `generate`, always under the roles that `informlet rbac` prints.

mod namespace_defaults;
mod offline;
mod safety;
mod webapp;

use informlet_tests::prelude::*;

use super::Stage;

/// Tests share the cluster, so each pipeline has the name of its stage's namespace.
#[track_caller]
fn wait_for_report(stage: &Stage, host: &Host, words: &[&str]) {
    let args = format!("status --addr {}", host.addr());
    host.wait_until(&format!("{words:?} in the status"), || {
        mentions(&stage.dir.run(&args).stdout, words)
    });
}

/// Runs the configuration that was last permitted with `--once`, and gives the writes that this has sent.
#[track_caller]
fn writes_of_a_run(stage: &Stage) -> Vec<String> {
    let before = stage.writes().len();
    stage.home.run("run -c informlet.yaml --once").exits(0);
    stage.writes().split_off(before)
}
