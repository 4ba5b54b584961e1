//! A real control plane on loopback: etcd, kube-apiserver and, on request, the controller manager.
//!
//! The programs come from `KUBEBUILDER_ASSETS` or `PATH`. There is no kubelet: [`Cluster::apply`]
//! writes an object's `status` itself.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::{Client, Response};
use crate::kinds::{Kind, identify};
use crate::objects::{base64, kubeconfig};
use crate::process::{Process, SIGCONT, SIGSTOP, free_port};
use crate::shared::Shared;
use crate::wait::{wait_for, wait_until};

/// The token of a cluster administrator.
pub const ADMIN: &str = "admin-token";
/// The token of the user `tenant`, who has no rights until a test binds some.
pub const TENANT: &str = "tenant-token";

pub struct Cluster {
    // Fields are dropped in this order, and each program must stop before what it depends on.
    controllers: Option<Process>,
    api_server: Process,
    etcd: Process,
    dir: TempDir,
    etcd_url: String,
    addr: SocketAddr,
    /// The test's own flags for the API server.
    flags: Vec<String>,
    client: Client,
}

impl Cluster {
    /// Returns when the API server is ready.
    pub fn start() -> Self {
        Self::start_with(Vec::new())
    }

    /// With more flags for the API server, which replace the usual ones of their name.
    pub fn start_with(flags: Vec<String>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let tokens = format!("{ADMIN},admin,1,system:masters\n{TENANT},tenant,2\n");
        fs::write(dir.path().join("tokens.csv"), tokens).unwrap();
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let etcd = start_etcd(dir.path(), &etcd_url);
        let (api_server, client) = start_api_server(dir.path(), &etcd_url, addr, &flags);
        Self {
            controllers: None,
            api_server,
            etcd,
            dir,
            etcd_url,
            addr,
            flags,
            client,
        }
    }

    /// A control plane that tests share.
    pub fn shared() -> Arc<Self> {
        static SHARED: Shared<Cluster> = Shared::new(Cluster::start);
        SHARED.get()
    }

    /// Starts kube-controller-manager with these controllers, like `endpointslice-controller`.
    pub fn start_controllers(&mut self, controllers: &[&str]) {
        let mut command = tool("kube-controller-manager", self.dir.path());
        fs::write(
            self.dir.path().join("kubeconfig"),
            self.kubeconfig().to_string(),
        )
        .unwrap();
        command
            .arg(format!("--controllers={}", controllers.join(",")))
            .args([
                "--kubeconfig=kubeconfig",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
            ]);
        let log = self.dir.path().join("controllers.log");
        self.controllers = Some(Process::spawn_logged(command, &log));
    }

    /// Kills the API server and starts another on the same port and data. It has forgotten its
    /// history, so a watch that resumes from before the last write must list again.
    pub fn restart(&mut self) {
        self.api_server.kill();
        (self.api_server, self.client) =
            start_api_server(self.dir.path(), &self.etcd_url, self.addr, &self.flags);
    }

    /// Copies etcd's data folder, in place of any earlier copy.
    pub fn back_up(&self) {
        self.etcd.signal(SIGSTOP);
        self.copy_folder("etcd", "backup");
        self.etcd.signal(SIGCONT);
    }

    /// Kills the control plane, and starts it on the last [backup](Self::back_up). Every
    /// resourceVersion goes back with it.
    pub fn restore(&mut self) {
        self.api_server.kill();
        self.etcd.kill();
        self.copy_folder("backup", "etcd");
        self.etcd = start_etcd(self.dir.path(), &self.etcd_url);
        self.restart();
    }

    fn copy_folder(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.dir.path().join(name));
        if to.exists() {
            fs::remove_dir_all(&to).unwrap();
        }
        let copied = Command::new("cp").arg("-R").args([from, to]).status();
        assert!(copied.unwrap().success());
    }

    /// Those of the API server and of etcd.
    pub fn process_ids(&self) -> [u32; 2] {
        [self.api_server.id(), self.etcd.id()]
    }

    /// The bytes of all keys and values that have been put into etcd, by its own counter.
    pub fn bytes_put_into_etcd(&self) -> f64 {
        let metrics = Client::new(&self.etcd_url).get("/metrics").unwrap().body;
        let counter = "etcd_debugging_mvcc_total_put_size_in_bytes ";
        let value = metrics.lines().find_map(|line| line.strip_prefix(counter));
        value.expect("etcd has no such counter").parse().unwrap()
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The PEM file that a client must trust.
    pub fn certificate(&self) -> PathBuf {
        self.dir.path().join("apiserver.crt")
    }

    /// A kubeconfig for an administrator.
    pub fn kubeconfig(&self) -> Value {
        self.kubeconfig_for(self.addr, ADMIN)
    }

    /// A kubeconfig for the owner of `token`. `addr` is the server's, or that of a proxy to it.
    pub fn kubeconfig_for(&self, addr: SocketAddr, token: &str) -> Value {
        let authority = base64(fs::read(self.certificate()).unwrap());
        let cluster =
            json!({"server": format!("https://{addr}"), "certificate-authority-data": authority});
        kubeconfig(cluster, json!({"token": token}))
    }

    /// An administrator's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// kubectl, as an administrator.
    pub fn kubectl(&self) -> Command {
        let path = self.dir.path().join("kubectl-config");
        fs::write(&path, self.kubeconfig().to_string()).unwrap();
        let mut command = tool("kubectl", self.dir.path());
        command.env("KUBECONFIG", path).env("HOME", self.dir.path());
        command
    }

    /// Starts `kubectl proxy`, which serves the API in plain HTTP, as an administrator.
    pub fn start_plain_http(&self) -> (Process, SocketAddr) {
        let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut kubectl = self.kubectl();
        kubectl.args(["proxy", &format!("--port={}", addr.port())]);
        let process = Process::spawn_logged(kubectl, &self.dir.path().join("kubectl-proxy.log"));
        let client = Client::new(&format!("http://{addr}"));
        wait_until("kubectl proxy", || client.get("/version").is_ok());
        (process, addr)
    }

    /// Installs the kind Foo, and waits until it is served.
    pub fn install_foo(&self) {
        let crd = crate::repository("tests/src/foo.yaml");
        let mut kubectl = self.kubectl();
        kubectl.args(["create", "--validate=false", "-f"]).arg(crd);
        assert!(kubectl.output().unwrap().status.success());
        wait_until("Foo to be served", || {
            let listed = self.client.get("/apis/example.com/v1").unwrap();
            // A list is answered with 429 until the server has filled its cache.
            let foos = self.client.get("/apis/example.com/v1/foos").unwrap();
            listed.body.contains("foos/status") && foos.status == 200
        });
    }

    /// Creates or updates an object, and its `status` if it has one.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let (kind, key) = identify(object);
        let apply = |part: &str| {
            let path = format!("{}{part}?fieldManager=tests&force=true", kind.path(&key));
            self.send("PATCH", &path, "application/apply-patch+yaml", object)
        };
        // A custom kind is served a moment after its definition is accepted, and is a 404 until then.
        // The 404 for a missing namespace would never pass, so it is not waited out.
        let answer = wait_for("the kind to be served", || {
            let answer = apply("");
            let lacks_kind = answer.status == 404 && !answer.body.contains("\"namespaces\"");
            if lacks_kind { None } else { Some(answer) }
        });
        let applied = answer.json();
        match object.get("status") {
            Some(status) if *status != applied["status"] => apply("/status").json(),
            _ => applied,
        }
    }

    /// Applies many objects, several at a time.
    pub fn apply_all(&self, objects: impl IntoIterator<Item = Value>) {
        let objects = Vec::from_iter(objects);
        thread::scope(|scope| {
            for share in objects.chunks(objects.len() / 8 + 1) {
                scope.spawn(move || {
                    for object in share {
                        self.apply(object);
                    }
                });
            }
        });
    }

    /// A JSON merge patch. For the status, end `key` with `/status`.
    #[track_caller]
    pub fn patch(&self, kind: &str, key: &str, patch: &Value) -> Value {
        let path = match key.strip_suffix("/status") {
            Some(key) => Kind::named(kind).path(key) + "/status",
            None => Kind::named(kind).path(key),
        };
        self.send("PATCH", &path, "application/merge-patch+json", patch)
            .json()
    }

    /// One object, or a list if `key` is empty or `namespace/`.
    #[track_caller]
    pub fn get(&self, kind: &str, key: &str) -> Option<Value> {
        let answer = self.client.get(&Kind::named(kind).path(key)).unwrap();
        (answer.status != 404).then(|| answer.json())
    }

    /// Deletes with no grace period: one object, or all if `key` is empty or `namespace/`.
    #[track_caller]
    pub fn delete(&self, kind: &str, key: &str) {
        let options = json!({"gracePeriodSeconds": 0});
        self.send(
            "DELETE",
            &Kind::named(kind).path(key),
            "application/json",
            &options,
        )
        .json();
    }

    fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Response {
        self.client
            .send(method, path, content_type, &body.to_string())
            .unwrap()
    }
}

fn tool(name: &str, dir: &Path) -> Command {
    let asset = std::env::var_os("KUBEBUILDER_ASSETS").map(|assets| Path::new(&assets).join(name));
    let mut command = Command::new(asset.filter(|path| path.exists()).unwrap_or(name.into()));
    command.current_dir(dir);
    command
}

fn start_etcd(dir: &Path, url: &str) -> Process {
    let peer = format!("http://127.0.0.1:{}", free_port());
    let mut command = tool("etcd", dir);
    command
        .args([
            "--data-dir=etcd",
            "--heartbeat-interval=20",
            "--election-timeout=200",
        ])
        .args([
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);
    let etcd = Process::spawn_logged(command, &dir.join("etcd.log"));
    let client = Client::new(url);
    wait_until("etcd", || {
        assert!(etcd.ended().is_none(), "etcd stopped");
        client
            .get("/health")
            .is_ok_and(|answer| answer.status == 200)
    });
    etcd
}

fn start_api_server(
    dir: &Path,
    etcd_url: &str,
    addr: SocketAddr,
    flags: &[String],
) -> (Process, Client) {
    write_signing_key(&dir.join("service-accounts.key"));
    let mut command = tool("kube-apiserver", dir);
    command
        .arg(format!("--etcd-servers={etcd_url}"))
        .arg(format!("--secure-port={}", addr.port()))
        .args([
            "--cert-dir=.",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.key",
            "--service-account-signing-key-file=service-accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
            "--feature-gates=ImageVolume=true",
        ])
        .args(flags);
    // The server starts a good deal sooner if Go collects garbage less often.
    command.env("GOGC", "400");
    let server = Process::spawn_logged(command, &dir.join("kube-apiserver.log"));
    let client = wait_for("kube-apiserver", || {
        assert!(server.ended().is_none(), "kube-apiserver stopped");
        let pem = fs::read(dir.join("apiserver.crt")).ok()?;
        let client = Client::trusting(&format!("https://{addr}"), &pem).with_token(ADMIN);
        let ok = |path| client.get(path).is_ok_and(|answer| answer.status == 200);
        (ok("/readyz") && ok("/api/v1/namespaces/default")).then_some(client)
    });
    (server, client)
}

/// Makes the key that signs ServiceAccount tokens, unless an earlier start did.
fn write_signing_key(path: &Path) {
    use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
    if path.exists() {
        return;
    }
    let random = ring::rand::SystemRandom::new();
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &random).unwrap();
    // The server can derive the public key only from a private key in SEC 1 form, and ring writes
    // PKCS #8. So the secret is cut out, and wrapped in SEC 1's header and the name of the curve.
    let secret = &pkcs8.as_ref()[36..68];
    let p256 = [
        0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07,
    ];
    let sec1 = [&[0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20], secret, &p256].concat();
    let label = "EC PRIVATE KEY";
    fs::write(
        path,
        format!(
            "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
            base64(sec1)
        ),
    )
    .unwrap();
}
