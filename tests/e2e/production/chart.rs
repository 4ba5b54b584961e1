//! The Helm chart and the sidecar example, judged by the real API server.

use std::fs;

use informlet_tests::prelude::*;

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
  rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}]
env: [{name: A, value: b}]
podLabels: {team: shop}
podAnnotations: {note: kept}
nodeSelector: {zone: a}
volumes: [{name: token, secret: {secretName: token}}]
volumeMounts: [{name: token, mountPath: /token}]
";

#[track_caller]
fn render(tenancy: &Tenancy, args: &str) -> Finished {
    let helm = tenancy.dir.program("helm");
    helm.args(["template", "web", "--namespace", &tenancy.namespace])
        .args([repository("deploy/chart")])
        .args(args.split_whitespace())
        .finish()
}

/// Makes a Pod of the Deployment, where the restricted profile is enforced, and checks the host's
/// container. Gives that.
#[track_caller]
fn admit_pod(tenancy: &Tenancy, objects: &[Value]) -> Value {
    let spec = &of_kind(objects, "Deployment")["spec"]["template"]["spec"];
    let pod = object("Pod", &tenancy.key("trial")).with("spec", spec.clone());
    tenancy.install(&pod.to_string());
    let mut all = items(&spec["initContainers"])
        .iter()
        .chain(items(&spec["containers"]));
    let host = all.find(|one| one["name"] == "informlet").unwrap();
    assert_eq!(
        host["image"],
        concat!("informlet:", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(host["livenessProbe"]["httpGet"]["path"], "/healthz");
    assert!(host.to_string().contains("/readyz"));
    assert!(host["resources"]["limits"]["memory"].is_string());
    assert_eq!(host["securityContext"]["readOnlyRootFilesystem"], true);
    host.clone()
}

/// Runs the host with the container's arguments, configuration and ServiceAccount. Only paths and
/// addresses are changed, to the test's own.
fn run_as_deployed(dir: &Workdir, objects: &[Value], container: &Value) -> Host {
    let config = text(&of_kind(objects, "ConfigMap")["data"]["informlet.yaml"]);
    let config = config.replace("0.0.0.0:18000", "127.0.0.1:0");
    let out = dir.path("out");
    let config = config.replace("/out", out.to_str().unwrap());
    fs::create_dir(dir.path("plugins")).unwrap();
    let args = items(&container["args"]).iter().map(text);
    let args =
        args.filter(|arg| !arg.starts_with("--listen=") && !arg.starts_with("--log-format="));
    let args = Vec::from_iter(args.map(|arg| arg.replace("=/", "=")));
    let path = args.iter().find_map(|arg| arg.strip_prefix("--config="));
    dir.write(path.unwrap(), config);
    let host = dir.informlet("").args(args).start();
    host.wait_ready();
    host
}

#[test]
fn the_chart_runs_with_no_values() {
    let tenancy = Tenancy::new();
    let objects = tenancy.install(&render(&tenancy, "").exits(0).stdout);
    let container = admit_pod(&tenancy, &objects);
    let dir = tenancy.dir_of("web");
    run_as_deployed(&dir, &objects, &container).stop();
}

#[test]
fn the_chart_runs_a_configuration_with_the_rules_that_it_is_given() {
    let tenancy = Tenancy::new();
    tenancy.dir.write("values.yaml", VALUES);
    let objects = tenancy.install(&render(&tenancy, "-f values.yaml").exits(0).stdout);
    let container = admit_pod(&tenancy, &objects);
    let pod = &of_kind(&objects, "Deployment")["spec"]["template"];
    assert_eq!(pod["spec"]["volumes"][2]["image"]["reference"], "plugins:1");
    assert_eq!(pod["metadata"]["annotations"]["note"], "kept");
    let ports = items(&of_kind(&objects, "Service")["spec"]["ports"]);
    assert_eq!(
        summaries(ports, &["name", "port"]),
        ["http 8080", "xds 18000"]
    );

    let dir = tenancy.dir_of("web");
    let host = run_as_deployed(&dir, &objects, &container);
    host.wait_synced("dns");
    assert!(dir.read("out/dns/hosts").is_some());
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
fn the_sidecar_example_is_accepted_and_keeps_its_file() {
    let tenancy = Tenancy::new();
    let manifests = fs::read_to_string(repository("deploy/coredns-sidecar.yaml")).unwrap();
    let objects = tenancy.install(&manifests.replace("node-dns", &tenancy.namespace));
    let container = admit_pod(&tenancy, &objects);
    tenancy.cluster.apply(&node(&tenancy.namespace, "10.0.0.1"));
    let dir = tenancy.dir_of(&tenancy.namespace);
    run_as_deployed(&dir, &objects, &container).stop();
    let name = format!("{}.nodes.internal", tenancy.namespace);
    assert!(dir.read("out/hosts").unwrap().contains(&name));
}

#[test]
fn the_chart_refuses_the_usual_mistakes() {
    let tenancy = Tenancy::new();
    tenancy.dir.write("informlet.yaml", crate::common::DNS);
    for (args, named) in [
        ("-f informlet.yaml", "pipelines"),
        ("--set config=informlet.yaml", "--set-file"),
        ("--set replicaCount=3", "replicaCount"),
        ("--set-file config=informlet.yaml", "under /out"),
    ] {
        render(&tenancy, args).exits(1).complains(&[named]);
    }
}
