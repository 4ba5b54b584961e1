//! A team runs the example operator `foo` as a Pipeline, from a signed registry on the node.

use std::net::{IpAddr, SocketAddr, TcpStream};

use informlet_tests::prelude::*;
use informlet_tests::tls::{EC_KEY, certificate};
use informlet_tests::workdir::binary;
use informlet_tests::{Process, free_port};

use crate::release::Release;

pub const TEAM: &str = "team";

pub struct Stranger {
    addr: SocketAddr,
    _registry: Process,
    dir: Workdir,
}

impl Stranger {
    /// Starts a registry with a certificate of its own, and has the signed plugin pushed to it.
    pub fn new(address: IpAddr) -> Self {
        let (addr, dir) = (SocketAddr::new(address, free_port()), Workdir::new());
        let extensions =
            format!("-addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE");
        let options = format!("{EC_KEY} -subj /CN=registry {extensions}");
        certificate(&dir, "registry", &options);
        let tls = json!({"certificate": "registry.crt", "key": "registry.key"});
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.path("storage")}},
            "http": {"addr": addr.to_string(), "tls": tls},
        });
        dir.write("config.yaml", config.to_string());
        let serve = dir
            .program("docker-registry")
            .args(["serve", "config.yaml"]);
        let registry = Process::spawn_logged(serve.0, &dir.path("registry.log"));
        wait_until("the registry", || TcpStream::connect(addr).is_ok());

        dir.write("foo.wasm", plugins::example("foo"));
        let publish = format!(
            "cosign generate-key-pair && cosign sign --yes --key cosign.key --use-signing-config=false \
            --tlog-upload=false $({} plugin push foo.wasm {addr}/acme/foo:1)",
            binary().display()
        );
        let shell = dir.program("sh").args(["-c", &publish]);
        let shell = shell.env("SSL_CERT_FILE", "registry.crt");
        shell.env("COSIGN_PASSWORD", "").finish().exits(0);
        Self {
            addr,
            _registry: registry,
            dir,
        }
    }

    /// `configuration`, with the keys that open the host to this team and this registry.
    pub fn admitted_by(&self, configuration: Value) -> Value {
        let registry = json!({
            "prefix": format!("{}/acme/", self.addr),
            "key": "./cosign.pub",
            "tls": {"caFile": "./registry.crt"},
            "tenants": true,
        });
        configuration
            .with("tenants.namespaceSelector", "informlet.dev/tenant")
            .with("registries", json!([registry]))
    }

    /// The files that those keys name, as the chart's value `files`.
    pub fn files(&self) -> Value {
        let names = ["cosign.pub", "registry.crt"];
        Value::from_iter(names.map(|name| (name, self.dir.read(name))))
    }

    /// Returns when a Foo says that the Pod of its Deployment runs.
    pub fn run_operator(&self, release: &Release) {
        release.kubectl(&format!("create namespace {TEAM}"));
        release.kubectl(&format!("label namespace {TEAM} informlet.dev/tenant="));
        release.run(&format!(
            "SSL_CERT_FILE={} {} manifests oci://{}/acme/foo:1 -n {TEAM} | kubectl apply -f -",
            self.dir.path("registry.crt").display(),
            binary().display(),
            self.addr
        ));
        let wait = format!("kubectl -n {TEAM} wait --timeout 80s --for condition=Ready");
        release.run(&format!("{wait} pipeline/foo"));
        let web = foo(&format!("{TEAM}/web"), 1).with("spec.image", "localhost/pause:test");
        release.run(&format!("echo '{web}' | kubectl apply -f -"));
        release.run(&format!("{wait} foo/web"));
    }
}
