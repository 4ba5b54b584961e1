//! The Helm chart and the sidecar example, judged by the real API server.

use std::fs;

use informlet_tests::prelude::*;

use super::kubelet::{command_of, host_container};
use super::tenancy::{Tenancy, items, of_kind, text};

const VALUES: &str = "\
replicas: 3
config:
  pipelines:
    dns: {plugin: hosts, allow: {dir: /out/dns}, runOn: leader}
  xds: {listen: '0.0.0.0:18000'}
plugins: {image: 'plugins:1'}
rbac:
  clusterRules: [{apiGroups: [''], resources: [nodes], verbs: [list, watch]}]
  # As release 1.1 printed it.
  rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}]
env: [{name: A, value: b}]
podLabels: {team: shop}
podAnnotations: {note: kept}
nodeSelector: {zone: a}
volumes: [{name: token, secret: {secretName: token, optional: true}}]
volumeMounts: [{name: token, mountPath: /token}]
";

#[track_caller]
pub fn render(tenancy: &Tenancy, args: &str) -> Finished {
    let helm = tenancy.dir.program("helm");
    helm.args([
        "template",
        "web",
        "--no-hooks",
        "--namespace",
        &tenancy.namespace,
    ])
    .args([repository("deploy/chart")])
    .args(args.split_whitespace())
    .finish()
}

/// Makes a Pod of the Deployment, where the restricted profile is enforced, and checks the host's
/// container.
#[track_caller]
fn admit_pod(tenancy: &Tenancy, objects: &[Value]) {
    let spec = &of_kind(objects, "Deployment")["spec"]["template"]["spec"];
    let pod = object("Pod", &tenancy.key("trial")).with("spec", spec.clone());
    tenancy.install(&pod.to_string());
    let host = host_container(spec);
    assert_eq!(
        host["image"],
        concat!("informlet:", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(host["livenessProbe"]["httpGet"]["path"], "/healthz");
    assert!(host.to_string().contains("/readyz"));
    assert!(host["resources"]["limits"]["memory"].is_string());
    assert_eq!(host["securityContext"]["readOnlyRootFilesystem"], true);
}

/// `dir` stands for the container's root.
pub fn run_as_deployed(tenancy: &Tenancy, dir: &Workdir, objects: &[Value]) -> Host {
    let pod = &of_kind(objects, "Deployment")["spec"]["template"]["spec"];
    let host = command_of(tenancy, pod, dir).start();
    host.wait_ready();
    host
}

#[test]
fn the_chart_runs_with_no_values() {
    let tenancy = Tenancy::new();
    let objects = tenancy.install(&render(&tenancy, "").exits(0).stdout);
    admit_pod(&tenancy, &objects);
    let dir = tenancy.dir_of("web");
    run_as_deployed(&tenancy, &dir, &objects).stop();
}

#[test]
fn the_chart_runs_a_configuration_with_the_rules_that_it_is_given() {
    let tenancy = Tenancy::new();
    tenancy.dir.write("values.yaml", VALUES);
    let objects = tenancy.install(&render(&tenancy, "-f values.yaml").exits(0).stdout);
    admit_pod(&tenancy, &objects);
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"];
    assert_eq!(pod["spec"]["volumes"][2]["image"]["reference"], "plugins:1");
    assert_eq!(pod["metadata"]["annotations"]["note"], "kept");
    let ports = items(&of_kind(&objects, "Service")["spec"]["ports"]);
    assert_eq!(
        summaries(ports, &["name", "port"]),
        ["http 8080", "xds 18000"]
    );

    let dir = tenancy.dir_of("web");
    let host = run_as_deployed(&tenancy, &dir, &objects);
    host.wait_synced("dns");
    assert!(dir.read("out/dns/hosts").is_some());
}

#[test]
fn the_chart_gives_leases_and_secrets_only_to_a_release_that_may_need_them() {
    let tenancy = Tenancy::new();
    let (both, leases) = ("own leases, own secrets", "own leases");
    let one = |keys: &str| format!("config: {{pipelines: {{a: {{{keys}}}}}}}");
    let claim = "\nout: {persistentVolumeClaim: {claimName: out}}";
    for (values, expected) in [
        (String::new(), ""),
        (
            one("plugin: hosts, allow: {dir: /out/a, events: false}"),
            "",
        ),
        (one("plugin: changes, delivery: latest"), ""),
        (one("plugin: changes, runOn: all"), ""),
        (one("plugin: changes, state: {dir: /out/state}") + claim, ""),
        (one("plugin: changes") + "\nrbac: {automatic: false}", ""),
        (one("plugin: changes, state: none"), leases),
        (
            one("plugin: replicate, allow: {apply: [{kind: Secret}]}"),
            leases,
        ),
        (one("plugin: metrics"), ""),
        (
            one("plugin: expire, allow: {delete: [{kind: Job}]}"),
            leases,
        ),
        (
            one("plugin: generate, allow: {apply: [{kind: Job}]}"),
            leases,
        ),
        (
            one("plugin: changes, delivery: latest, config: {at: now}"),
            both,
        ),
        (
            one("plugin: changes, delivery: latest, allow: {nats: {a: {subjects: [a]}}}"),
            both,
        ),
        (one("plugin: changes"), both),
        (one("plugin: changes") + "\nrbac: {automatic: null}", both),
        (
            one("plugin: rollout, allow: {patch: [{kind: Deployment}]}"),
            both,
        ),
        (one("plugin: hosts, runOn: leader"), both),
        (one("plugin: hosts, state: cluster"), both),
        (one("plugin: ./any.wasm"), both),
        ("plugins: {configMap: dropped}".to_owned(), both),
        (
            "config: {pipelines: {a: {plugin: changes}}, lease: {namespace: locks}}".to_owned(),
            "locks leases, locks secrets",
        ),
    ] {
        tenancy.dir.write("values.yaml", &values);
        let manifests = render(&tenancy, "-f values.yaml").exits(0).stdout;
        let mut granted = Vec::new();
        for role in parsed(&tenancy, &manifests) {
            let place = text(&role["metadata"]["namespace"]).replace(&tenancy.namespace, "own");
            let rules = items(&role["rules"]).iter();
            granted.extend(rules.map(|it| format!("{place} {}", text(&it["resources"][0]))));
        }
        assert_eq!(granted.join(", "), expected, "{values}");
    }
}

#[test]
fn a_states_folder_must_be_on_a_volume_that_outlives_the_pod() {
    let tenancy = Tenancy::new();
    let volumes = "\
volumes: [{name: kept, persistentVolumeClaim: {claimName: kept}}, {name: lost, emptyDir: {}}]
volumeMounts: [{name: kept, mountPath: /data/}, {name: lost, mountPath: /data/tmp}]
";
    tenancy.dir.write("values.yaml", volumes);
    let render_with = |key: &str, folder: &str| {
        render(
            &tenancy,
            &format!("-f values.yaml --set config.{key}.a.state.dir={folder}"),
        )
    };
    for folder in [
        "/out/state",
        "/state",
        "state",
        "/data/tmp/a",
        "/database",
        "/data/../out",
    ] {
        let refused = render_with("pipelines", folder).exits(1);
        refused.complains(&[folder, "`state: cluster`", "persistentVolumeClaim"]);
    }
    render_with("dropIns", "/out/state").exits(1);
    let two = "/data --set replicas=2,config.pipelines.a.plugin=pods";
    render_with("pipelines", two)
        .exits(1)
        .complains(&["`runOn: leader`"]);
    render_with(
        "pipelines",
        &format!("{two},config.pipelines.a.runOn=leader"),
    )
    .exits(0);
    for folder in ["/data", "/data/state"] {
        // The new Pod needs the old one's lock.
        render_with("pipelines", folder)
            .exits(0)
            .prints(&["maxSurge: 0"]);
    }
}

#[test]
fn the_chart_takes_a_file_as_it_is_and_one_source_of_plugins() {
    let tenancy = Tenancy::new();
    let config = "# As typed.\npipelines:\n  feed: {plugin: changes, backlog: 1000000}\n";
    tenancy.dir.write("informlet.yaml", config);
    let args = "--set-file config=informlet.yaml --set plugins.configMap=dropped";
    let objects = tenancy.install(&render(&tenancy, args).exits(0).stdout);
    admit_pod(&tenancy, &objects);
    assert_eq!(
        of_kind(&objects, "ConfigMap")["data"]["informlet.yaml"],
        config
    );
    render(&tenancy, &format!("{args} --set plugins.image=other"))
        .exits(1)
        .complains(&["not both"]);
}

#[test]
fn dropped_plugins_and_the_status_are_confined_unless_the_values_open_them() {
    let tenancy = Tenancy::new();
    let dropped =
        |namespaces: &str| format!("{{plugin: changes, watch: [{{kind: Pod{namespaces}}}]}}");
    let files = json!({"near.yaml": dropped(", namespaces: [.]"), "far.yaml": dropped("")});
    tenancy.apply(object("ConfigMap", "dropped").with("data", files));
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]});
    let values = json!({"plugins": {"configMap": "dropped"}, "rbac": {"clusterRules": [rule]}});
    tenancy.dir.write("values.yaml", values.to_string());
    let deploy = |args: &str| {
        let manifests = render(&tenancy, &format!("-f values.yaml {args}"));
        let objects = tenancy.install(&manifests.exits(0).stdout);
        let dir = tenancy.dir_of("web");
        let host = run_as_deployed(&tenancy, &dir, &objects);
        host.wait_synced("near");
        (host, dir)
    };
    // The host takes a request with `Origin` for a stranger's, as it does one from another Pod.
    let strangers_get = |host: &Host, path: &str| {
        let url = format!("http://{}{path}", host.addr());
        let curl = ["--silent", "--include", "--header", "Origin: other", &url];
        tenancy.dir.program("curl").args(curl).finish()
    };

    let (host, _dir) = deploy("");
    host.wait_log(&["far", "refused", "dropIns"]);
    strangers_get(&host, "/status").prints(&["403 Forbidden"]);
    for path in ["/healthz", "/readyz", "/metrics"] {
        strangers_get(&host, path).prints(&["200 OK"]);
    }
    host.stop();
    let (host, _dir) = deploy("--set extraArgs={--public-status,-A}");
    host.wait_synced("far");
    strangers_get(&host, "/status").prints(&["200 OK", "near"]);
    host.stop();
    let grant = "config.dropIns.far.allow.watch[0]";
    let (host, _dir) = deploy(&format!("--set {grant}.kind=Pod,{grant}.namespaces={{*}}"));
    host.wait_synced("far");
}

#[test]
fn the_sidecar_example_is_accepted_and_keeps_its_file() {
    let tenancy = Tenancy::new();
    let manifests = fs::read_to_string(repository("deploy/coredns-sidecar.yaml")).unwrap();
    let objects = tenancy.install(&manifests.replace("node-dns", &tenancy.namespace));
    admit_pod(&tenancy, &objects);
    tenancy.cluster.apply(&node(&tenancy.namespace, "10.0.0.1"));
    let dir = tenancy.dir_of(&tenancy.namespace);
    run_as_deployed(&tenancy, &dir, &objects).stop();
    let name = format!("{}.nodes.internal", tenancy.namespace);
    assert!(dir.read("out/hosts").unwrap().contains(&name));
}

#[test]
fn the_chart_refuses_the_usual_errors() {
    let tenancy = Tenancy::new();
    tenancy.dir.write("informlet.yaml", crate::common::DNS);
    for (args, named) in [
        ("-f informlet.yaml", "pipelines"),
        ("--set config=informlet.yaml", "--set-file"),
        ("--set replicaCount=3", "replicaCount"),
        ("--set-file config=informlet.yaml", "under /out"),
        ("--set extraArgs={--drain=1m}", "drainSeconds"),
        ("--set terminationGracePeriodSeconds=29", "at least 30"),
        ("--set image.digest=abc", "digest"),
        ("--set extraArgs={--log-level=debug}", "sets itself"),
        (
            "--set config.registries[0].key=./a.pub,files.b=c",
            "files has no a.pub",
        ),
        (
            "--set config.pipelines.a.config.template.fromFile=a.j2",
            "files has no a.j2",
        ),
    ] {
        render(&tenancy, args).exits(1).complains(&[named]);
    }
}

#[test]
fn a_misspelt_value_is_refused_at_any_depth() {
    let tenancy = Tenancy::new();
    for path in [
        "image.tga",
        "plugins.cache.persistentVolumeClaim.claimname",
        "serviceAccount.craete",
        "rbac.namespaceRules.shop[0].verb",
        "resources.limit",
        "resources.limits.memroy",
        "strategy.type",
        "securityContext.capabilities.drops",
        "strategy.rollingUpdate.maxsurge",
        "serviceMonitor.relabelings[0].source_labels",
        "env[0].valueFrom.secretKeyRef.keys",
        "extraContainers[0].readinessProbe.httpGet.paht",
        "affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologykey",
        "config.pipelines.feed.allow.http.hook.url.fromenv",
    ] {
        let misspelt = path.rsplit('.').next().unwrap();
        render(&tenancy, &format!("--set {path}=x"))
            .exits(1)
            .complains(&["schema", misspelt]);
    }
}

const USUAL_VALUES: &str = "\
fullnameOverride: feeds
image: {repository: example.com/acme/informlet, digest: 'sha256:DIGEST'}
drainSeconds: 60
extraArgs: [--request-timeout=45s]
extraContainers:
  - name: reader
    image: reader:1
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
extraObjects:
  - {apiVersion: v1, kind: Secret, metadata: {name: '{{ .Release.Name }}-extra'}}
podSecurityContext: {runAsUser: null, runAsGroup: 7}
securityContext: {procMount: Default}
strategy: {type: Recreate}
priorityClassName: system-cluster-critical
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
podDisruptionBudget: {enabled: true, minAvailable: 0}
";

#[test]
fn values_as_people_write_them_mean_what_they_should() {
    let tenancy = Tenancy::new();
    let values = "podSecurityContext: null\nenv: {}\ntolerations: {}\nimagePullSecrets: {}\n";
    tenancy.dir.write("values.yaml", values);
    let objects = parsed(
        &tenancy,
        &render(&tenancy, "-f values.yaml --set image.tag=20260101")
            .exits(0)
            .stdout,
    );
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(host_container(pod)["image"], "informlet:20260101");
    assert_eq!(pod["securityContext"], json!({}));
}

#[test]
fn the_chart_takes_what_charts_usually_do() {
    let tenancy = Tenancy::new();
    let digest = "a".repeat(64);
    tenancy
        .dir
        .write("values.yaml", USUAL_VALUES.replace("DIGEST", &digest));
    let objects = tenancy.install(&render(&tenancy, "-f values.yaml").exits(0).stdout);
    let deployment = of_kind(&objects, "Deployment");
    let (selector, pod) = (
        &deployment["spec"]["selector"],
        &deployment["spec"]["template"]["spec"],
    );
    for (pointer, expected) in [
        (
            "/containers/0/image",
            json!(format!("example.com/acme/informlet@sha256:{digest}")),
        ),
        ("/containers/0/args/7", json!("--drain=60s")),
        ("/containers/0/args/8", json!("--request-timeout=45s")),
        ("/containers/0/securityContext/procMount", json!("Default")),
        (
            "/containers/0/securityContext/readOnlyRootFilesystem",
            json!(true),
        ),
        ("/containers/1/name", json!("reader")),
        ("/terminationGracePeriodSeconds", json!(70)),
        ("/securityContext/runAsUser", Value::Null),
        ("/securityContext/runAsGroup", json!(7)),
        ("/priorityClassName", json!("system-cluster-critical")),
        (
            "/topologySpreadConstraints/0/labelSelector",
            selector.clone(),
        ),
    ] {
        assert_eq!(
            pod.pointer(pointer).unwrap_or(&Value::Null),
            &expected,
            "{pointer}"
        );
    }
    assert_eq!(deployment["spec"]["strategy"]["type"], "Recreate");
    assert_eq!(of_kind(&objects, "Secret")["metadata"]["name"], "web-extra");
    let budget = &of_kind(&objects, "PodDisruptionBudget")["spec"];
    assert_eq!(*budget, json!({"minAvailable": 0, "selector": selector}));
    run_as_deployed(&tenancy, &tenancy.dir_of("feeds"), &objects).stop();
}

/// The objects of `manifests`, for kinds that the API server need not have.
pub fn parsed(tenancy: &Tenancy, manifests: &str) -> Vec<Value> {
    let printed = tenancy.kubectl("patch --local --type merge -p {} -o json -f -", manifests);
    let objects = serde_json::Deserializer::from_str(&printed.stdout).into_iter();
    objects.map(Result::unwrap).collect()
}

#[test]
fn the_monitor_finds_the_service_and_the_alerts_are_for_this_release_alone() {
    let tenancy = Tenancy::new();
    let args = "--set serviceMonitor.enabled=true,serviceMonitor.interval=15s,serviceMonitor.labels.release=kps \
                --set prometheusRule.enabled=true";
    let objects = parsed(&tenancy, &render(&tenancy, args).exits(0).stdout);
    let (monitor, service) = (
        of_kind(&objects, "ServiceMonitor"),
        of_kind(&objects, "Service"),
    );
    assert_eq!(monitor["metadata"]["labels"]["release"], "kps");
    let endpoint = json!({"port": service["spec"]["ports"][0]["name"], "path": "/metrics", "honorLabels": true, "interval": "15s"});
    assert_eq!(monitor["spec"]["endpoints"], json!([endpoint]));
    for (label, value) in monitor["spec"]["selector"]["matchLabels"]
        .as_object()
        .unwrap()
    {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }

    let alerts = &of_kind(&objects, "PrometheusRule")["spec"];
    tenancy.dir.write("rules.yaml", alerts.to_string());
    let promtool = tenancy
        .dir
        .program("promtool")
        .args(["check", "rules", "rules.yaml"]);
    promtool.finish().exits(0);
    let own = format!(r#"{{namespace="{}",job="web""#, tenancy.namespace);
    for rule in items(&alerts["groups"][0]["rules"]) {
        let query = text(&rule["expr"]);
        assert_eq!(
            query.matches(&own).count(),
            query.matches("informlet_").count(),
            "{query}"
        );
    }
}

#[test]
fn as_a_subchart_it_follows_its_parents_values_and_can_be_turned_off() {
    let tenancy = Tenancy::new();
    let dir = &tenancy.dir;
    dir.copy(&repository("deploy/chart"), "shop/charts/informlet");
    let chart = "apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: informlet, version: '*'}]\n";
    dir.write("shop/Chart.yaml", chart);
    let values = "global: {imageRegistry: mirror.example.com, imagePullSecrets: [mirror], theirs: 1}\n\
                  informlet: {nameOverride: dns, image: {repository: example.com/acme/informlet, tag: '2'}}\n";
    dir.write("shop/values.yaml", values);
    let render = |args: &str| {
        let helm = dir.program("helm").args(["template", "web", "shop"]);
        helm.args(args.split_whitespace()).finish().exits(0).stdout
    };

    let objects = parsed(&tenancy, &render(""));
    for kind in ["Deployment", "Job"] {
        let pod = &of_kind(&objects, kind)["spec"]["template"]["spec"];
        assert_eq!(
            host_container(pod)["image"],
            "mirror.example.com/acme/informlet:2"
        );
        assert_eq!(pod["imagePullSecrets"], json!([{"name": "mirror"}]));
    }
    for object in &objects {
        assert!(
            text(&object["metadata"]["name"]).starts_with("web-dns"),
            "{object}"
        );
    }
    let all_on = "informlet.podDisruptionBudget.enabled=true,informlet.serviceMonitor.enabled=true";
    assert_eq!(
        render(&format!("--set informlet.enabled=false,{all_on}")).trim(),
        ""
    );
}

#[test]
fn a_value_whose_spelling_helm_has_lost_is_refused_until_it_is_quoted() {
    let tenancy = Tenancy::new();
    let in_pipeline = |keys: &str| format!("config: {{pipelines: {{a: {{{keys}}}}}}}");
    let render_with = |values: &str| {
        tenancy.dir.write("values.yaml", values);
        render(&tenancy, "-f values.yaml")
    };
    let (tag, vars) = ("image: {tag: X}", in_pipeline("config: {vars: {v: X}}"));
    for (values, typed, path) in [
        (tag, "1.10", "image.tag"),
        (tag, "2.0", "image.tag"),
        (tag, "0123456", "image.tag"),
        (tag, "1234e5", "image.tag"),
        ("plugins: {configMap: X}", "1.10", "plugins.configMap"),
        ("podLabels: {version: X}", "1.10", "podLabels.version"),
        ("env: [{name: A, value: X}]", "yes", "env[0].value"),
        (&vars, "1.10", "config.pipelines.a.config.vars.v"),
        (&vars, "01234", "vars.v"),
        (&vars, "NO", "vars.v"),
        (&in_pipeline("config: {vars: {X: a}}"), "NO", "vars"),
        (&in_pipeline("config: {since: X}"), "1.10", "config.since"),
        (&in_pipeline("config: {id: X}"), "9007199254740993", "id"),
        (
            &in_pipeline("allow: {nats: {a: {token: X}}}"),
            "0123",
            "token",
        ),
        (&in_pipeline("reload: {command: [a, X]}"), "010", "[1]"),
    ] {
        render_with(&values.replace('X', typed))
            .exits(1)
            .complains(&[path, "quote it"]);
        render_with(&values.replace('X', &format!("'{typed}'")))
            .exits(0)
            .prints(&[typed]);
    }

    let as_map = vars.replace('X', "1.10");
    render_with(&as_map).complains(&["give config as text, with `config: |`"]);
    render_with(&as_map.replace("config: {p", "config: |\n  {p"))
        .exits(0)
        .prints(&["v: 1.10"]);
    let settings = "backlog: 1000000, config: {skipInitial: true}, reload: {perSecond: 0.5}";
    render_with(&in_pipeline(settings)).exits(0).prints(&[
        "backlog: 1000000",
        "skipInitial: true",
        "perSecond: 0.5",
    ]);
}

#[test]
fn the_hook_has_a_deadline() {
    let tenancy = Tenancy::new();
    for (args, seconds) in [("", 240), ("--set validate.activeDeadlineSeconds=900", 900)] {
        let helm = tenancy.dir.program("helm").args(["template", "web"]);
        let helm = helm.args([repository("deploy/chart")]);
        let manifests = helm.args(args.split_whitespace()).finish().exits(0).stdout;
        let objects = parsed(&tenancy, &manifests);
        let job = of_kind(&objects, "Job");
        assert_eq!(job["spec"]["activeDeadlineSeconds"], seconds);
    }
}

/// `helm upgrade --reuse-values` puts the last chart's defaults in place of this one's. Those of 1.0
/// would leave the Pod with no security context.
#[test]
fn the_defaults_of_release_1_0_are_refused_with_the_flag_that_renews_them() {
    let dir = Workdir::new();
    dir.copy(&repository("deploy/chart"), "chart");
    let values = "image: {repository: informlet}\nreplicas: 1\nplugins: {}\nserviceAccount: {create: true}\nrbac: {}\n";
    dir.write("chart/values.yaml", values);
    let helm = dir.program("helm").args(["template", "web", "chart"]);
    helm.finish()
        .exits(1)
        .complains(&["--reset-then-reuse-values"]);
}
