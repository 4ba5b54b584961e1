//! An example operator as a stranger gets it: from nothing but its `.wasm`.

use informlet_tests::prelude::*;

use super::Stage;
use crate::languages::written_in;

/// Adds the plugin to the stage, and installs the CRD that `plugin inspect` prints.
#[track_caller]
pub fn install(stage: &Stage, language: &str, name: &str) {
    stage.add_file(&format!("{name}.wasm"), &written_in(language, name));
    stage.define(&inspect(stage, name, "--crds"));
}

/// The configuration that `plugin inspect` prints. Tests share the cluster, so it watches these
/// `kinds` only in the stage's namespace.
#[track_caller]
pub fn pipeline(stage: &Stage, name: &str, kinds: &[&str]) -> String {
    let narrowed = |kind: &&str| super::watch(kind).with("namespaces", json!(["."]));
    let watches = Value::from_iter(kinds.iter().map(narrowed));
    inspect(stage, name, "--pipeline") + &format!("    watch: {watches}\n")
}

#[track_caller]
pub fn inspect(stage: &Stage, name: &str, flag: &str) -> String {
    let args = format!("plugin inspect {name}.wasm {flag}");
    stage.dir.run(&args).exits(0).stdout
}

#[test]
fn each_gives_its_saved_output_twice_and_survives_shaking() {
    for (language, folder, name, flags) in [
        ("go", "go", "schedule", "--histories 10 --advance 2h"),
        ("python", "python", "database", "--histories 10"),
        ("rust", "plugins", "drain", "--histories 30"),
    ] {
        let dir = Workdir::new();
        dir.copy(&repository("examples").join(folder).join(name), ".");
        dir.write(&format!("{name}.wasm"), written_in(language, name));
        dir.run("validate -c informlet.yaml").exits(0);
        let args = format!("plugin test {name}.wasm --from sample.yaml {flags}");
        for _ in 0..2 {
            dir.run(&args)
                .exits(0)
                .prints(&["the output equals", "shaken histories"]);
        }
    }
}
