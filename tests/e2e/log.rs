//! The log on stderr, with a reader that keeps up and one that does not.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;

use informlet_tests::client::Client;
use informlet_tests::prelude::*;
use informlet_tests::process::SIGTERM;
use informlet_tests::{Process, free_port};

use crate::common::*;

const DROPPED: &str = "informlet_log_lines_dropped_total ";
const LINES: usize = 1500;

/// ConfigMaps that the plugin `files` rejects, each with a long log line. They make 3 MB of log.
fn rejects() -> impl Iterator<Item = Value> {
    let annotations = json!({"k8s-sidecar-target-directory": format!("../{}", "x".repeat(2000))});
    (0..LINES).map(move |index| {
        config_map(&format!("c{index}"), "").with("metadata.annotations", annotations.clone())
    })
}

/// A host whose stderr is a pipe that no one has read, and that has dropped lines.
struct Unread {
    process: Process,
    admin: Client,
    server: ScriptedServer,
    dir: Workdir,
}

impl Unread {
    fn start() -> Self {
        let (server, dir) = scripted(rejects());
        let files = "  files: {plugin: files, allow: {dir: ./many}}\n";
        dir.write("informlet.yaml", format!("{DNS}{files}"));
        let addr = format!("127.0.0.1:{}", free_port());
        let args = format!("run -c informlet.yaml --log-format json --listen {addr}");
        let mut command = dir.informlet(&args).0;
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let host = Self {
            process: Process::spawn(command),
            admin: Client::new(&format!("http://{addr}")),
            server,
            dir,
        };
        wait_until("the host to be ready", || {
            host.admin.get("/readyz").is_ok_and(|it| it.status == 200)
        });
        assert!(host.dropped() > 0);
        host
    }

    fn dropped(&self) -> u64 {
        let metrics = self.admin.get("/metrics").unwrap().body;
        let value = metrics.lines().find_map(|line| line.strip_prefix(DROPPED));
        value.unwrap().parse().unwrap()
    }
}

#[test]
fn files_health_and_sigterm_work_while_no_one_reads_stderr() {
    let host = Unread::start();
    host.server.apply(node("a", "10.0.0.1"));
    wait_until("the file", || hosts(&host.dir) == ["10.0.0.1 a"]);
    assert_eq!(host.admin.get("/healthz").unwrap().status, 200);
    host.process.signal(SIGTERM);
    assert!(wait_for("the exit", || host.process.ended()).success());
}

#[test]
fn the_log_says_how_many_lines_were_dropped_once_it_is_read_again() {
    let mut host = Unread::start();
    let stderr = BufReader::new(host.process.child().stderr.take().unwrap());
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        stderr
            .lines()
            .try_for_each(|line| sender.send(line.unwrap()))
    });
    let wait_line =
        |word: &str| wait_for(word, || lines.try_iter().find(|line| line.contains(word)));
    let notice: Value = wait_line("lines were dropped").parse().unwrap();
    assert_eq!(notice["lines"], host.dropped());

    host.process.signal(SIGTERM);
    wait_line("stopping");
}

#[test]
fn a_burst_just_before_the_exit_is_whole_and_the_error_is_last() {
    let dir = Workdir::new();
    dir.write("objects.json", list(rejects()).to_string());
    let run = dir.run("run files --dir out --from objects.json").exits(1);
    assert_eq!(run.stderr.matches("dead letter").count(), LINES);
    let last = run.stderr.lines().last().unwrap();
    assert!(last.starts_with("error: "), "{run}");
}
