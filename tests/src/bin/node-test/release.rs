//! A release of the chart on the node, and what an administrator does to it.

use std::collections::BTreeSet;
use std::{env, fs, thread};

use informlet_tests::client::Client;
use informlet_tests::kinds::Kind;
use informlet_tests::prelude::*;

pub const NAMESPACE: &str = "informlet";
const NAME: &str = "catalog";
const HOSTS: &str = "app.kubernetes.io/name=informlet";

pub struct Release {
    dir: Workdir,
    client: Client,
}

impl Release {
    /// Makes its namespace, which enforces the restricted Pod Security profile.
    pub fn new() -> Self {
        let kubeconfig = fs::read_to_string(env::var("KUBECONFIG").unwrap()).unwrap();
        let kubeconfig: Value = kubeconfig.parse().unwrap();
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let authority = fs::read(text(&cluster["certificate-authority"])).unwrap();
        let client = Client::trusting(text(&cluster["server"]), &authority)
            .with_token(text(&kubeconfig["users"][0]["user"]["token"]));
        let dir = Workdir::connected(kubeconfig);
        let release = Self { dir, client };
        release.kubectl(&format!("create namespace {NAMESPACE}"));
        release.kubectl(&format!(
            "label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=restricted"
        ));
        release
    }

    /// An administrator's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Installs it with no values but the image, the configuration, its files and its roles. Gives the notes.
    pub fn install(&self, configuration: &Value, files: Value) -> String {
        self.dir.write("informlet.yaml", configuration.to_string());
        self.dir
            .write("files.yaml", json!({"files": files}).to_string());
        for (name, content) in files.as_object().unwrap() {
            self.dir.write(name, text(content));
        }
        let roles = self.dir.run("rbac -c informlet.yaml -o values").exits(0);
        self.dir.write("roles.yaml", roles.stdout);
        std::os::unix::fs::symlink(repository("deploy/chart"), self.dir.path("chart")).unwrap();
        let installed = self.run(&format!(
            "helm -n {NAMESPACE} install {NAME} ./chart --set image.repository=localhost/informlet,image.tag=test \
            --set-file config=informlet.yaml -f files.yaml -f roles.yaml"
        ));
        installed.stdout
    }

    pub fn uninstall(&self) {
        self.run(&format!("helm -n {NAMESPACE} uninstall {NAME}"));
    }

    /// Runs the command in the notes that holds `words`.
    #[track_caller]
    pub fn follow(&self, notes: &str, words: &str) -> Finished {
        let mut commands = notes
            .lines()
            .filter(|line| line.trim().starts_with("kubectl"));
        let command = commands.find(|line| line.contains(words));
        self.run(command.unwrap_or_else(|| panic!("no command with `{words}` in\n{notes}")))
    }

    /// Replaces the Pods by a rolling update.
    pub fn restart(&self) {
        self.kubectl(&format!("rollout restart deployment/{NAME}"));
        self.kubectl(&format!("rollout status deployment/{NAME}"));
    }

    pub fn scale(&self, replicas: usize) {
        self.kubectl(&format!("scale deployment/{NAME} --replicas {replicas}"));
    }

    /// Sends SIGKILL to the one host, and waits until the kubelet has started it again. To delete its
    /// Pod would not do, since even a forced delete sends SIGTERM first.
    pub fn kill(&self) {
        let container = || self.pods()[0]["status"]["containerStatuses"][0].take();
        let id = text(&container()["containerID"]).replace("containerd://", "");
        self.run(&format!("ctr -n k8s.io tasks kill --signal KILL {id}"));
        wait_until("the container's restart", || {
            container()["lastState"]["terminated"]["exitCode"] == 128 + 9
        });
    }

    /// Waits until there are this many Pods, each of them runs some of the pipelines, and each pipeline
    /// runs in just one.
    #[track_caller]
    pub fn wait_running(&self, replicas: usize, pipelines: usize) {
        let what = format!("{pipelines} pipelines to be spread over {replicas} Pods");
        wait_until(&what, || {
            let shares = Vec::from_iter(self.pods().iter().map(running_in));
            let all = shares.concat();
            shares.len() == replicas
                && shares.iter().all(|share| !share.is_empty())
                && all.len() == pipelines
                && BTreeSet::from_iter(all).len() == pipelines
        });
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> Finished {
        self.run(&format!("kubectl -n {NAMESPACE} {args}"))
    }

    /// Runs a line of the shell, which must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.dir.program("sh").args(["-c", line]).finish().exits(0)
    }

    fn pods(&self) -> Vec<Value> {
        let path = Kind::named("Pod").path(&format!("{NAMESPACE}/"));
        let list = self.client.get(&format!("{path}?labelSelector={HOSTS}"));
        list.unwrap().json()["items"].as_array().unwrap().clone()
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if thread::panicking() {
            let line = format!(
                "exec >&2; kubectl -n {NAMESPACE} get events,pods,leases,secrets; kubectl describe pipelines -A; \
                kubectl -n {NAMESPACE} logs -l {HOSTS} --prefix --tail -1 | grep level | tail -n 60"
            );
            let _ = self.dir.program("sh").args(["-c", &line]).0.status();
        }
    }
}

/// The pipelines that a Pod's host holds and has synced. It has none if it is going, or does not answer.
fn running_in(pod: &Value) -> Vec<String> {
    // The address of a Pod that is being deleted may go silent in the middle of a request.
    let stays = pod["metadata"]["deletionTimestamp"].is_null();
    let address = pod["status"]["podIP"].as_str().filter(|_| stays);
    let metrics = address.and_then(|address| {
        let host = Client::new(&format!("http://{address}:8080"));
        // A host that has begun to stop answers 503.
        host.get("/metrics").ok().filter(|it| it.status == 200)
    });
    let samples = samples(&metrics.map(|answer| answer.body).unwrap_or_default());
    let pipelines_with = |name: &str| {
        let set = samples
            .iter()
            .filter(|it| it.name == name && it.value == 1.0);
        BTreeSet::from_iter(set.map(|sample| sample.labels["pipeline"].clone()))
    };
    let synced = pipelines_with("informlet_pipeline_synced");
    Vec::from_iter(&synced - &pipelines_with("informlet_pipeline_standby"))
}

#[track_caller]
fn text(string: &Value) -> &str {
    string.as_str().unwrap()
}
