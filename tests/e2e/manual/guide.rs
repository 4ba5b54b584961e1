//! `scripts/check-guide` follows the README and each page of the guide, against a real API server.

use std::path::Path;
use std::thread;

use informlet_tests::prelude::*;
use informlet_tests::workdir::{Invocation, binary};

use super::pages::files;
use crate::authoring::with_rust;
use crate::production::release::end_of_job;
use crate::registries::Registry;
use crate::site::example;

const PRODUCTION: &str = "docs/guide/production.md";

/// Gives each of these pages a test, and names all that have their own in `FOLLOWED_ALONE`.
macro_rules! follow_alone {
    ($($test:ident: $page:literal, $cluster:expr;)*) => {
        const FOLLOWED_ALONE: &[&str] = &[PRODUCTION, $($page),*];
        $(#[test]
        fn $test() {
            follow($page, &$cluster);
        })*
    };
}

// These take long, or need a cluster to themselves.
follow_alone! {
    getting_started_can_be_followed: "docs/guide/getting-started.md", readers_cluster();
    writing_a_plugin_can_be_followed: "docs/guide/writing-a-plugin.md", Cluster::shared();
    writing_an_operator_can_be_followed: "docs/guide/writing-an-operator.md", Cluster::start();
    the_go_page_can_be_followed: "docs/guide/go.md", Cluster::shared();
    the_python_page_can_be_followed: "docs/guide/python.md", Cluster::shared();
    the_tenants_page_can_be_followed: "docs/guide/tenants.md", Cluster::start();
    troubleshooting_can_be_followed: "docs/guide/troubleshooting.md", readers_cluster();
}

/// Helm waits for the chart's hook, a Job that no kubelet runs here. So the test ends each such Job.
/// `production::release` tests what the hook does.
#[test]
fn production_can_be_followed() {
    const HOOK: &str = "/apis/batch/v1/namespaces/informlet/jobs/informlet-validate";
    let cluster = readers_cluster();
    let client = cluster.client();
    let hook_is_pending = || {
        let job = client.get(HOOK).unwrap();
        job.status == 200 && job.json()["status"]["succeeded"].is_null()
    };
    let (status, end) = (format!("{HOOK}/status"), end_of_job(true).to_string());
    thread::scope(|scope| {
        let reader = scope.spawn(|| follow(PRODUCTION, &cluster));
        while !reader.is_finished() {
            wait_until("a hook, or the end of the page", || {
                hook_is_pending() || reader.is_finished()
            });
            if hook_is_pending() {
                let ended = client.send("PATCH", &status, "application/merge-patch+json", &end);
                assert_eq!(ended.unwrap().status, 200);
            }
        }
    });
}

/// They take turns on one cluster, so each must remove what it has made there.
#[test]
fn the_readme_and_every_other_page_can_be_followed() {
    let cluster = readers_cluster();
    follow("README.md", &cluster);
    for page in files(&repository("docs/guide")) {
        let is_markdown = page.extension().is_some_and(|it| it == "md");
        if is_markdown && !FOLLOWED_ALONE.iter().any(|alone| page.ends_with(alone)) {
            follow(page, &cluster);
        }
    }
}

#[test]
fn the_tutorials_show_the_files_of_their_examples() {
    let page = example("../docs/guide/writing-an-operator.md", &[]);
    for file in ["src/lib.rs", "informlet.yaml", "sample.yaml"] {
        let source = example(&format!("plugins/foo/{file}"), &[]);
        let block = format!("file={file}\n{source}```");
        assert!(page.contains(&block), "the page has another {file}");
    }
    let source = example("go/crashloop/main.go", &[]);
    assert!(example("../docs/guide/go.md", &[]).contains(&source));
    let source = example("python/crashloop/plugin.py", &[]);
    assert!(example("../docs/guide/python.md", &[]).contains(&source));
}

#[test]
fn a_page_that_is_wrong_or_would_go_unchecked_fails() {
    let cluster = Cluster::shared();
    let terminal = "```sh terminal=a\necho one; echo two\n```\n";
    for (page, complaint) in [
        ("```sh\nfalse\ntrue\n```\n", "stopped at"),
        (
            "```sh\necho a\n```\n```text output\nb\n```\n",
            "other output",
        ),
        (
            "```console\n$ echo one; echo two\no…\n```\n",
            "other output",
        ),
        ("```console\n$ echo abc\na.c\n```\n", "other output"),
        (
            &format!("{terminal}```text output=a\ntwo\n```\n"),
            "other output",
        ),
        (
            &format!("{terminal}```text log=a\none\n```\n"),
            "other output",
        ),
        ("```yaml shows=LICENSE\na: b\n```\n", "another LICENSE"),
        ("```yaml\na: b\n```\n", "unchecked"),
        ("- item\n  ```sh\n  true\n  ```\n", "unchecked"),
        (&"```sh not-run: why\n```\n".repeat(4), "too many"),
    ] {
        let dir = Workdir::new();
        dir.write("page.md", page);
        check_guide(&dir, &dir.path("page.md"), &cluster)
            .env("INFORMLET_TEST_PATIENCE", "0")
            .finish()
            .exits(1)
            .complains(&[complaint]);
    }
}

/// Has two Nodes, and the controllers whose work a reader would see in a cluster of their own.
fn readers_cluster() -> Cluster {
    let mut cluster = Cluster::start();
    cluster.start_controllers(&[
        "deployment-controller",
        "garbage-collector-controller",
        "namespace-controller",
        "replicaset-controller",
        "root-ca-certificate-publisher-controller",
        "serviceaccount-controller",
    ]);
    cluster.apply_all([node("node-a", "192.0.2.1"), node("node-b", "192.0.2.2")]);
    wait_for("the controllers", || {
        cluster.get("ConfigMap", "default/kube-root-ca.crt")
    });
    cluster
}

/// The page has an empty registry in `$REGISTRY`.
#[track_caller]
fn follow(page: impl AsRef<Path>, cluster: &Cluster) {
    let (dir, registry) = (Workdir::new(), Registry::open());
    check_guide(&dir, &repository("").join(page), cluster)
        .env("REGISTRY", registry.addr.to_string())
        .env("COSIGN_PASSWORD", "")
        .env("GOPROXY", "off")
        .finish()
        .exits(0);
}

/// The script, with the binary under test.
fn check_guide(dir: &Workdir, page: &Path, cluster: &Cluster) -> Invocation {
    dir.write("kubeconfig", cluster.kubeconfig().to_string());
    std::os::unix::fs::symlink(binary(), dir.path("home/informlet")).unwrap();
    let path = format!(
        "{}:{}",
        dir.path("home").display(),
        std::env::var("INFORMLET_WASM_PATH").unwrap()
    );
    with_rust(dir.program(repository("scripts/check-guide")), dir.path(""))
        .args([page, &dir.path("kubeconfig")])
        .env("PATH", path)
}
