//! Real Helm releases of the chart. The test stands in for the kubelet and the Job controller.

use std::thread;

use informlet_tests::prelude::*;

use super::kubelet::command_of;
use super::tenancy::{Tenancy, text};
use crate::common::*;
use crate::posting::posting_to;
use crate::registries::{self, BUNDLE, Registry};
use crate::site::Site;

/// The patch of its status with which the Job controller would end a Job.
pub fn end_of_job(succeeded: bool) -> Value {
    let now = "2026-01-01T00:00:00Z";
    let (count, conditions) = match succeeded {
        true => ("succeeded", ["SuccessCriteriaMet", "Complete"]),
        false => ("failed", ["FailureTarget", "Failed"]),
    };
    let conditions = conditions.map(|it| json!({"type": it, "status": "True"}));
    let ended = succeeded.then_some(now);
    let status =
        json!({count: 1, "startTime": now, "completionTime": ended, "conditions": conditions});
    json!({"status": status})
}

fn end_job(tenancy: &Tenancy, succeeded: bool) {
    let patch = end_of_job(succeeded);
    let args = format!("patch job web-validate --subresource status --type merge -p {patch}");
    tenancy.kubectl(&args, "").exits(0);
}

/// Installs or upgrades the release `web`. Gives how Helm ended, and how the hook's container did.
fn release(tenancy: &Tenancy, args: &str) -> (Finished, Finished) {
    let helm = tenancy.dir.program("helm");
    let helm = helm
        .args(["upgrade", "--install", "web"])
        .args([repository("deploy/chart")]);
    let earlier = tenancy
        .kubectl("get job web-validate -o jsonpath={.metadata.uid}", "")
        .stdout;
    thread::scope(|scope| {
        let helm = scope.spawn(|| helm.args(args.split_whitespace()).finish());
        let job = wait_for("the hook", || {
            assert!(!helm.is_finished(), "Helm ran no hook");
            let job: Value = tenancy
                .kubectl("get job web-validate -o json", "")
                .stdout
                .parse()
                .ok()?;
            (job["metadata"]["uid"] != earlier).then_some(job)
        });
        let pod = &job["spec"]["template"]["spec"];
        let trial = object("Pod", &tenancy.key("trial")).with("spec", pod.clone());
        tenancy
            .kubectl("create --dry-run=server -f -", &trial.to_string())
            .exits(0);
        let hook = command_of(tenancy, pod, &Workdir::new()).finish();
        end_job(tenancy, hook.code == Some(0));
        (helm.join().unwrap(), hook)
    })
}

fn tenancy() -> Tenancy {
    let tenancy = Tenancy::new();
    // No controller here makes it.
    tenancy.apply(object("ServiceAccount", "default"));
    tenancy
}

#[test]
fn a_configuration_that_the_host_would_refuse_fails_the_release_and_changes_nothing() {
    let tenancy = tenancy();
    let good = "pipelines: {dns: {plugin: hosts, allow: {dir: /out/dns}}}\n";
    tenancy.dir.write("informlet.yaml", good);
    let args = "--set-file config=informlet.yaml";
    let (helm, _) = release(&tenancy, args);
    helm.exits(0).prints(&["informlet status", "no roles"]);

    // Only the host's Pod has a token.
    let token = "{fromFile: /var/run/secrets/absent/token}";
    let with_token = good.replace(
        "allow: {",
        &format!("runOn: all, allow: {{http: {{a: {{url: {token}}}}}, "),
    );
    tenancy.dir.write("with-token.yaml", with_token);
    release(&tenancy, "--set-file config=with-token.yaml")
        .0
        .exits(0);
    release(&tenancy, args).0.exits(0);

    for (bad, why) in [
        (good.replace("hosts", "hots"), "did you mean `hosts`"),
        (
            good.replace("hosts,", "hosts, config: {domain: {fromEnv: UNSET}},"),
            "UNSET",
        ),
    ] {
        tenancy.dir.write("informlet.yaml", bad);
        let (helm, hook) = release(&tenancy, args);
        hook.exits(2).complains(&[why]);
        helm.exits(1).complains(&["pre-upgrade"]);
        assert_eq!(
            tenancy.get("ConfigMap", "web").unwrap()["data"]["informlet.yaml"],
            good
        );
    }
}

#[test]
fn with_only_the_roles_for_its_watches_a_webhook_gets_each_change_once_from_pod_to_pod() {
    let (tenancy, catalog) = (tenancy(), Catalog::start());
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]});
    let config = posting_to(&catalog).replace("fields:", "labelSelector: sent, fields:");
    let values = json!({"config": config, "rbac": {"rules": [rule]}});
    tenancy.dir.write("values.yaml", values.to_string());
    let (helm, hook) = release(&tenancy, "-f values.yaml");
    hook.exits(0)
        .prints(&["runs on the leader; state in the cluster"]);
    let notes = helm.exits(0).prints(&["a namespace of its own"]).stdout;

    let deployment = tenancy.get("Deployment", "web").unwrap();
    let run_pod = |expected: &[&str]| {
        let root = tenancy.dir_of("web");
        let host = command_of(&tenancy, &deployment["spec"]["template"]["spec"], &root).start();
        host.wait_eq(|| Vec::from_iter(catalog.objects().into_keys()), expected);
        host.stop();
    };
    for name in ["a", "b"] {
        tenancy.apply(config_map(name, "1").with("metadata.labels.sent", "yes"));
    }
    run_pod(&["a", "b"]);
    tenancy.delete("ConfigMap", "a");
    run_pod(&["b"]);
    assert_eq!(catalog.posts().len(), 3);

    let helm = tenancy.dir.program("helm").args(["uninstall", "web"]);
    helm.finish().exits(0);
    let left = || tenancy.kubectl("get lease,secret -o name", "").exits(0);
    left().prints(&["lease.", "secret/"]);
    let mut commands = notes
        .lines()
        .filter_map(|it| it.trim().strip_prefix("kubectl "));
    let removal = commands.find(|it| it.contains("delete")).unwrap();
    tenancy.kubectl(removal, "").exits(0);
    assert_eq!(left().stdout, "");
}

#[test]
fn a_signed_plugin_with_its_state_in_the_cluster_runs_from_values_alone() {
    let (tenancy, registry) = (tenancy(), Registry::with_password());
    let watched = Site::new();
    let dir = &tenancy.dir;
    let login = registry.login(registries::PASSWORD);
    dir.write("home/.docker/config.json", &login);
    let reference = registry.name("acme/report:1");
    registries::make_key(dir, "cosign");
    registries::sign(dir, "cosign", BUNDLE, &registries::push(dir, 1, &reference));
    let config = json!({
        "registries": [{"prefix": registry.name("acme"), "key": "./cosign.pub"}],
        "pipelines": {"report": {
            "plugin": format!("oci://{reference}"),
            "watch": [{"kind": "Pod", "namespaces": [watched.namespace]}],
            "runOn": "leader",
        }},
    });
    dir.write("informlet.yaml", config.to_string());
    dir.write(
        "rbac.yaml",
        dir.run("rbac -c informlet.yaml -o values").exits(0).stdout,
    );
    let secret = object("Secret", &tenancy.key("login"))
        .with("type", "kubernetes.io/dockerconfigjson")
        .with("stringData", json!({".dockerconfigjson": login}));
    let values = json!({
        "config": config,
        "files": {"cosign.pub": dir.read("cosign.pub")},
        "plugins": {"pullSecret": "login"},
        "extraObjects": [secret],
    });
    dir.write("values.yaml", values.to_string());

    // The Secret comes with this very release, so the first hook has no login.
    for printed in ["no login", "report: ok"] {
        let (helm, hook) = release(&tenancy, "-f values.yaml -f rbac.yaml");
        hook.exits(0).prints(&[printed]);
        helm.exits(0);
    }

    let misspelt =
        "-f values.yaml -f rbac.yaml --set config.pipelines.report.plugin=oci://127.0.0.1:1/a:1";
    release(&tenancy, misspelt).0.exits(1);

    let deployment = tenancy.get("Deployment", "web").unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    let root = tenancy.dir_of(text(&pod["serviceAccountName"]));
    watched.apply(registries::any_pod("early"));
    let host = command_of(&tenancy, pod, &root).start();
    host.wait_record("report", json!({"pod": watched.key("early")}));
    host.stop();

    // The container starts again on the same volumes, while the registry is away.
    drop(registry);
    let host = command_of(&tenancy, pod, &root).start();
    host.wait_synced("report");
    watched.apply(registries::any_pod("later"));
    host.wait_record("report", json!({"pod": watched.key("later")}));
    assert_eq!(host.records("report").len(), 1);
    assert_eq!(failing(&host, "report"), NONE);
}
