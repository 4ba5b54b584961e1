//! A folder's state belongs to one cluster, whatever a tunnel leads to.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use informlet_tests::prelude::*;
use informlet_tests::server::{Listener, Request};
use informlet_tests::tls::{EC_KEY, TlsFront, certificate};

use super::*;
use crate::common::*;

const ADOPT: &str = "state adopt feed -c informlet.yaml";

/// One address, and a folder whose pipeline `feed` has a state and reaches its cluster there.
struct Tunnel {
    listener: Listener,
    upstream: Arc<Mutex<Option<SocketAddr>>>,
    dir: Workdir,
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    // Either end may go at any time.
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}

impl Tunnel {
    fn new() -> Self {
        let upstream = Arc::new(Mutex::new(None::<SocketAddr>));
        let shared = upstream.clone();
        let listener = Listener::start(move |client| {
            let server = TcpStream::connect(shared.lock().unwrap().unwrap()).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| pump(&client, &server));
                pump(&server, &client);
            });
        });
        let dir = Workdir::new();
        let config = FEED.replace("ConfigMap", "ConfigMap, namespaces: ['.']");
        dir.write("informlet.yaml", config + IN_FOLDER);
        Self {
            listener,
            upstream,
            dir,
        }
    }

    /// `kubeconfig` names the tunnel's address.
    fn lead_to(&self, upstream: SocketAddr, kubeconfig: Value) {
        *self.upstream.lock().unwrap() = Some(upstream);
        self.dir.write("home/.kube/config", kubeconfig.to_string());
    }

    fn lead_through_a_new_ca_to(&self, server: &ScriptedServer) -> TlsFront {
        let options = format!("{EC_KEY} -subj /CN=cluster -addext subjectAltName=IP:127.0.0.1");
        certificate(&self.dir, "ca", &options);
        let [crt, key] = ["ca.crt", "ca.key"].map(|file| self.dir.read(file).unwrap());
        let front = TlsFront::start(&format!("{crt}{key}"), server.addr());
        let url = format!("https://{}", self.listener.addr());
        let cluster = json!({"server": url, "certificate-authority-data": base64(crt)});
        self.lead_to(front.addr, kubeconfig(cluster, json!({})));
        front
    }

    #[track_caller]
    fn changes(&self) -> Vec<String> {
        let records = self.dir.run(ONCE).exits(0).records();
        let mut changes = Vec::from_iter(records.iter().map(change));
        changes.sort();
        changes
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        let before = fs::read(self.dir.path(STATE_FILE)).unwrap();
        let run = self.dir.run(ONCE).exits(1);
        let run = run.complains(&["another cluster", cause, "informlet state adopt feed"]);
        assert_eq!(run.stdout, "");
        assert_eq!(fs::read(self.dir.path(STATE_FILE)).unwrap(), before);
    }
}

#[test]
fn another_cluster_with_another_ca_at_the_same_address_is_refused() {
    let (site, tunnel) = (Site::new(), Tunnel::new());
    site.apply(config_map("a", "1"));
    let lead_to_production = || {
        let admin = informlet_tests::cluster::ADMIN;
        let kubeconfig = site.cluster.kubeconfig_for(tunnel.listener.addr(), admin);
        tunnel.lead_to(
            site.cluster.addr(),
            kubeconfig.with(crate::site::NAMESPACE, &*site.namespace),
        );
    };
    lead_to_production();
    assert_eq!(tunnel.changes(), ["added a 1 initial"]);
    let staging = ScriptedServer::start([]);
    let _front = tunnel.lead_through_a_new_ca_to(&staging);
    tunnel.assert_refused("the CA differs");
    lead_to_production();
    assert_eq!(tunnel.changes(), NONE);
}

#[test]
fn after_a_new_ca_adopting_the_state_loses_nothing() {
    let server =
        ScriptedServer::start(["same", "changed", "deleted"].map(|it| config_map(it, "1")));
    let tunnel = Tunnel::new();
    let _front = tunnel.lead_through_a_new_ca_to(&server);
    tunnel
        .dir
        .run(ADOPT)
        .exits(1)
        .complains(&["nothing is saved"]);
    assert_eq!(tunnel.changes().len(), 3);
    server.apply(config_map("changed", "2"));
    server.delete("ConfigMap", "default/deleted");

    let _front = tunnel.lead_through_a_new_ca_to(&server);
    tunnel.assert_refused("the CA differs");
    tunnel.dir.run(ADOPT).exits(0).prints(&["now belongs to"]);
    assert_eq!(
        tunnel.changes(),
        ["deleted deleted 1 relist", "updated changed 1>2 relist"]
    );
    assert_eq!(tunnel.changes(), NONE);
}

#[test]
fn where_no_ca_tells_two_clusters_apart_the_uid_of_kube_system_does() {
    let tunnel = Tunnel::new();
    let lead_to_cluster = |reply: Reply| {
        let server = ScriptedServer::start([config_map("a", "1")]);
        server.always(
            |request: &Request| request.path.ends_with("/kube-system"),
            reply,
        );
        let cluster = json!({"server": tunnel.listener.url()});
        tunnel.lead_to(server.addr(), kubeconfig(cluster, json!({})));
        server
    };
    let with_uid = |uid: &str| Reply::body(json!({"metadata": {"uid": uid}}));
    let _server = lead_to_cluster(with_uid("production"));
    assert_eq!(tunnel.changes().len(), 1);
    let _server = lead_to_cluster(with_uid("staging"));
    tunnel.assert_refused("kube-system");
    let _server = lead_to_cluster(Reply::Failure(500, "InternalError", "no"));
    tunnel
        .dir
        .run(ONCE)
        .exits(1)
        .complains(&["kube-system", "500"]);

    // A run that may not read the UID goes by the rest, and leaves the saved one for later runs.
    let _server = lead_to_cluster(Reply::Failure(403, "Forbidden", "no"));
    assert_eq!(tunnel.changes(), NONE);
    let _server = lead_to_cluster(with_uid("staging"));
    tunnel.assert_refused("kube-system");
}

#[test]
fn a_switch_of_the_current_namespace_deletes_nothing_until_the_state_is_adopted() {
    let server = ScriptedServer::start([config_map("shop/a", "1"), config_map("bank/b", "1")]);
    let tunnel = Tunnel::new();
    let switch_to = |namespace: &str| {
        let kubeconfig = server.kubeconfig().with(crate::site::NAMESPACE, namespace);
        tunnel.lead_to(server.addr(), kubeconfig);
    };
    switch_to("shop");
    assert_eq!(tunnel.changes(), ["added a 1 initial"]);
    switch_to("bank");
    let refused = tunnel.dir.run(ONCE).exits(1);
    let refused = refused.complains(&["namespace was shop", "informlet state adopt feed"]);
    assert_eq!(refused.stdout, "");
    tunnel.dir.run(ADOPT).exits(0);
    assert_eq!(tunnel.changes(), ["added b 1 filter", "deleted a 1 filter"]);

    // A watch that names its namespace does not follow the kubeconfig.
    let named = FEED.replace("ConfigMap", "ConfigMap, namespaces: [bank]");
    tunnel.dir.write("informlet.yaml", named + IN_FOLDER);
    switch_to("shop");
    assert_eq!(tunnel.changes(), NONE);
}
