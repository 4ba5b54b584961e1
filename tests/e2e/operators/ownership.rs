//! `adopt`, and what a dry run says of writes that the server would refuse.

use informlet_tests::prelude::*;

use super::{Stage, actor, order, watch};
use crate::common::{NONE, has_warning, scripted};
use crate::site::{Site, assert_refused};

#[test]
fn a_renamed_pipeline_takes_over_its_copies_only_with_adopt() {
    let stage = Stage::new();
    let target = format!("{}-copy", stage.namespace);
    let namespace = object("Namespace", &target).with("metadata.labels.copy", &*target);
    stage.cluster.apply(&namespace);
    let copy = || {
        let copy = stage
            .cluster
            .get("ConfigMap", &format!("{target}/source"))
            .unwrap();
        json!([
            copy["data"]["value"],
            copy["metadata"]["labels"]["informlet.dev/pipeline"]
        ])
    };
    for (name, adopt, value, expected) in [
        ("old", false, "1", ["1", "old"]),
        ("new", false, "2", ["1", "old"]),
        ("new", true, "1", ["1", "new"]),
        ("new", false, "2", ["2", "new"]),
    ] {
        stage.apply(config_map("source", value));
        let config = json!({"source": "./source", "namespaceSelector": format!("copy={target}")});
        let allow =
            json!({"apply": [{"kind": "ConfigMap", "namespaces": [target], "adopt": adopt}]});
        let pipeline = json!({"plugin": "replicate", "config": config, "allow": allow});
        stage.dir.write(
            "informlet.yaml",
            json!({"pipelines": {name: pipeline}}).to_string(),
        );
        stage.dir.run("run -c informlet.yaml --once").exits(0);
        assert_eq!(copy(), json!(expected), "{name} {adopt}");
    }
    let copy = stage.cluster.get("ConfigMap", &format!("{target}/source"));
    let managers = copy.unwrap()["metadata"]["managedFields"].to_string();
    assert!(!managers.contains("informlet-old"), "{managers}");
}

#[test]
fn objects_that_were_restored_without_managed_fields_get_a_warning_that_names_adopt() {
    let stage = Stage::new();
    let apply = json!({"apply": service("web")});
    let allow =
        json!({"apply": [{"kind": "Service"}], "patch": [{"kind": "Service", "fields": ["spec"]}]});
    let pipeline = actor(json!({"watches": [watch("Service")]}), allow);
    let first = stage.run_actor(&pipeline);
    assert_eq!(stage.tell(&first, apply.clone()), "ok");
    first.stop();
    stage.edit(
        "Service",
        "web",
        json!({"metadata": {"managedFields": [{}]}}),
    );

    let host = stage.run_actor(&pipeline);
    let words = [&*stage.key("web"), "backup", "adopt: true"];
    host.wait_until("the warning", || has_warning(&host, "actor", &words));
    assert_eq!(host.wait_log(&words)["level"], "WARN");
    assert_refused(&stage.tell(&host, apply), "conflict", &words);

    stage.delete("Service", "web");
    assert_eq!(stage.tell(&host, json!({"apply": service("web")})), "ok");
    host.wait_until("its end", || !has_warning(&host, "actor", &words));
}

#[test]
fn a_dry_run_says_which_writes_would_be_refused_and_changes_nothing() {
    let stage = Stage::new();
    let before = [
        stage.apply(config_map("theirs", "1")),
        stage.apply(service("web")),
    ];
    let orders = json!([
        {"apply": config_map("new", "1")},
        {"apply": config_map("theirs", "2")},
        {"delete": config_map("theirs", "")},
        {"patch": ["Service", "web", {"spec": {"sessionAffinity": "ClientIP"}}]},
        {"patch": ["Service", "web", {"spec": {"sessionAffinity": "Sometimes"}}]},
        {"deleteWatched": ["Service", "web"]},
        {"event": ["Service", "web", "Tried", "dry"]},
    ]);
    stage.apply(order(1, &json!({"each": orders})));
    let allow = json!({
        "apply": [{"kind": "ConfigMap"}],
        "patch": [{"kind": "Service", "fields": ["spec"]}],
        "delete": [{"kind": "Service"}],
        "events": true,
    });
    let pipeline = actor(json!({"watches": [watch("Service")]}), allow);
    let config = json!({"pipelines": {"actor": pipeline}});
    let effects = |dir: &Workdir| {
        dir.write("informlet.yaml", config.to_string());
        let mut records = dir
            .run("run -c informlet.yaml --once --dry-run")
            .exits(1)
            .complains(&[
                "would be refused: actor",
                "mend each reason under the key `refused`",
            ])
            .records();
        records.retain(|record| record.get("effect").is_some());
        records
    };

    let printed = effects(&stage.dir);
    let refusals = [
        "",
        "not created by this pipeline",
        "not created by this pipeline",
        "",
        "Sometimes",
        "",
        "",
    ];
    assert_eq!(
        summaries(&printed, &["effect"]),
        [
            "apply", "apply", "delete", "patch", "patch", "delete", "event"
        ]
    );
    for (record, words) in printed.iter().zip(refusals) {
        let refused = record["refused"].as_str().unwrap_or_default();
        assert!(
            refused.contains(words) && refused.is_empty() == words.is_empty(),
            "{record}"
        );
    }
    assert_eq!(
        [
            stage.get("ConfigMap", "theirs"),
            stage.get("Service", "web")
        ],
        before.map(Some)
    );
    assert_eq!(stage.get("ConfigMap", "new"), None);

    // A role that lacks one of the grants.
    let narrower = config
        .clone()
        .with("pipelines.actor.allow.delete", json!([]));
    let host = stage.run(
        &narrower
            .with("pipelines.actor.config.watches.0.selector", "none")
            .to_string(),
    );
    host.stop();
    assert!(mentions(
        &effects(&stage.home)[5].to_string(),
        &["refused", "forbidden"]
    ));
    let mut writes = stage.writes();
    writes.retain(|write| write.starts_with("patch services"));
    assert_eq!(writes, NONE);
}

#[test]
fn a_dry_run_passes_a_write_into_a_namespace_only_if_it_has_applied_that() {
    for is_applied in [true, false] {
        let site = Site::new();
        let fresh = format!("{}-fresh", site.namespace);
        let mut orders = vec![json!({"apply": config_map(&format!("{fresh}/a"), "")})];
        if is_applied {
            orders.insert(0, json!({"apply": object("Namespace", &fresh)}));
        }
        site.order(json!({"each": orders}));
        let allow = "allow: {apply: [{kind: Namespace}, {kind: ConfigMap, namespaces: ['*']}]}";
        site.dir.write("informlet.yaml", site.effector(allow));
        let run = site.dir.run("run -c informlet.yaml --once --dry-run");
        let run = run.exits(if is_applied { 0 } else { 1 });
        assert_eq!(run.stdout.contains("not found"), !is_applied, "{run}");
        run.prints(&[&format!("ConfigMap {fresh}/a")]);
    }
}

/// A scripted server with an order to apply `object`, and a folder with a pipeline that may.
fn told_to_apply(object: Value) -> (ScriptedServer, Workdir) {
    let allow = json!({"apply": [{"kind": object["kind"]}]});
    let pipeline = json!({"plugin": "./effector.wasm", "allow": allow});
    let order = config_map("order", &json!({"apply": object}).to_string());
    let order = order.with("metadata.labels.order", "yes");
    let (server, dir) = scripted([order.clone()]);
    dir.write("order.json", order.to_string());
    dir.write("effector.wasm", plugins::fixture("effector"));
    let config = json!({"pipelines": {"effector": pipeline}});
    dir.write("informlet.yaml", config.to_string());
    (server, dir)
}

#[test]
fn a_write_that_a_dry_run_could_not_check_fails_it_and_is_not_called_refused() {
    let (server, dir) = told_to_apply(config_map("new", "1"));
    for code in [429, 500, 503] {
        server.heal();
        let reply = Reply::Failure(code, "Busy", "not now");
        server.always(|it| it.path.ends_with("/configmaps/new"), reply);
        let run = dir
            .run("run -c informlet.yaml --once --dry-run")
            .exits(1)
            .complains(&["could not be checked: effector"])
            .prints(&[r#""unchecked":"#, "not now"]);
        assert!(!run.output().contains("refused"), "{run}");
    }
}

#[test]
fn a_write_of_a_digest_is_refused_also_where_it_is_only_printed() {
    let digest = format!("redacted:{}", "0".repeat(32));
    let (_server, dir) = told_to_apply(secret("copy", &digest));
    for flags in ["--once --dry-run", "--from order.json"] {
        dir.run(&format!("run -c informlet.yaml {flags}"))
            .exits(1)
            .complains(&["would be refused: effector"])
            .prints(&[r#""refused":"#, "would be a digest"]);
    }
    dir.run("plugin test ./effector.wasm --from order.json --update --histories 0")
        .exits(0);
    let simulated = dir.read("order.expected").unwrap();
    assert!(simulated.contains("would be a digest"), "{simulated}");
}
