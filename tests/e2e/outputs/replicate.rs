//! The plugin `replicate`, with the example's configuration.

use informlet_tests::prelude::*;
use informlet_tests::server::Listener;
use informlet_tests::tls::{EC_KEY, TlsFront, certificate};

use crate::common::*;
use crate::site::{Site, all_output, example};

/// The source is in the site's namespace. Its name, and the label that asks for a copy, are the
/// namespace's too, so that tests on one cluster do not meet.
struct Replica(Site);

impl Replica {
    fn new() -> Self {
        let replica = Self(Site::new());
        replica.set_source(json!({"ca": "first"}));
        replica
    }

    fn name(&self) -> &str {
        &self.0.namespace
    }

    fn config(&self) -> String {
        let (source, label) = (self.0.key(self.name()), format!("{}=true", self.name()));
        let edits = [("infra/ca-bundle", &*source), ("ca-bundle=true", &label)];
        example("replicate/informlet.yaml", &edits)
    }

    fn set_source(&self, data: Value) {
        self.0
            .apply(object("ConfigMap", self.name()).with("data", data));
    }

    /// Makes a namespace that does or does not ask for a copy.
    fn label(&self, namespace: &str, wanted: bool) {
        let namespace = object("Namespace", &format!("{}-{namespace}", self.name()));
        let labels = json!({self.name(): wanted.to_string()});
        self.0
            .cluster
            .apply(&namespace.with("metadata.labels", labels));
    }

    fn key(&self, namespace: &str) -> String {
        format!("{0}-{namespace}/{0}", self.name())
    }

    /// The ConfigMap in a namespace, or null.
    fn copy(&self, namespace: &str) -> Value {
        self.0
            .cluster
            .get("ConfigMap", &self.key(namespace))
            .unwrap_or_default()
    }

    #[track_caller]
    fn wait_data(&self, host: &Host, namespace: &str, data: Value) {
        host.wait_eq(|| self.copy(namespace)["data"].take(), data);
    }
}

#[test]
fn copies_follow_the_source_and_the_namespaces_and_outlive_the_source() {
    let replica = Replica::new();
    replica.label("a", true);
    replica.label("b", false);
    let host = replica.0.start(&replica.config());
    replica.wait_data(&host, "a", json!({"ca": "first"}));
    assert_eq!(replica.copy("b"), Value::Null);

    replica.label("b", true);
    replica.set_source(json!({"renamed": "second"}));
    for namespace in ["a", "b"] {
        replica.wait_data(&host, namespace, json!({"renamed": "second"}));
    }

    replica.0.delete("ConfigMap", replica.name());
    replica.label("a", false);
    replica.wait_data(&host, "a", Value::Null);
    host.stop();
    assert_eq!(replica.copy("b")["data"], json!({"renamed": "second"}));
    assert_eq!(host.logs("dead letter"), NONE);
}

#[test]
fn an_edited_or_deleted_copy_is_repaired_also_after_downtime() {
    let replica = Replica::new();
    let (cluster, key) = (&replica.0.cluster, replica.key("a"));
    let intact = || json!({"ca": "first"});
    replica.label("a", true);
    replica.label("b", true);
    let host = replica.0.start(&replica.config());
    replica.wait_data(&host, "a", intact());
    for edit in [
        json!({"ca": "edited"}),
        json!({"ca": null}),
        json!({"extra": "key"}),
    ] {
        cluster.patch("ConfigMap", &key, &json!({"data": edit}));
        replica.wait_data(&host, "a", intact());
    }
    cluster.delete("ConfigMap", &key);
    replica.wait_data(&host, "a", intact());
    replica.wait_data(&host, "b", intact());
    host.stop();

    cluster.patch("ConfigMap", &key, &json!({"data": {"ca": "edited"}}));
    replica.label("b", false);
    let host = replica.0.start(&replica.config());
    replica.wait_data(&host, "a", intact());
    replica.wait_data(&host, "b", Value::Null);
}

#[test]
fn its_own_writes_cause_no_more_writes() {
    const COPIES: u64 = 10;
    let replica = Replica::new();
    let host = replica.0.start(&replica.config());
    let before = host.pipeline("ca-bundle")["events"].as_u64().unwrap();
    let copies = Vec::from_iter((0..COPIES).map(|index| {
        let namespace = index.to_string();
        replica.label(&namespace, true);
        replica.wait_data(&host, &namespace, json!({"ca": "first"}));
        (replica.copy(&namespace), namespace)
    }));
    // One for each namespace, one for the sight of its copy, and one in which the namespace checks that.
    let events = || host.pipeline("ca-bundle")["events"].as_u64().unwrap();
    host.wait_eq(events, before + 3 * COPIES);
    host.stop();

    replica.0.dir.run("run -c informlet.yaml --once").exits(0);
    for (copy, namespace) in copies {
        assert_eq!(replica.copy(&namespace), copy);
    }
}

/// Has a webhook of the real API server apply `patch` to each write of a ConfigMap in `namespace`.
fn mutate(replica: &Replica, namespace: &str, patch: Value) -> (Listener, TlsFront) {
    let Replica(Site { dir, cluster, .. }) = replica;
    let patch = base64(patch.to_string());
    let webhook = Listener::http(move |request, connection| {
        let review: Value = serde_json::from_slice(&request.body).unwrap();
        let uid = review["request"]["uid"].clone();
        let response =
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let answer = review.with("response", response).to_string();
        connection.respond(200, &[], answer.as_bytes())
    });
    let names = "-subj /CN=webhook -addext subjectAltName=IP:127.0.0.1";
    certificate(dir, "webhook", &format!("{EC_KEY} {names}"));
    let pem = ["webhook.crt", "webhook.key"].map(|file| dir.read(file).unwrap());
    let front = TlsFront::start(&pem.concat(), webhook.addr());

    let name = format!("{}-{namespace}", replica.name());
    let webhooks = json!([{
        "name": "mutate.example.com",
        "clientConfig": {"url": format!("https://{}/", front.addr), "caBundle": base64(&pem[0])},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "rules": [{
            "operations": ["CREATE", "UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"],
        }],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }]);
    cluster.apply(&object("MutatingWebhookConfiguration", &name).with("webhooks", webhooks));
    let probe = config_map(&format!("{name}/probe"), "");
    wait_until("the webhook to be called", || {
        let stored = cluster.apply(&probe);
        cluster.delete("ConfigMap", &format!("{name}/probe"));
        stored["data"] != probe["data"]
    });
    (webhook, front)
}

#[test]
fn a_copy_that_a_webhook_alters_comes_to_rest_and_is_still_kept_right() {
    let replica = Replica::new();
    let (cluster, dir) = (&replica.0.cluster, &replica.0.dir);
    replica.label("a", true);
    replica.label("frozen", true);
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let note = || add("/data/note", json!("admitted"));
    let _webhooks = [
        mutate(&replica, "a", json!([note()])),
        mutate(
            &replica,
            "frozen",
            json!([note(), add("/immutable", json!(true))]),
        ),
    ];
    let host = replica.0.start(&replica.config());
    let follow = |source: Value| {
        replica.set_source(source.clone());
        for namespace in ["a", "frozen"] {
            replica.wait_data(&host, namespace, source.clone().with("note", "admitted"));
        }
    };
    let uid = || replica.copy("a")["metadata"]["uid"].take();
    follow(json!({"ca": "first", "old": ""}));
    let first_uid = uid();
    follow(json!({"ca": "second"}));
    assert_eq!(uid(), first_uid);

    for edit in [json!({"ca": "edited"}), json!({"extra": "key"})] {
        cluster.patch("ConfigMap", &replica.key("a"), &json!({"data": edit}));
        replica.wait_data(&host, "a", json!({"ca": "second", "note": "admitted"}));
    }

    // Now the webhook replaces one of the source's values.
    follow(json!({"ca": "third", "note": "the source's"}));
    host.stop();
    let copies = || ["a", "frozen"].map(|namespace| replica.copy(namespace));
    let at_rest = copies();
    dir.run("run -c informlet.yaml --once").exits(0);
    assert_eq!(copies(), at_rest);
}

#[test]
fn an_object_of_the_same_name_that_it_did_not_make_is_left_alone() {
    let replica = Replica::new();
    replica.label("taken", true);
    replica.label("free", true);
    let theirs = replica
        .0
        .cluster
        .apply(&config_map(&replica.key("taken"), "theirs"));
    let host = replica.0.start(&replica.config());
    host.wait_log(&["warn", &replica.key("taken")]);
    replica.set_source(json!({"ca": "second"}));
    replica.wait_data(&host, "free", json!({"ca": "second"}));
    replica.label("taken", false);
    replica.label("free", false);
    replica.wait_data(&host, "free", Value::Null);
    assert_eq!(replica.copy("taken"), theirs);
}

#[test]
fn a_dry_run_prints_each_write_and_makes_none() {
    let replica = Replica::new();
    let dir = &replica.0.dir;
    replica.label("old", true);
    dir.write("informlet.yaml", replica.config());
    dir.run("run -c informlet.yaml --once").exits(0);
    let old = replica.copy("old");
    assert_eq!(old["data"]["ca"], "first");

    replica.label("old", false);
    replica.label("new", true);
    let run = dir.run("run -c informlet.yaml --once --dry-run").exits(0);
    for (verb, namespace) in [("delete", "old"), ("apply", "new")] {
        let words = [verb, &format!("{}-{namespace}", replica.name())];
        assert!(
            run.output().lines().any(|line| mentions(line, &words)),
            "{run}"
        );
    }
    assert_eq!(
        [replica.copy("old"), replica.copy("new")],
        [old, Value::Null]
    );
}

#[test]
fn copies_go_only_where_the_grant_allows() {
    let replica = Replica::new();
    let (dir, config) = (&replica.0.dir, replica.config());
    dir.write("informlet.yaml", config.split("    allow:").next().unwrap());
    dir.run("run -c informlet.yaml --once")
        .exits(2)
        .complains(&["allow:", "apply"]);

    replica.label("allowed", true);
    replica.label("denied", true);
    let host = replica
        .0
        .start(&config.replace("\"*\"", &format!("{}-allowed", replica.name())));
    replica.wait_data(&host, "allowed", json!({"ca": "first"}));
    host.wait_log(&["retrying", "apply", &format!("{}-denied", replica.name())]);
    assert_eq!(replica.copy("denied"), Value::Null);
}

#[test]
fn a_secret_is_copied_with_its_type_and_its_value_is_never_shown() {
    let replica = Replica::new();
    let Replica(site) = &replica;
    let source =
        site.apply(secret(replica.name(), "private-value").with("type", "example.com/key"));
    replica.label("a", true);
    let config =
        replica.config().replace("kind: ConfigMap", "kind: Secret") + "      secrets: values\n";
    site.dir.write("informlet.yaml", config);
    let dry = site
        .dir
        .run("run -c informlet.yaml --once --dry-run")
        .exits(0);

    let host = site
        .dir
        .informlet("run -c informlet.yaml --log-level debug")
        .start();
    let copy = host.wait_for("the copy", || site.cluster.get("Secret", &replica.key("a")));
    assert_eq!(
        [&copy["type"], &copy["data"]],
        [&source["type"], &source["data"]]
    );
    let shown = all_output(&host) + &dry.output();
    assert!(!crate::grants::leaks(&shown, "private-value"), "{shown}");
}

#[test]
fn a_secret_is_copied_to_every_namespace_only_if_the_selector_is_a_star() {
    let dir = Workdir::new();
    let namespaces = ["infra", "a", "b"].map(|name| object("Namespace", name));
    let objects = namespaces.into_iter().chain([secret("infra/key", "1")]);
    dir.write("objects.json", json_lines(objects));
    let configure = |selector: &str| {
        let allow = "{secrets: values, apply: [{kind: Secret, namespaces: ['*']}]}";
        let config = format!("{{kind: Secret, source: infra/key, {selector}}}");
        let pipeline = format!("{{plugin: replicate, config: {config}, allow: {allow}}}");
        dir.write(
            "informlet.yaml",
            format!("pipelines: {{copies: {pipeline}}}"),
        );
    };
    let run = "run -c informlet.yaml --from objects.json";
    for selector in ["", "namespaceSelector: ''", "namespaceSelector: ' '"] {
        configure(selector);
        for command in ["validate -c informlet.yaml", run] {
            dir.run(command)
                .exits(2)
                .complains(&[r#"`namespaceSelector: "*"`"#]);
        }
    }
    configure("namespaceSelector: null");
    dir.run(run)
        .exits(2)
        .complains(&["`namespaceSelector` has no value"]);
    configure("namespaceSelector: '*'");
    let targets = summaries(&dir.run(run).exits(0).records(), &["effect", "target"]);
    assert_eq!(
        std::collections::BTreeSet::from_iter(targets),
        ["apply Secret a/key", "apply Secret b/key"]
            .map(str::to_owned)
            .into()
    );
}

#[test]
fn a_copy_that_lost_its_label_is_still_kept() {
    let replica = Replica::new();
    replica.label("a", true);
    let host = replica.0.start(&replica.config());
    replica.wait_data(&host, "a", json!({"ca": "first"}));
    let edit = json!({"metadata": {"labels": null}, "data": {"ca": "edited"}});
    replica
        .0
        .cluster
        .patch("ConfigMap", &replica.key("a"), &edit);
    replica.wait_data(&host, "a", json!({"ca": "first"}));
}

#[test]
fn a_copy_stays_when_its_source_comes_back_as_something_that_cannot_be_copied() {
    let replica = Replica::new();
    let site = &replica.0;
    replica.label("a", true);
    site.apply(secret(replica.name(), "first"));
    let config = replica
        .config()
        .replace("ConfigMap", "Secret")
        .replace("    allow:\n", "    allow:\n      secrets: values\n");
    let host = site.start(&config);
    let copy = || site.cluster.get("Secret", &replica.key("a"));
    let first = host.wait_for("the copy", copy);

    // A copy has none of the annotations that this type requires.
    let token = secret(replica.name(), "second")
        .with("type", "kubernetes.io/service-account-token")
        .with(
            "metadata.annotations",
            json!({"kubernetes.io/service-account.name": "a"}),
        );
    site.delete("Secret", replica.name());
    wait_warning(&host, "ca-bundle", &["the source Secret", "does not exist"]);
    site.apply(token);
    host.wait_log(&["retrying", "cannot recreate", "422"]);
    assert_eq!(copy(), Some(first));

    site.delete("Secret", replica.name());
    site.apply(secret(replica.name(), "third").with("type", "example.com/other"));
    host.wait_eq(
        || copy().unwrap_or_default()["type"].take(),
        "example.com/other",
    );
}
