//! Running the programs of `grpc_peer.py` and `grpc_client.cjs`.

use std::collections::BTreeSet;
use std::env;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use informlet_tests::Process;
use informlet_tests::prelude::*;
use informlet_tests::workdir::Invocation;

use crate::site::example;

pub struct Peer {
    pub process: Process,
    lines: Arc<Mutex<Vec<Value>>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Library {
    Grpcio,
    GrpcJs,
}

/// Writes the example's bootstrap file for `host`, with these server features.
fn write_bootstrap(dir: &Workdir, host: &Host, features: &str) {
    let edits = [
        ("127.0.0.1:18000", &*xds_addr(host)),
        (r#""xds_v3""#, features),
    ];
    dir.write("bootstrap.json", example("grpc/bootstrap.json", &edits));
}

/// Where the host serves xDS.
#[track_caller]
pub fn xds_addr(host: &Host) -> String {
    let line = host.wait_for("the xDS server", || host.logs("xds listening").pop());
    line["addr"].as_str().unwrap().to_owned()
}

impl Peer {
    fn start(dir: &Workdir, args: &[&str]) -> Self {
        let python = env::var_os("INFORMLET_GRPC_PYTHON")
            .expect("INFORMLET_GRPC_PYTHON is not set: run scripts/test, which installs grpcio");
        let script = repository("tests/e2e/outputs/grpc_peer.py");
        Self::run(dir, dir.program(python).args([script]).args(args))
    }

    fn run(dir: &Workdir, program: Invocation) -> Self {
        let mut command = program
            .env("GRPC_XDS_BOOTSTRAP", dir.path("bootstrap.json"))
            .0;
        command.stdout(Stdio::piped());
        let mut process = Process::spawn(command);
        let stdout = BufReader::new(process.child().stdout.take().unwrap());
        let lines = Arc::new(Mutex::new(Vec::new()));
        let seen = lines.clone();
        thread::spawn(move || {
            // A kill may cut the last line short.
            for line in stdout.lines().map_while(|line| line.ok()?.parse().ok()) {
                seen.lock().unwrap().push(line);
            }
        });
        Self { process, lines }
    }

    /// A server that answers with `name`, and its port.
    pub fn backend(dir: &Workdir, name: &str) -> (Self, u16) {
        let peer = Self::start(dir, &["backend", name]);
        let port = peer.wait_for("a backend", |lines| lines.first()?["port"].as_u64());
        (peer, port.try_into().unwrap())
    }

    /// A client that calls `target` without pause, set up by the example's bootstrap file.
    pub fn client(dir: &Workdir, host: &Host, target: &str) -> Self {
        Self::client_in(Library::Grpcio, dir, host, target)
    }

    pub fn client_in(library: Library, dir: &Workdir, host: &Host, target: &str) -> Self {
        write_bootstrap(dir, host, r#""xds_v3""#);
        Self::dial(library, dir, target)
    }

    /// A client that keeps a listener or a cluster that the server has withdrawn.
    pub fn client_that_ignores_deletion(
        library: Library,
        dir: &Workdir,
        host: &Host,
        target: &str,
    ) -> Self {
        write_bootstrap(dir, host, r#""xds_v3", "ignore_resource_deletion""#);
        Self::dial(library, dir, target)
    }

    fn dial(library: Library, dir: &Workdir, target: &str) -> Self {
        let Library::GrpcJs = library else {
            return Self::start(dir, &["client", target]);
        };
        let modules = env::var_os("NODE_PATH")
            .expect("NODE_PATH is not set: run scripts/test, which installs grpc-js");
        let node = dir
            .program("node")
            .args([repository("tests/e2e/outputs/grpc_client.cjs")]);
        Self::run(dir, node.args([target]).env("NODE_PATH", modules))
    }

    /// Follows the set `name`.
    pub fn subscriber(dir: &Workdir, host: &Host, name: &str) -> Self {
        let peer = Self::start(dir, &["subscriber", &xds_addr(host), name]);
        peer.wait_for("a subscription", |lines| lines.first().map(drop));
        peer
    }

    #[track_caller]
    fn wait_for<T>(&self, what: &str, probe: impl Fn(&[Value]) -> Option<T>) -> T {
        wait_for(what, || {
            assert_eq!(self.process.ended(), None, "the peer ended before {what}");
            probe(&self.lines.lock().unwrap())
        })
    }

    /// The value of `key` in each line so far that has it.
    pub fn values(&self, key: &str) -> Vec<Value> {
        let lines = self.lines.lock().unwrap();
        Vec::from_iter(lines.iter().filter_map(|line| line.get(key).cloned()))
    }

    /// Waits for a run of new calls that all succeed, and reach each of `backends` and no other.
    #[track_caller]
    pub fn wait_spread_over(&self, backends: &[&str]) {
        const RUN: usize = 30;
        let before = self.lines.lock().unwrap().len();
        let expected = BTreeSet::from_iter(backends.iter().copied().map(Some));
        self.wait_for(&format!("calls to {backends:?}"), |lines| {
            let calls = lines[before..].last_chunk::<RUN>()?.iter();
            (BTreeSet::from_iter(calls.map(|call| call["backend"].as_str())) == expected)
                .then_some(())
        });
    }

    /// Waits until the client's last call has failed for want of a backend.
    #[track_caller]
    pub fn wait_unavailable(&self) {
        self.wait_for("a call to fail", |lines| {
            (lines.last()?["error"] == "UNAVAILABLE").then_some(())
        });
    }

    /// Waits until the subscriber's newest set is `wanted`.
    #[track_caller]
    pub fn wait_set(&self, wanted: impl Fn(&[Value]) -> bool) {
        self.wait_for("an address set", |lines| {
            wanted(lines.last()?["addresses"].as_array()?).then_some(())
        });
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if thread::panicking()
            && let Ok(lines) = self.lines.lock()
        {
            eprintln!(
                "--- a gRPC peer's last line: {:.500}",
                json!(lines.last()).to_string()
            );
        }
    }
}
