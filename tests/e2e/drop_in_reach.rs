//! What a dropped file may read: cluster-scoped kinds and the host's namespace, unless it is given more.

use informlet_tests::prelude::*;

use crate::common::*;

const RUN: &str = "run -c informlet.yaml --plugin-dir plugins";
const FLAGS: &str = "or give `-n NS` or `-A` beside --plugin-dir";

fn objects() -> [Value; 4] {
    [
        config_map("own", ""),
        config_map("shop/cart", ""),
        config_map("bank/vault", ""),
        node("node", "10.0.0.1"),
    ]
}

fn drop_spy(dir: &Workdir, watches: &str) {
    dir.write(
        "plugins/spy.yaml",
        format!("{{plugin: changes, watch: [{watches}]}}"),
    );
}

/// The sorted names that a run which ends has reported.
#[track_caller]
fn names(dir: &Workdir, args: &str) -> Vec<String> {
    let mut names = summaries(&dir.run(args).exits(0).records(), &["name"]);
    names.sort();
    names
}

#[test]
fn every_command_refuses_a_dropped_file_that_asks_for_other_namespaces() {
    let (server, dir) = scripted(objects());
    dir.write("in.json", list(objects()).to_string());
    for (keys, wanted, granted) in [
        ("", "all namespaces", r#"["*"]"#),
        (", namespaces: [., bank]", "in bank", "[bank, default]"),
        (", namespaceSelector: team", "all namespaces", r#"["*"]"#),
    ] {
        drop_spy(&dir, &format!("{{kind: ConfigMap{keys}}}"));
        let line = format!(
            "dropIns: {{ spy: {{ allow: {{ watch: [{{ kind: ConfigMap, namespaces: {granted} }}] }} }} }}"
        );
        for command in [
            "validate",
            "rbac",
            "record",
            "run --once",
            "run --from in.json",
        ] {
            let run = dir.run(&format!("{command} --plugin-dir plugins")).exits(2);
            let words = [wanted, "may read only default", &line, FLAGS];
            assert_eq!(run.complains(&words).stdout, "");
        }
    }
    assert_eq!(server.lists("ConfigMap"), 0);
}

#[test]
fn the_line_that_a_refusal_prints_grants_all_the_watches() {
    let (_server, dir) = scripted(objects());
    drop_spy(&dir, "{kind: Node}, {kind: ConfigMap, namespaces: [shop]}");
    let refusal = dir.run("run --plugin-dir plugins --once").exits(2);
    let (_, line) = refusal.stderr.split_once("help: add `").unwrap();
    dir.write("informlet.yaml", line.split_once('`').unwrap().0);
    assert_eq!(names(&dir, &format!("{RUN} --once")), ["cart", "node"]);
}

#[test]
fn flags_give_dropped_files_more_but_not_more_than_their_grant() {
    let (_server, dir) = scripted(objects());
    let once = |flags: &str| format!("run --plugin-dir plugins --once {flags}");
    drop_spy(&dir, "{kind: Node}, {kind: ConfigMap, namespaces: [.]}");
    assert_eq!(names(&dir, &once("")), ["node", "own"]);
    assert_eq!(names(&dir, &once("-n shop")), ["cart", "node"]);

    drop_spy(&dir, "{kind: ConfigMap, namespaces: [default, shop]}");
    assert_eq!(names(&dir, &once("-n shop")), ["cart", "own"]);
    dir.run(&once("-n bank")).exits(2).complains(&["in shop"]);

    drop_spy(&dir, "{kind: ConfigMap}");
    assert_eq!(names(&dir, &once("-n shop")), ["cart"]);
    assert_eq!(names(&dir, &once("-A")), ["cart", "own", "vault"]);
    dir.write(
        "informlet.yaml",
        "dropIns: {spy: {allow: {watch: [{kind: ConfigMap, namespaces: [bank]}]}}}",
    );
    assert_eq!(names(&dir, &format!("{RUN} --once -A")), ["vault"]);

    dir.run("run --plugin-dir plugins --once -n *")
        .exits(2)
        .complains(&["not the name of a namespace"]);
    dir.run("validate -c informlet.yaml -A")
        .exits(2)
        .complains(&["for PLUGIN and --plugin-dir"]);
}

#[test]
fn a_namespace_for_dropped_files_moves_no_other_pipeline_and_no_lease() {
    let dir = Workdir::new();
    dir.write(
        "informlet.yaml",
        FEED.replace("ConfigMap", "Pod, namespaces: [.]"),
    );
    dir.write(
        "plugins/spy.yaml",
        "{plugin: changes, watch: [{kind: ConfigMap}], runOn: leader}",
    );
    let args = "rbac -c informlet.yaml --plugin-dir plugins -n shop --service-account ops/host";
    let roles = dir.run(args).exits(0).stdout;
    let namespace_of = |resource: &str| {
        let role = roles.split("---").find(|it| it.contains(resource)).unwrap();
        role.split_once("namespace: ")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
    };
    assert_eq!(
        ["configmaps", "pods", "leases"].map(namespace_of),
        ["shop", "ops", "ops"]
    );
}

#[cfg(feature = "full")]
#[test]
fn optional_and_owned_watches_stay_within_reach_too() {
    let (_server, dir) = scripted([]);
    dir.write("plugins/spy.wasm", plugins::fixture("probe"));
    let validate = |watches: &str| {
        dir.write(
            "plugins/spy.yaml",
            format!("config: {{answer: {{watches: [{watches}]}}}}"),
        );
        dir.run("validate --plugin-dir plugins")
    };
    let own = "{kind: ConfigMap, namespaces: [.]}";
    for pods in [
        "{kind: Pod, optional: true}",
        "{kind: Pod, owner: ConfigMap}",
    ] {
        validate(&format!("{own}, {pods}"))
            .exits(0)
            .prints(&["; pods in namespace default; runs"]);
    }
    validate("{kind: Node}, {kind: Pod, owner: Node}")
        .exits(2)
        .complains(&["Pod in all namespaces"]);
}

#[test]
fn a_running_file_stops_reading_what_it_is_no_longer_given() {
    let (server, dir) = scripted(objects());
    drop_spy(&dir, "{kind: ConfigMap}");
    let nodes = "pipelines:\n  nodes: {plugin: changes, watch: [{kind: Node}]}\n";
    dir.write("informlet.yaml", nodes);
    let host = dir.informlet(RUN).start();
    host.wait_log(&["the pipeline is refused", FLAGS]);
    host.wait_ready();

    let granted = "dropIns: {spy: {allow: {watch: [{kind: ConfigMap}]}}}";
    let operators_own = "  spy: {plugin: changes, watch: [{kind: ConfigMap}]}";
    for (round, more) in [granted, operators_own].into_iter().enumerate() {
        dir.write("informlet.yaml", format!("{nodes}{more}"));
        host.wait_eq(|| host.records("spy").len(), 3 * (round + 1));
        dir.write("informlet.yaml", nodes);
        host.wait_eq(|| host.pipeline("spy")["state"].take(), "stopped");
        host.wait_eq(|| server.open_watches("ConfigMap"), 0);
    }
}

#[test]
fn a_first_allow_watch_stops_a_running_file_only_if_it_leaves_out_what_that_reads() {
    for (granted, is_stopped) in [("[., bank]", false), ("[bank]", true)] {
        let (_server, dir) = scripted(objects());
        drop_spy(&dir, "{kind: ConfigMap, namespaces: [.]}");
        dir.write("informlet.yaml", "pipelines: {}");
        let host = dir.informlet(RUN).start();
        host.wait_record("spy", json!({"name": "own"}));
        drop_spy(&dir, &format!("{{kind: ConfigMap, namespaces: {granted}}}"));
        host.wait_log(&["the old pipeline keeps running"]);
        let allow = format!("{{watch: [{{kind: ConfigMap, namespaces: {granted}}}]}}");
        dir.write(
            "informlet.yaml",
            format!("dropIns: {{spy: {{allow: {allow}}}}}"),
        );
        host.wait_record("spy", json!({"name": "vault"}));
        assert_eq!(summaries(&host.records("spy"), &["name"]), ["own", "vault"]);
        let stops = host.logs_with(&["a grant was withdrawn"]);
        assert_eq!(stops.len(), usize::from(is_stopped));
    }
}

#[test]
fn an_edit_that_asks_for_more_is_refused_and_the_file_runs_on_as_it_was() {
    let (server, dir) = scripted(objects());
    drop_spy(&dir, "{kind: ConfigMap, namespaces: [.]}");
    let host = dir.informlet("run --plugin-dir plugins").start();
    host.wait_ready();
    drop_spy(&dir, "{kind: ConfigMap}");
    host.wait_log(&["the old pipeline keeps running", FLAGS]);
    server.apply_all([config_map("bank/new", ""), config_map("end", "")]);
    host.wait_eq(
        || summaries(&host.records("spy"), &["name"]),
        ["own", "end"],
    );
}

#[cfg(feature = "full")]
#[test]
fn on_a_real_cluster_the_hosts_namespace_is_that_of_its_kubeconfig() {
    let (site, neighbour) = (crate::site::Site::new(), crate::site::Site::new());
    site.apply(config_map("own", "").with("metadata.labels.spied", "yes"));
    neighbour.apply(config_map("theirs", "").with("metadata.labels.spied", "yes"));
    let (own, other) = (&site.namespace, &neighbour.namespace);
    let watch = |namespaces: &str| {
        let watch = format!("{{kind: cm, labelSelector: spied, namespaces: [{namespaces}]}}");
        drop_spy(&site.dir, &watch);
    };
    let once = "run --plugin-dir plugins --once";
    watch(own);
    assert_eq!(names(&site.dir, once), ["own"]);
    watch(other);
    let refusal = site.dir.run(once).exits(2);
    refusal.complains(&[&format!(
        "in {other}, and a dropped file may read only {own}"
    )]);
    assert_eq!(names(&site.dir, &format!("{once} -n {other}")), ["theirs"]);
}

#[cfg(feature = "full")]
#[test]
fn release_reaches_a_dropped_pipeline_that_ran_in_all_namespaces() {
    let (site, neighbour) = (crate::site::Site::new(), crate::site::Site::new());
    let finalizer = format!("example.com/{}", site.namespace);
    neighbour.apply(config_map("held", "").with("metadata.finalizers", json!([finalizer])));
    drop_spy(
        &site.dir,
        &format!("{{kind: ConfigMap, finalizer: {finalizer}}}"),
    );
    let grant = "dropIns: {spy: {allow: {finalize: [{kind: ConfigMap, namespaces: ['*']}]}}}";
    site.dir.write("informlet.yaml", grant);
    let release = "release spy -c informlet.yaml --plugin-dir plugins";
    site.dir.run(release).exits(2).complains(&[FLAGS]);
    site.dir.run(&format!("{release} -A")).exits(0);
    let released = neighbour.get("ConfigMap", "held").unwrap();
    assert_eq!(released["metadata"]["finalizers"], Value::Null);
}
