//! Plugins in OCI registries, with the real docker-registry, oras and cosign.

mod cache;
mod logins;
mod pulls;
mod revoking;
mod server;
mod signatures;

use informlet_tests::prelude::*;
pub use server::{PASSWORD, Registry};

const KEYED: &str = "key: ./ours.pub";

/// A plugin that reports each Pod, with this edition.
pub fn plugin(edition: u8) -> Vec<u8> {
    let edition = format!("edition-{edition}");
    plugins::patched(plugins::fixture("edition"), "edition-0", &edition)
}

pub fn any_pod(name: &str) -> Value {
    pod(name, "web", "10.0.0.1", true)
}

/// The record that this edition prints for the Pod `name`.
pub fn record(edition: u8, name: &str) -> Value {
    json!({"edition": format!("edition-{edition}"), "pod": format!("default/{name}")})
}

/// The configuration of the pipeline `report`. `entry` has keys for `registries`, in flow style.
pub fn config(reference: &str, entry: &str) -> String {
    let (host, _) = reference.split_once('/').unwrap();
    format!(
        "registries: [{{prefix: '{host}', {entry}}}]\npipelines:\n  report: {{plugin: 'oci://{reference}'}}\n"
    )
}

/// Runs `config` over one Pod.
#[track_caller]
fn run(dir: &Workdir, config: &str) -> Finished {
    dir.write("informlet.yaml", config);
    dir.write("pods.json", any_pod("web").to_string());
    dir.run("run -c informlet.yaml --from pods.json --cache-dir cache")
}

#[track_caller]
fn assert_runs(dir: &Workdir, config: &str, edition: u8) -> Finished {
    let finished = run(dir, config).exits(0);
    let reported = summaries(&finished.records(), &["edition"]);
    assert_eq!(reported, [format!("edition-{edition}")]);
    finished
}

/// The plugin must be refused in these words, with nothing more compiled.
#[track_caller]
fn assert_refused(dir: &Workdir, config: &str, words: &[&str]) -> Finished {
    let compiled = || {
        let names = dir.list("cache").into_iter();
        Vec::from_iter(names.filter(|name| name.ends_with(".cwasm")))
    };
    let before = compiled();
    let finished = run(dir, config).exits(2).complains(words);
    assert_eq!(compiled(), before);
    finished
}

/// Pushes that edition of [`plugin`] with `plugin push`, and gives what that prints: `NAME@DIGEST`.
#[track_caller]
pub fn push(dir: &Workdir, edition: u8, reference: &str) -> String {
    dir.write("report.wasm", plugin(edition));
    let pushed = dir.run(&format!("plugin push report.wasm {reference}"));
    pushed.exits(0).stdout.trim().to_owned()
}

fn digest(pinned: &str) -> &str {
    pinned.split_once('@').unwrap().1
}

#[track_caller]
fn oras(dir: &Workdir, args: &str) -> String {
    let command = dir.program("oras").args(args.split_whitespace());
    command.args(["--plain-http"]).finish().exits(0).stdout
}

#[track_caller]
fn cosign(dir: &Workdir, args: &str) {
    let command = dir.program("cosign").args(args.split_whitespace());
    command.env("COSIGN_PASSWORD", "").finish().exits(0);
}

/// Writes `NAME.key` and `NAME.pub`.
#[track_caller]
pub fn make_key(dir: &Workdir, name: &str) {
    cosign(
        dir,
        &format!("generate-key-pair --output-key-prefix {name}"),
    );
}

/// With these flags cosign asks no public service.
const OFFLINE: &str = "--use-signing-config=false --tlog-upload=false";
/// The flags for each of cosign's formats.
pub const BUNDLE: &str = "";
const LEGACY: &str = "--new-bundle-format=false";

#[track_caller]
pub fn sign(dir: &Workdir, key: &str, format: &str, pinned: &str) {
    cosign(
        dir,
        &format!("sign --yes --key {key}.key {OFFLINE} {format} {pinned}"),
    );
}
