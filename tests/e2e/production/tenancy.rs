//! A test's own namespace on a real control plane, and ServiceAccounts to run as.

use std::sync::Arc;

use informlet_tests::prelude::*;

pub struct Tenancy {
    /// An administrator's folder, whose current namespace is `namespace`.
    pub dir: Workdir,
    /// It enforces the restricted Pod Security profile.
    pub namespace: String,
    pub cluster: Arc<Cluster>,
}

impl Tenancy {
    pub fn new() -> Self {
        let cluster = Cluster::shared();
        let namespace = format!("tenancy-{:08x}", fastrand::u32(..));
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        cluster.apply(&object("Namespace", &namespace).with("metadata.labels", labels));
        let kubeconfig = cluster.kubeconfig().with(NAMESPACE, &*namespace);
        Self {
            dir: Workdir::connected(kubeconfig),
            namespace,
            cluster,
        }
    }

    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// Runs kubectl as an administrator, with `input` as its stdin.
    #[track_caller]
    pub fn kubectl(&self, args: &str, input: &str) -> Finished {
        let kubectl = self.dir.program("kubectl").args(args.split(' '));
        kubectl.stdin(input).finish()
    }

    /// Applies manifests, with unknown fields and warnings as errors, and gives the objects.
    #[track_caller]
    pub fn install(&self, manifests: &str) -> Vec<Value> {
        let args = "apply --server-side --validate=strict --warnings-as-errors -o json -f -";
        let answer: Value = self
            .kubectl(args, manifests)
            .exits(0)
            .stdout
            .parse()
            .unwrap();
        let items = answer["items"].as_array();
        items.cloned().unwrap_or_else(|| vec![answer.clone()])
    }

    /// A token of a ServiceAccount here, which is made if it is missing.
    pub fn token(&self, account: &str) -> String {
        self.cluster
            .apply(&object("ServiceAccount", &self.key(account)));
        let path = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{account}/token",
            self.namespace
        );
        let answer = self.post(&path, &json!({"spec": {}}));
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A new folder, from which a host runs as a ServiceAccount here.
    pub fn dir_of(&self, account: &str) -> Workdir {
        let cluster = &self.cluster;
        let kubeconfig = cluster.kubeconfig_for(cluster.addr(), &self.token(account));
        Workdir::connected(kubeconfig.with(NAMESPACE, &*self.namespace))
    }

    /// Binds a ServiceAccount here to what `informlet rbac` prints for `config`.
    #[track_caller]
    pub fn grant(&self, account: &str, config: &str) -> Vec<Value> {
        self.dir.write("granted.yaml", config);
        let account = self.key(account);
        let args = format!("rbac -c granted.yaml --service-account {account}");
        self.install(&self.dir.run(&args).exits(0).stdout)
    }

    #[track_caller]
    fn post(&self, path: &str, body: &Value) -> Value {
        let client = self.cluster.client();
        let answer = client.send("POST", path, "application/json", &body.to_string());
        answer.unwrap().json()
    }
}

/// Where a kubeconfig names its current namespace.
pub const NAMESPACE: &str = "contexts.0.context.namespace";

#[track_caller]
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} among {objects:?}"))
}

/// The items of an array; null has none.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap()
}
