//! What is pushed and pulled, and what a live host does while it cannot pull.

use std::fs;

use informlet_tests::Proxy;
use informlet_tests::prelude::*;
use informlet_tests::tls::{EC_KEY, TlsFront, certificate};

use super::*;
use crate::common::*;
use crate::languages::written_in;
use crate::outputs::endpoint::Endpoint;

fn manifest(dir: &Workdir, reference: &str) -> Value {
    oras(dir, &format!("manifest fetch {reference}"))
        .parse()
        .unwrap()
}

#[test]
fn what_oras_pushes_runs_by_tag_and_by_digest() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    dir.write("report.wasm", plugin(1));
    dir.write("config.json", "{}");
    let cncf =
        "--config config.json:application/vnd.wasm.config.v0+json report.wasm:application/wasm";
    for (tag, files) in [("cncf", cncf), ("plain", "report.wasm")] {
        let reference = registry.name(&format!("acme/report:{tag}"));
        oras(&dir, &format!("push {reference} {files}"));
        assert_runs(&dir, &config(&reference, ""), 1);
        let pinned = oras(&dir, &format!("resolve --full-reference {reference}"));
        assert_runs(&dir, &config(pinned.trim(), ""), 1);
    }

    let plugin = format!("oci://{}", registry.name("acme/report:cncf"));
    let records = dir.run(&format!("run {plugin} --from pods.json")).records();
    assert_eq!(summaries(&records, &["pipeline"]), ["report"]);
    for (command, printed) in [
        ("plugin inspect", "edition"),
        ("plugin test --from pods.json", "edition-1"),
        ("rbac", "pods"),
        ("validate", "watches"),
    ] {
        dir.run(&format!("{command} {plugin}"))
            .exits(0)
            .prints(&[printed]);
    }
}

#[test]
fn what_we_push_oras_pulls_in_the_cncf_layout() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    for (language, os) in [("go", "wasip1"), ("python", "wasip2")] {
        let (reference, plugin) = (registry.name("acme/a:1"), written_in(language, "crashloop"));
        dir.write("a.wasm", &plugin);
        let pushed = dir
            .run(&format!("plugin push a.wasm oci://{reference}"))
            .exits(0);
        let resolved = oras(&dir, &format!("resolve --full-reference {reference}"));
        assert_eq!(pushed.stdout, resolved);

        oras(&dir, &format!("pull {reference} --output pulled"));
        assert!(fs::read(dir.path("pulled/a.wasm")).unwrap() == plugin);
        let manifest = manifest(&dir, &reference);
        assert_eq!(
            manifest["config"]["mediaType"],
            "application/vnd.wasm.config.v0+json"
        );
        assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
        let config = oras(&dir, &format!("manifest fetch-config {reference}"));
        let config: Value = config.parse().unwrap();
        assert_eq!(config["os"], os);
        assert_eq!(config["layerDigests"][0], manifest["layers"][0]["digest"]);
    }

    dir.write("notes.wasm", "no plugin");
    dir.run(&format!(
        "plugin push notes.wasm {}",
        registry.name("acme/b:1")
    ))
    .exits(2)
    .complains(&["notes.wasm is not a plugin"]);
}

#[test]
fn what_is_no_plugin_too_large_or_damaged_is_refused_by_name_before_it_is_compiled() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    let reference = registry.name("acme/report:1");
    let config = config(&reference, "");
    assert_refused(&dir, &config, &[&reference, "not found"]);

    dir.write("notes.txt", "notes");
    dir.write("notes.wasm", "notes");
    dir.write(
        "other.wasm",
        wat::parse_str("(module (func (export \"add\")))").unwrap(),
    );
    dir.write("huge.wasm", vec![0; (64 << 20) + 1]);
    for (files, why) in [
        (
            "notes.txt:text/plain",
            "not a plugin: it has a layer of text/plain",
        ),
        ("notes.txt other.wasm", "not a plugin: it has 2 layers"),
        ("notes.wasm", "not a plugin: it is not a WebAssembly file"),
        ("other.wasm", "not a plugin: it is WebAssembly, but"),
        ("huge.wasm", "too large"),
    ] {
        oras(&dir, &format!("push {reference} {files}"));
        assert_refused(&dir, &config, &[&reference, why]);
    }

    let pinned = push(&dir, 1, &reference);
    let layer = manifest(&dir, &reference)["layers"][0]["digest"].take();
    fs::write(registry.stored(layer.as_str().unwrap()), plugin(2)).unwrap();
    assert_refused(&dir, &config, &[&reference, "does not match its digest"]);

    let other = push(&dir, 2, &reference);
    fs::copy(
        registry.stored(digest(&other)),
        registry.stored(digest(&pinned)),
    )
    .unwrap();
    let words = [&pinned, "the manifest does not match"];
    assert_refused(&dir, &super::config(&pinned, ""), &words);
}

#[test]
fn a_registry_that_is_away_is_retried_and_holds_up_no_other_pipeline() {
    let registry = Registry::open();
    let (_server, dir) = scripted([any_pod("web"), node("a", "10.0.0.1")]);
    let pinned = push(&dir, 1, &registry.name("acme/report:1"));
    let proxy = Proxy::to(registry.addr);
    proxy.refuse();
    let other = "  dns: {plugin: hosts, allow: {dir: ./out}}\n";
    let config = config(&format!("{}/acme/report:1", proxy.addr()), "") + other;
    dir.write("informlet.yaml", &config);

    dir.run("run -c informlet.yaml --once")
        .exits(1)
        .complains(&["the registry is away", "failures: report"]);
    fs::remove_file(dir.path("out/hosts")).unwrap();
    dir.run("validate -c informlet.yaml").exits(2);
    dir.run("validate -c informlet.yaml --skip-missing")
        .exits(0)
        .prints(&["report: checked only in part", "away"]);

    let host = dir
        .informlet("run -c informlet.yaml --cache-dir cache")
        .start();
    host.wait_synced("dns");
    host.wait_log(&["cannot pull", "the registry is away"]);
    host.wait_eq(|| metric(&host, "report", "pipeline_refused"), 1.0);
    assert_eq!(host.pipeline("report")["state"], "waiting");
    assert_eq!(host.get("/readyz").status, 503);

    proxy.restore();
    host.wait_record("report", record(1, "web"));
    assert_eq!(
        host.pipeline("report")["pulled"][0]["digest"],
        digest(&pinned)
    );
    assert_eq!(metric(&host, "report", "pipeline_refused"), 0.0);
    dir.run(&format!("status --addr {}", host.addr()))
        .prints(&[digest(&pinned), "not checked"]);
}

#[test]
fn a_download_that_never_ends_holds_up_neither_another_pipeline_nor_the_exit() {
    let registry = Registry::open();
    let (_server, dir) = scripted([node("a", "10.0.0.1")]);
    push(&dir, 1, &registry.name("acme/report:1"));
    let upstream = format!("http://{}", registry.addr);
    let front = Endpoint::start(move |request, _, connection| match &request.path {
        path if path.contains("/blobs/") => connection.hang(),
        path => connection.respond(307, &[("Location", &format!("{upstream}{path}"))], b""),
    });
    let other = "  dns: {plugin: hosts, allow: {dir: ./out}}\n";
    let reference = format!("{}/acme/report:1", front.addr());
    dir.write("informlet.yaml", config(&reference, "") + other);
    let host = dir
        .informlet("run -c informlet.yaml --cache-dir cache")
        .start();
    front.wait_requests(&host, 2);
    host.wait_synced("dns");
    assert_eq!(host.pipeline("report")["state"], "waiting");
    host.stop();
}

#[test]
fn a_dropped_file_may_name_only_what_an_entry_allows() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    let reference = registry.name("acme/report:1");
    push(&dir, 1, &reference);
    dir.write("plugins/report.yaml", format!("plugin: oci://{reference}"));
    for (prefix, allows, code) in [("acme", true, 0), ("acme", false, 2), ("ac", true, 2)] {
        let entry = json!({"prefix": registry.name(prefix), "dropIns": allows});
        dir.write("informlet.yaml", json!({"registries": [entry]}).to_string());
        let finished = dir
            .run("validate -c informlet.yaml --plugin-dir plugins -A")
            .exits(code);
        assert_eq!(
            code == 2,
            mentions(&finished.stderr, &["may not name", "dropIns: true"])
        );
    }
}

#[test]
fn a_dropped_plugin_stops_when_its_registry_is_closed_to_dropped_files() {
    let registry = Registry::open();
    let (server, dir) = scripted([any_pod("web")]);
    let reference = registry.name("acme/report:1");
    push(&dir, 1, &reference);
    dir.write("plugins/report.yaml", format!("plugin: oci://{reference}"));
    let allow = |drop_ins: bool| {
        let entry = json!({"prefix": registry.name("acme"), "dropIns": drop_ins});
        dir.write("informlet.yaml", json!({"registries": [entry]}).to_string());
    };
    allow(true);
    let host = dir
        .informlet("run -c informlet.yaml --plugin-dir plugins -A")
        .start();
    host.wait_record("report", record(1, "web"));
    allow(false);
    host.wait_eq(|| host.pipeline("report")["state"].take(), "stopped");
    server.apply(any_pod("meanwhile"));
    allow(true);
    host.wait_record("report", record(1, "meanwhile"));
}

#[test]
fn an_entry_with_tls_reaches_a_registry_with_a_private_ca() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    let names = "-subj /CN=registry -addext subjectAltName=IP:127.0.0.1";
    certificate(&dir, "ca", &format!("{EC_KEY} {names}"));
    let pem = dir.read("ca.crt").unwrap() + &dir.read("ca.key").unwrap();
    let front = TlsFront::start(&pem, registry.addr);
    let reference = format!("{}/acme/report:1", front.addr);
    push(&dir, 1, &format!("{reference} --ca-file ca.crt"));

    assert_refused(
        &dir,
        &config(&reference, "plainHttp: false"),
        &["tls.caFile"],
    );
    assert_runs(&dir, &config(&reference, "tls: {caFile: ./ca.crt}"), 1);
}

#[test]
fn a_reference_or_an_entry_that_cannot_be_meant_is_refused() {
    let dir = Workdir::new();
    dir.write(
        "private.key",
        "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n",
    );
    let reference = "127.0.0.1:1/acme/report:1";
    for (config, why) in [
        (
            config("127.0.0.1:1/acme/report", ""),
            "must end with `:TAG`",
        ),
        (
            config(reference, "").replace("oci://", ""),
            "write oci://127.0.0.1:1/",
        ),
        (
            config(reference, "key: ./private.key"),
            "not a public key in PEM",
        ),
        (config(reference, "key: ./absent.pub"), "absent.pub"),
        (config(reference, "key: "), "`key` is empty"),
        (config(reference, "key: ''"), "`key` is empty"),
        (
            config(reference, "key: '-----BEGIN PUBLIC KEY-----'"),
            "name of a file",
        ),
        (config(reference, "keys: a"), "did you mean `key`"),
        (config(reference, "plainHttp: true, tls: {}"), "not both"),
        (
            config(reference, "").replace(":1', ", ":1/*', "),
            "`prefix`",
        ),
    ] {
        assert_refused(&dir, &config, &[why]);
    }
}
