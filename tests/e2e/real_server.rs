//! The main job, against a real kube-apiserver.

use informlet_tests::cluster::{ADMIN, TENANT};
use informlet_tests::prelude::*;

use crate::common::*;

fn real() -> (Cluster, Workdir) {
    let cluster = Cluster::start();
    let dir = Workdir::connected(cluster.kubeconfig());
    (cluster, dir)
}

/// The server's own count of open watches of a resource.
fn open_watches(cluster: &Cluster, resource: &str) -> u32 {
    let metrics = cluster.client().get("/metrics").unwrap().body;
    let resource = format!(",resource=\"{resource}\"");
    let lines = metrics.lines().filter(|line| {
        line.starts_with("apiserver_longrunning_requests{")
            && line.contains(&resource)
            && line.contains("WATCH")
    });
    lines
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
        .sum()
}

#[test]
fn the_hosts_file_follows_the_nodes_with_one_write_a_change_and_none_for_a_heartbeat() {
    let (cluster, dir) = real();
    let name = |index| format!("node-{index:04}");
    cluster.apply_all((0..1000).map(|index| node(&name(index), &address(index))));
    let mut expected =
        Vec::from_iter((0..1000).map(|index| format!("{} {}", address(index), name(index))));
    let host = dir.start(DNS);
    host.wait_ready();
    assert_eq!(hosts(&dir), expected);
    host.wait_eq(|| host.logs("wrote file").len(), 1);

    let before = host.pipeline("dns");
    for second in 0..10 {
        let beat = format!("2030-01-01T00:00:0{second}Z");
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": beat});
        cluster.patch(
            "Node",
            "node-0001/status",
            &json!({"status": {"conditions": [ready]}}),
        );
    }
    cluster.apply(&node("zulu", "10.9.0.1"));
    expected.push("10.9.0.1 zulu".into());
    host.wait_eq(|| hosts(&dir), expected.clone());
    for count in ["calls", "events"] {
        host.wait_eq(
            || host.pipeline("dns")[count].as_u64(),
            before[count].as_u64().map(|count| count + 1),
        );
    }

    cluster.patch(
        "Node",
        "node-0000/status",
        &json!({"status": node("", "10.9.0.2")["status"]}),
    );
    expected[0] = "10.9.0.2 node-0000".into();
    host.wait_eq(|| hosts(&dir), expected.clone());
    cluster.delete("Node", "node-0500");
    expected.remove(500);
    host.wait_eq(|| hosts(&dir), expected);
    host.stop();
    assert_eq!(host.logs("wrote file").len(), 4);
}

#[test]
fn the_sum_of_the_diffs_is_the_ready_set_as_a_service_grows_to_250_pods_and_back() {
    let (mut cluster, dir) = real();
    cluster.start_controllers(&["endpointslice-controller", "endpoints-controller"]);
    cluster.apply(&node("node", "10.0.0.1"));
    cluster.apply(&service("web"));
    let host = dir.start(
        "pipelines:
  slices: {plugin: endpoints, config: {targets: ['web:http']}}
  legacy: {plugin: endpoints, config: {targets: ['web:http'], api: Endpoints}}
  pods: {plugin: pods, config: {targets: [web.default]}}
",
    );
    host.wait_ready();

    let web = |index, ready| {
        pod(&format!("web-{index}"), "web", &address(index), ready).with("spec.nodeName", "node")
    };
    let expect_ready = |indexes: std::ops::Range<usize>| {
        let mut expected = Vec::from_iter(indexes.map(|index| format!("{}:8080", address(index))));
        expected.sort();
        for pipeline in ["slices", "legacy"] {
            host.wait_eq(
                || sum_of_diffs(&host.records(pipeline), "web:http"),
                expected.clone(),
            );
        }
        let pods = || {
            let mut set: Vec<String> =
                serde_json::from_value(host.records("pods").pop()?["addresses"].take()).ok()?;
            set.sort();
            Some(set)
        };
        host.wait_eq(pods, Some(expected));
    };
    for added in [0..1, 1..100, 100..250] {
        cluster.apply_all(added.clone().map(|index| web(index, true)));
        expect_ready(0..added.end);
    }
    assert!(
        cluster.get("EndpointSlice", "default/").unwrap()["items"]
            .as_array()
            .unwrap()
            .len()
            >= 3
    );

    cluster.apply(&web(0, false));
    expect_ready(1..250);
    (1..130).for_each(|index| cluster.delete("Pod", &format!("default/web-{index}")));
    expect_ready(130..250);
    cluster.delete("Pod", "default/");
    expect_ready(0..0);

    // Not even for a moment did a pod that stayed ready leave the set.
    let diffs = summaries(&host.records("slices"), &["op"]);
    assert_eq!(
        ["add", "delete"].map(|op| diffs.iter().filter(|diff| *diff == op).count()),
        [250, 250]
    );
}

#[test]
fn a_custom_resource_is_waited_for_and_then_followed_through_a_jq_filter() {
    let (cluster, dir) = real();
    let host = dir.start(
        "pipelines:
  feed:
    plugin: changes
    watch: [{apiVersion: example.com/v1, kind: Widget}]
    filters: [{plugin: filter, config: {excludes: [.metadata.labels.ignore]}}]
",
    );
    host.wait_until("the pipeline to say what it waits for", || {
        let pipeline = host.pipeline("feed");
        pipeline["state"] == "waiting" && pipeline["detail"].to_string().contains("Widget")
    });
    host.wait_log(&["wait", "Widget"]);
    cluster.apply(&widget_crd());
    host.wait_synced("feed");

    cluster.apply(&widget("w", 1));
    cluster.apply(&widget("w", 2));
    cluster.apply(&widget("w", 2).with("metadata.labels.ignore", "True"));
    cluster.apply(&widget("w", 3).with("metadata.labels.ignore", "True"));
    cluster.apply(&widget("w", 3));
    let by_short_name = dir.run("run changes --kind wd --once").exits(0).records();
    cluster.delete("Widget", "default/w");
    let expected = [
        "added w live",
        "updated w live",
        "deleted w filter",
        "added w filter",
        "deleted w live",
    ];
    host.wait_eq(|| feed(&host), expected);
    assert_eq!(by_short_name[0]["object"]["spec"], json!({"size": 3}));
    assert_eq!(
        by_short_name[0]["object"]["metadata"]["managedFields"],
        Value::Null
    );
}

#[test]
fn three_pipelines_share_one_watch_and_a_failing_key_holds_up_nothing() {
    let (cluster, dir) = real();
    dir.write("probe.wasm", plugins::fixture("probe"));
    let before = open_watches(&cluster, "configmaps");
    let more = "  labels: {plugin: changes, watch: [{kind: cm, fields: [metadata.labels]}]}
  probe: {plugin: ./probe.wasm}
";
    let host = dir.start(&format!("{FEED}{more}"));
    host.wait_ready();

    cluster.apply(&config_map("stuck", "fail-until default/release"));
    cluster.apply(&config_map("twice", "fail 2"));
    cluster.apply(&config_map("other", ""));
    host.wait_record("feed", json!({"name": "other"}));
    host.wait_record("labels", json!({"name": "other"}));
    host.wait_record("probe", json!({"key": "default/other", "attempt": 1}));
    host.wait_record("probe", json!({"key": "default/twice", "attempt": 3}));
    assert_eq!(open_watches(&cluster, "configmaps"), before + 1);

    let delays = |key: &str| {
        let lines = host
            .logs("retrying")
            .into_iter()
            .filter(|line| line["key"] == key);
        Vec::from_iter(lines.map(|line| line["delay_ms"].as_f64().unwrap()))
    };
    host.wait_until("eight tries", || delays("default/stuck").len() >= 8);
    assert_eq!(delays("default/twice").len(), 2);
    let stuck = delays("default/stuck");
    assert!(
        stuck.windows(3).all(|three| three[2] > three[0]),
        "{stuck:?}"
    );
    cluster.apply(&config_map("release", ""));
    host.wait_record("probe", json!({"key": "default/stuck"}));
}

#[test]
fn the_real_server_decides_on_kinds_selectors_and_rights() {
    let (cluster, dir) = real();
    dir.write("out/hosts", "10.0.0.1\t\told\n");
    for (watch, cause) in [
        ("kind: Gizmo", "Gizmo"),
        ("kind: Pod, fieldSelector: spec.colour=red", "spec.colour"),
    ] {
        dir.write(
            "informlet.yaml",
            format!("{DNS}  feed: {{plugin: changes, watch: [{{{watch}}}]}}\n"),
        );
        dir.run("run -c informlet.yaml")
            .exits(2)
            .complains(&[cause]);
        if cause == "Gizmo" {
            assert_eq!(hosts(&dir), ["10.0.0.1 old"]);
        }
    }

    let tenant = Workdir::connected(cluster.kubeconfig_for(cluster.addr(), TENANT));
    let tier = |name: &str, tier: &str| config_map(name, "").with("metadata.labels.tier", tier);
    cluster.apply_all([
        tier("a", "web"),
        tier("canary", "web"),
        tier("db", "db"),
        tier("kube-system/b", "web"),
    ]);
    tenant
        .run("run changes --kind cm --once")
        .exits(1)
        .complains(&["cannot list", "configmaps", "default", "403"]);
    let watch =
        "cm, namespaces: ['.'], labelSelector: tier=web, fieldSelector: metadata.name!=canary";
    let host = tenant.start(&FEED.replace("ConfigMap", watch));
    host.wait_log(&["cannot list", "configmaps", "default", "403"]);

    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    cluster.apply(&object("Role", "reader").with("rules", json!([rule])));
    let binding = object("RoleBinding", "reader")
        .with(
            "roleRef",
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"}),
        )
        .with("subjects", json!([{"kind": "User", "name": "tenant"}]));
    cluster.apply(&binding);
    host.wait_synced("feed");
    cluster.apply(&tier("a", "db"));
    host.wait_eq(|| feed(&host), ["added a initial", "deleted a live"]);
}

#[test]
fn nothing_is_lost_to_a_cut_a_stall_or_a_restart_of_the_server() {
    let mut cluster = Cluster::start();
    let proxy = Proxy::to(cluster.addr());
    let dir = Workdir::connected(cluster.kubeconfig_for(proxy.addr(), ADMIN));
    cluster.apply(&node("a", "10.0.0.1"));
    dir.write(
        "informlet.yaml",
        format!("{DNS}  feed: {{plugin: changes, watch: [{{kind: Node}}]}}\n"),
    );
    let host = dir
        .informlet("run -c informlet.yaml --request-timeout 2s")
        .start();
    host.wait_ready();

    proxy.cut();
    cluster.apply(&node("b", "10.0.0.2"));
    host.wait_eq(|| hosts(&dir), ["10.0.0.1 a", "10.0.0.2 b"]);
    proxy.stall();
    cluster.delete("Node", "a");
    host.wait_eq(|| hosts(&dir), ["10.0.0.2 b"]);
    assert_eq!(
        host.status()["watches"][0]["lists"],
        1,
        "both resume without a list"
    );

    proxy.refuse();
    cluster.delete("Node", "b");
    cluster.apply(&node("c", "10.0.0.3"));
    cluster.restart();
    assert_eq!(hosts(&dir), ["10.0.0.2 b"]);
    proxy.restore();
    host.wait_eq(|| hosts(&dir), ["10.0.0.3 c"]);
    host.wait_record(
        "feed",
        json!({"type": "deleted", "name": "b", "cause": "relist"}),
    );
    host.wait_record(
        "feed",
        json!({"type": "added", "name": "c", "cause": "relist"}),
    );
    host.stop();
}

#[test]
fn a_watch_with_no_version_follows_its_kind_to_a_new_one_and_misses_nothing() {
    let cluster = Cluster::start();
    let link = Proxy::to(cluster.addr());
    let dir = Workdir::connected(cluster.kubeconfig_for(link.addr(), ADMIN));
    let v1 = widget_crd()["spec"]["versions"][0].take();
    let beta = v1.clone().with("name", "v1beta1");
    cluster.apply(&widget_crd().with("spec.versions", json!([beta])));
    let path = "/apis/example.com/v1beta1/namespaces/default/widgets";
    for name in ["changed", "gone", "same"] {
        let old = widget(name, 1)
            .with("apiVersion", "example.com/v1beta1")
            .to_string();
        wait_until("the kind to be served", || {
            cluster
                .client()
                .send("POST", path, "application/json", &old)
                .unwrap()
                .status
                == 201
        });
    }
    let pinned =
        "  pinned: {plugin: changes, watch: [{kind: Widget, apiVersion: example.com/v1beta1}]}\n";
    let host = dir.start(&(FEED.replace("ConfigMap", "Widget") + pinned));
    host.wait_eq(|| feed(&host).len(), 3);
    host.wait_synced("pinned");

    link.refuse();
    let retired = beta.with("served", false).with("storage", false);
    cluster.apply(&widget_crd().with("spec.versions", json!([retired, v1])));
    cluster.apply(&widget("changed", 2));
    cluster.delete("Widget", "default/gone");
    link.restore();
    host.wait_record("feed", json!({"type": "deleted"}));
    cluster.apply(&widget("new", 1));
    host.wait_record(
        "feed",
        json!({"name": "new", "apiVersion": "example.com/v1"}),
    );
    let mut later = summaries(&host.records("feed")[3..], &["type", "name"]);
    later.sort();
    assert_eq!(later, ["added new", "deleted gone", "updated changed"]);
    host.wait_log(&["404", "the server has the kind in example.com/v1"]);
    assert_eq!(host.records("pinned").len(), 3);
}
