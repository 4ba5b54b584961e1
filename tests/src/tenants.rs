//! Hosts that run Pipeline objects, and the teams that create them.
//!
//! An [`Install`] stands for a release of the chart. Its hosts run as a ServiceAccount that has only what
//! `informlet rbac` prints, which a test keeps equal to the chart's roles. It admits only its own
//! [`Team`]s, so that many installs can share a control plane.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::client::Response;
use crate::cluster::Cluster;
use crate::host::Host;
use crate::kinds::PIPELINE;
use crate::objects::{With, object};
use crate::shared::Shared;
use crate::text::mentions;
use crate::wait::{patience, poll, wait_until};
use crate::workdir::{Finished, Invocation, Workdir};

const HOST_ACCOUNT: &str = "informlet";
const TENANT_ACCOUNT: &str = "informlet-tenant";
/// The label that admits a namespace. Its value is the namespace of the install.
const LABEL: &str = "tenant-of";

pub struct Install {
    /// The hosts' folder. Whatever runs here has only their rights.
    pub dir: Workdir,
    /// An administrator's folder, in the hosts' namespace.
    pub admin: Workdir,
    /// The hosts' namespace, which has the Leases and states.
    pub namespace: String,
    pub cluster: Arc<Cluster>,
    token: String,
}

impl Default for Install {
    fn default() -> Self {
        Self::new()
    }
}

impl Install {
    /// On the control plane that most tests share.
    pub fn new() -> Self {
        Self::on(Cluster::shared())
    }

    /// On a shared control plane where a deleted namespace really goes, and so does an object whose owner has.
    pub fn with_controllers() -> Self {
        static CLUSTER: Shared<Cluster> = Shared::new(|| {
            let mut cluster = Cluster::start();
            // The controllers look for new kinds only twice a minute.
            install_definition(&cluster);
            cluster.start_controllers(&[
                "namespace-controller",
                "garbage-collector-controller",
                "clusterrole-aggregation-controller",
            ]);
            cluster
        });
        Self::on(CLUSTER.get())
    }

    pub fn on(cluster: Arc<Cluster>) -> Self {
        install_definition(&cluster);
        let namespace = format!("install-{:08x}", fastrand::u32(..));
        cluster.apply(&object("Namespace", &namespace));
        let account = format!("{namespace}/{HOST_ACCOUNT}");
        cluster.apply(&object("ServiceAccount", &account));
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{HOST_ACCOUNT}/token");
        let answer = post(&cluster, &path, &json!({"spec": {}}));
        let token = answer["status"]["token"].as_str().unwrap();
        Self {
            dir: folder(cluster.kubeconfig_for(cluster.addr(), token), &namespace),
            admin: folder(cluster.kubeconfig(), &namespace),
            token: token.to_owned(),
            namespace,
            cluster,
        }
    }

    /// The hosts' kubeconfig, with another address for the server.
    pub fn kubeconfig_through(&self, addr: SocketAddr) -> Value {
        let kubeconfig = self.cluster.kubeconfig_for(addr, &self.token);
        kubeconfig.with("contexts.0.context.namespace", &*self.namespace)
    }

    /// The `namespaceSelector` that admits this install's teams.
    pub fn selector(&self) -> String {
        format!("{LABEL}={}", self.namespace)
    }

    /// Writes `informlet.yaml`, also under running hosts, and gives them the roles for it.
    ///
    /// `tenants` has more keys for `tenants` in YAML's flow style, like `limits: {memory: 16Mi}`. `rest` has
    /// more lines for the file. Either may be empty.
    #[track_caller]
    pub fn configure(&self, tenants: &str, rest: &str) {
        let selector = self.selector();
        let config = format!("tenants: {{namespaceSelector: {selector}, {tenants}}}\n{rest}\n");
        self.dir.write("next.yaml", &config);
        let account = format!("{}/{HOST_ACCOUNT}", self.namespace);
        let rbac = format!("rbac -c next.yaml --service-account {account}");
        let roles = self.dir.run(&rbac).exits(0).stdout;
        let apply = "apply --server-side --validate=false -f -";
        kubectl(&self.admin, apply, &roles).exits(0);
        for (namespace, resource) in [
            ("*", "pipelines.informlet.dev"),
            (&self.namespace, "leases.coordination.k8s.io"),
        ] {
            let right = Right::new(namespace, "list", resource);
            right.wait_until_held(&self.cluster, &account, true);
        }
        self.dir.write("informlet.yaml", config);
    }

    /// The command of a host. Its Leases last 6 s, and not 15.
    pub fn command(&self) -> Invocation {
        self.dir
            .informlet("run -c informlet.yaml --lease-seconds 6")
    }

    /// Starts one more host on the file as it is.
    #[track_caller]
    pub fn replica(&self) -> Host {
        self.command().start()
    }

    /// [Configures](Self::configure) and starts a host, and waits until it is ready.
    #[track_caller]
    pub fn start(&self, tenants: &str, rest: &str) -> Host {
        self.configure(tenants, rest);
        let host = self.replica();
        host.wait_ready();
        host
    }

    /// A new namespace that this install admits. Its `informlet-tenant` has no rights yet.
    pub fn team(&self) -> Team {
        self.team_named(&format!("team-{:08x}", fastrand::u32(..)))
    }

    /// A new team that may list and watch its ConfigMaps.
    pub fn reading_team(&self) -> Team {
        let team = self.team();
        team.allow("list watch", "configmaps");
        team
    }

    pub fn team_named(&self, namespace: &str) -> Team {
        let labels = json!({LABEL: self.namespace});
        let labelled = object("Namespace", namespace).with("metadata.labels", labels);
        self.cluster.apply(&labelled);
        let team = Team {
            dir: folder(self.cluster.kubeconfig(), namespace),
            namespace: namespace.to_owned(),
            cluster: self.cluster.clone(),
            install: self.namespace.clone(),
        };
        team.create(object("ServiceAccount", TENANT_ACCOUNT));
        team
    }
}

/// A team's namespace. What a test does here, it does as an administrator.
pub struct Team {
    /// A folder whose current namespace is the team's.
    pub dir: Workdir,
    pub namespace: String,
    pub cluster: Arc<Cluster>,
    install: String,
}

impl Team {
    /// `NAMESPACE/NAME`. For a Pipeline, that is its name in the host.
    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// Gives the namespace the label that admits it, or takes that away.
    pub fn set_admitted(&self, is_admitted: bool) {
        let patch = json!({"metadata": {"labels": {LABEL: is_admitted.then_some(&self.install)}}});
        self.cluster.patch("Namespace", &self.namespace, &patch);
    }

    /// Lets `informlet-tenant` do each of `verbs` to each of `resources` in this namespace, and waits until
    /// that counts. An example is `allow("list watch", "pods deployments.apps foos.example.com/status")`.
    #[track_caller]
    pub fn allow(&self, verbs: &str, resources: &str) {
        self.allow_in(&self.namespace, verbs, resources);
    }

    /// Takes away any of what [`Self::allow`] gave, and waits until that counts.
    #[track_caller]
    pub fn disallow(&self, verbs: &str, resources: &str) {
        self.disallow_in(&self.namespace, verbs, resources);
    }

    /// As [`Self::allow`], in another namespace, or with `*` in the whole cluster.
    #[track_caller]
    pub fn allow_in(&self, namespace: &str, verbs: &str, resources: &str) {
        let subject =
            json!({"kind": "ServiceAccount", "namespace": self.namespace, "name": TENANT_ACCOUNT});
        for right in Right::each(namespace, verbs, resources) {
            let (kind, key) = right.role(&self.namespace);
            let role = object(kind, &key).with("rules", json!([right.rule()]));
            let binding = object(&format!("{kind}Binding"), &key)
                .with("subjects", json!([subject]))
                .with("roleRef.apiGroup", "rbac.authorization.k8s.io")
                .with("roleRef.kind", kind)
                .with("roleRef.name", role["metadata"]["name"].clone());
            self.cluster.apply(&role);
            self.cluster.apply(&binding);
            right.wait_until_held(&self.cluster, &self.key(TENANT_ACCOUNT), true);
        }
    }

    #[track_caller]
    pub fn disallow_in(&self, namespace: &str, verbs: &str, resources: &str) {
        for right in Right::each(namespace, verbs, resources) {
            let (kind, key) = right.role(&self.namespace);
            self.cluster.delete(&format!("{kind}Binding"), &key);
            right.wait_until_held(&self.cluster, &self.key(TENANT_ACCOUNT), false);
        }
    }

    /// Applies any object in this namespace.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        let local = object.with("metadata.namespace", &*self.namespace);
        self.cluster.apply(&local)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.cluster.get(kind, &self.key(name))
    }

    /// Creates a Pipeline, or replaces its spec, and gives the object. `spec` is YAML or JSON.
    #[track_caller]
    pub fn apply(&self, name: &str, spec: impl Display) -> Value {
        self.try_apply(name, spec).json()
    }

    /// As [`Self::apply`], for what the server may refuse. As kubectl does, it asks for strict validation.
    pub fn try_apply(&self, name: &str, spec: impl Display) -> Response {
        let body = format!(
            "apiVersion: {}\nkind: Pipeline\nmetadata: {{name: '{name}'}}\nspec:\n  {}\n",
            PIPELINE.api_version,
            spec.to_string().replace('\n', "\n  ")
        );
        let query = "fieldManager=tests&force=true&fieldValidation=Strict";
        let path = format!("{}?{query}", PIPELINE.path(&self.key(name)));
        let client = self.cluster.client();
        let answer = client.send("PATCH", &path, "application/apply-patch+yaml", &body);
        answer.unwrap()
    }

    /// Merges `changes` into a Pipeline's spec, and gives the object.
    #[track_caller]
    pub fn edit(&self, name: &str, changes: Value) -> Value {
        let patch = json!({"spec": changes});
        self.cluster.patch("Pipeline", &self.key(name), &patch)
    }

    /// Deletes a Pipeline. One that has a finalizer stays for a while.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        self.cluster.delete("Pipeline", &self.key(name));
    }

    #[track_caller]
    pub fn wait_gone(&self, name: &str) {
        wait_until(&format!("the Pipeline {name} to go"), || {
            self.pipeline(name).is_none()
        });
    }

    #[track_caller]
    pub fn pipeline(&self, name: &str) -> Option<Value> {
        self.get("Pipeline", name)
    }

    /// A Pipeline's status, or null.
    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.pipeline(name).unwrap_or_default()["status"].take()
    }

    /// Waits until a Pipeline is Ready at its present generation, and gives its status.
    #[track_caller]
    pub fn wait_ready(&self, name: &str) -> Value {
        self.wait_condition(name, "True", &[])
    }

    /// Waits until a Pipeline is not Ready at its present generation, with each of `words` in the reason
    /// or the message. Gives that condition.
    #[track_caller]
    pub fn wait_not_ready(&self, name: &str, words: &[&str]) -> Value {
        ready_condition(&self.wait_condition(name, "False", words))
    }

    #[track_caller]
    fn wait_condition(&self, name: &str, wanted: &str, words: &[&str]) -> Value {
        let found = poll(patience(), || {
            let mut pipeline = self.pipeline(name)?;
            let status = pipeline["status"].take();
            let ready = ready_condition(&status);
            let is_current = status["observedGeneration"] == pipeline["metadata"]["generation"];
            let says_so = ready["status"] == wanted && explains(&ready, words);
            (is_current && says_so).then_some(status)
        });
        let Some(status) = found else {
            let status = self.status(name);
            panic!("timed out waiting for {name} to have Ready={wanted} and {words:?}: {status:#}")
        };
        status
    }

    /// The Events about a Pipeline, as `kubectl describe` finds them: with `type`, `reason` and `message`.
    #[track_caller]
    pub fn events(&self, name: &str) -> Vec<Value> {
        let list = self.get("Event", "").unwrap();
        let is_about_it = |event: &&Value| {
            let about = &event["involvedObject"];
            about["kind"] == "Pipeline" && about["name"] == name
        };
        let events = list["items"].as_array().unwrap().iter();
        events.filter(is_about_it).cloned().collect()
    }

    /// The first Event about a Pipeline that has each of `words` in its reason or its message.
    #[track_caller]
    pub fn wait_event(&self, name: &str, words: &[&str]) -> Value {
        let found = poll(patience(), || {
            let mut events = self.events(name).into_iter();
            events.find(|event| explains(event, words))
        });
        let Some(event) = found else {
            let events = json!(self.events(name));
            panic!("timed out waiting for an Event of {name} with {words:?}: {events:#}")
        };
        event
    }

    /// Runs kubectl in this namespace. `args` are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, args: &str) -> Finished {
        self.kubectl_with(args, "")
    }

    /// The same, with `input` as its stdin.
    #[track_caller]
    pub fn kubectl_with(&self, args: &str, input: &str) -> Finished {
        kubectl(&self.dir, args, input)
    }
}

/// One verb on one resource. Each has a role of its own, so that it can be taken away alone.
struct Right<'a> {
    /// `None` is the whole cluster.
    namespace: Option<&'a str>,
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
}

impl<'a> Right<'a> {
    /// `resource` is `PLURAL[.GROUP][/SUBRESOURCE]`.
    fn new(namespace: &'a str, verb: &'a str, resource: &'a str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        Self {
            namespace: Some(namespace).filter(|name| *name != "*"),
            verb,
            group,
            resource,
            subresource,
        }
    }

    fn each(namespace: &'a str, verbs: &'a str, resources: &'a str) -> Vec<Self> {
        let mut rights = Vec::new();
        for verb in verbs.split_whitespace() {
            let resources = resources.split_whitespace();
            rights.extend(resources.map(|resource| Self::new(namespace, verb, resource)));
        }
        rights
    }

    fn rule(&self) -> Value {
        let resource = format!("{}/{}", self.resource, self.subresource);
        let resource = resource.trim_end_matches('/');
        json!({"apiGroups": [self.group], "resources": [resource], "verbs": [self.verb]})
    }

    /// The kind and the key of the role that gives it to a team.
    fn role(&self, team: &str) -> (&'static str, String) {
        let name = [team, self.verb, self.group, self.resource, self.subresource].join(":");
        match self.namespace {
            Some(namespace) => ("Role", format!("{namespace}/{name}")),
            None => ("ClusterRole", name),
        }
    }

    /// The authorizer learns of a binding a moment after it is made. `account` is `NAMESPACE/NAME`.
    #[track_caller]
    fn wait_until_held(&self, cluster: &Cluster, account: &str, is_held: bool) {
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}", account.replace('/', ":")),
            "resourceAttributes": {
                "namespace": self.namespace,
                "verb": self.verb,
                "group": self.group,
                "resource": self.resource,
                "subresource": self.subresource,
            },
        }});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        wait_until(&format!("the answer {is_held} to {review}"), || {
            post(cluster, path, &review)["status"]["allowed"] == is_held
        });
    }
}

/// Installs the Pipeline's definition, unless the cluster has it, and waits until it is served.
fn install_definition(cluster: &Cluster) {
    let is_served = || cluster.client().get(&PIPELINE.path("")).unwrap().status == 200;
    if !is_served() {
        let dir = Workdir::connected(cluster.kubeconfig());
        let definition = dir.run("manifests --crd").exits(0).stdout;
        kubectl(&dir, "apply --server-side -f -", &definition).exits(0);
        wait_until("Pipelines to be served", is_served);
    }
}

fn folder(kubeconfig: Value, namespace: &str) -> Workdir {
    Workdir::connected(kubeconfig.with("contexts.0.context.namespace", namespace))
}

#[track_caller]
fn kubectl(dir: &Workdir, args: &str, input: &str) -> Finished {
    let kubectl = dir.program("kubectl").args(args.split_whitespace());
    kubectl.stdin(input).finish()
}

#[track_caller]
fn post(cluster: &Cluster, path: &str, body: &Value) -> Value {
    let client = cluster.client();
    let answer = client.send("POST", path, "application/json", &body.to_string());
    answer.unwrap().json()
}

/// The condition Ready of a status, or null.
fn ready_condition(status: &Value) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    ready.cloned().unwrap_or_default()
}

/// Whether a condition or an Event has each of `words` in its reason or its message.
fn explains(notice: &Value, words: &[&str]) -> bool {
    let [reason, message] = ["reason", "message"].map(|key| notice[key].as_str().unwrap_or(""));
    mentions(&format!("{reason}: {message}"), words)
}
