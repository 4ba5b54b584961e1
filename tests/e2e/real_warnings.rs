//! Warnings and refusals that only the real server can confirm.

use informlet_tests::prelude::*;

use crate::common::*;
use crate::site::Site;

#[test]
fn a_misspelt_field_is_told_from_an_absent_one_by_the_servers_schema() {
    let site = Site::new();
    let host = site.start(
        "pipelines:
  feed:
    plugin: changes
    watch:
      - kind: Deployment
        namespaces: [.]
        fields:
          - spec.replcas
          - spec.template.spec.containers.imagee
          - spec.paused.really
          - spec.template.spec.containers.resources.limits.cpu
          - metadata.deletionTimestamp
          - metadata.annotations.any
      - {kind: Pod, namespaces: [.], fields: []}
    filters:
      - {plugin: filter, config: {includes: ['true'], fields: [spec.nodeName, spec.nodename]}}
",
    );
    wait_warning(
        &host,
        "feed",
        &[
            "spec.replcas",
            "schema of Deployment",
            "did you mean replicas",
        ],
    );
    wait_warning(&host, "feed", &["containers.imagee", "did you mean image"]);
    wait_warning(&host, "feed", &["spec.paused.really"]);
    wait_warning(&host, "feed", &["spec.nodename", "Deployment or Pod"]);
    assert_eq!(
        host.pipeline("feed")["warnings"].as_array().unwrap().len(),
        4
    );
}

#[test]
fn a_namespace_that_does_not_exist_is_warned_of_until_it_does() {
    let site = Site::new();
    let absent = format!("{}-later", site.namespace);
    let host = site.start(&FEED.replace(
        "ConfigMap",
        &format!("ConfigMap, namespaces: [., {absent}]"),
    ));
    wait_warning(
        &host,
        "feed",
        &[&format!("the namespace {absent} does not exist")],
    );
    site.cluster.apply(&object("Namespace", &absent));
    host.wait_eq(|| host.pipeline("feed")["warnings"].take(), json!([]));
}

/// Every field that some built-in kind is, or has been documented to be, selected by.
const FIELDS: &str = "metadata.name metadata.namespace metadata.uid spec.nodeName spec.restartPolicy \
    spec.schedulerName spec.serviceAccountName spec.hostNetwork spec.host status.phase status.podIP status.podIPs \
    status.nominatedNodeName spec.unschedulable type spec.clusterIP spec.type involvedObject.kind \
    involvedObject.namespace involvedObject.name involvedObject.uid involvedObject.apiVersion \
    involvedObject.resourceVersion involvedObject.fieldPath reason reportingComponent source regarding.kind \
    regarding.namespace regarding.name regarding.uid regarding.apiVersion regarding.resourceVersion \
    regarding.fieldPath reportingController status.replicas status.successful spec.signerName spec.driver \
    spec.pool.name spec.volumeName name";

/// The apiVersion, kind and URL of each kind that the server lets be watched.
fn watchable_kinds(cluster: &Cluster) -> Vec<[String; 3]> {
    let get = |path: &str| cluster.client().get(path).unwrap().json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut roots = vec!["/api/v1".to_owned()];
    for group in get("/apis")["groups"].as_array().unwrap() {
        roots.push(format!(
            "/apis/{}",
            text(&group["preferredVersion"]["groupVersion"])
        ));
    }
    let mut kinds = Vec::new();
    for root in roots {
        let list = get(&root);
        for resource in list["resources"].as_array().unwrap() {
            if resource["verbs"]
                .as_array()
                .unwrap()
                .contains(&json!("watch"))
            {
                let url = format!("{root}/{}", text(&resource["name"]));
                kinds.push([text(&list["groupVersion"]), text(&resource["kind"]), url]);
            }
        }
    }
    kinds
}

#[test]
fn validate_refuses_just_the_field_selectors_that_the_server_does() {
    let cluster = Cluster::start();
    let dir = Workdir::new();
    let kinds = watchable_kinds(&cluster);
    assert!(kinds.len() > 50);
    let mut disagreements = Vec::new();
    for [api_version, kind, url] in kinds {
        let is_taken = |field: &&str| {
            let answer = cluster
                .client()
                .get(&format!("{url}?limit=1&fieldSelector={field}%3Dx"));
            answer.unwrap().status == 200
        };
        let (taken, refused): (Vec<_>, Vec<_>) = FIELDS.split_whitespace().partition(is_taken);
        let validate = |fields: &[&str]| {
            let selector = fields.join("=x,") + "=x";
            let watch =
                json!([{"apiVersion": api_version, "kind": kind, "fieldSelector": selector}]);
            let pipeline =
                json!({"plugin": "changes", "watch": watch, "allow": {"secrets": "redacted"}});
            dir.write(
                "informlet.yaml",
                json!({"pipelines": {"a": pipeline}}).to_string(),
            );
            dir.run("validate -c informlet.yaml")
        };
        let verdict = validate(&taken);
        if verdict.code != Some(0) {
            disagreements.push(verdict.stderr);
        }
        let mut left = refused;
        if !left.is_empty() {
            let errors = validate(&left).stderr;
            left.retain(|field| !errors.contains(&format!("selected by {field},")));
        }
        disagreements.extend(left.iter().map(|field| format!("{kind} by {field} passes")));
    }
    assert_eq!(disagreements, NONE);
}

#[test]
fn a_core_kind_that_cannot_be_watched_is_not_called_unknown() {
    let site = Site::new();
    for kind in ["ComponentStatus", "bindings", "tokenreviews"] {
        site.dir
            .run(&format!("run changes --kind {kind} --once"))
            .exits(2)
            .complains(&["does not let it be watched"]);
    }
}
