//! Running the programs of `grpc_peer.py`.

use std::collections::BTreeSet;
use std::env;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use informlet_tests::Process;
use informlet_tests::prelude::*;

use crate::site::example;

pub struct Peer {
    pub process: Process,
    lines: Arc<Mutex<Vec<Value>>>,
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
        let mut command = dir
            .program(python)
            .args([repository("tests/e2e/outputs/grpc_peer.py")])
            .args(args)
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
        let edit = ("127.0.0.1:18000", &*xds_addr(host));
        dir.write("bootstrap.json", example("grpc/bootstrap.json", &[edit]));
        Self::start(dir, &["client", target])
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
