//! A user's folder, from which the real binary runs with nothing of this machine's set-up.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::host::Host;
use crate::process::{Process, tail};
use crate::text::mentions;
use crate::wait::{patience, poll};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .unwrap()
        .join(path)
}

/// The folder of the running program's profile, like `target/debug`.
fn profile_dir() -> PathBuf {
    let mut dir = env::current_exe().unwrap();
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    dir
}

/// The cache of plugins that all tests share.
pub fn shared_cache() -> PathBuf {
    profile_dir().join("compiled-plugins")
}

/// The binary under test: `INFORMLET_BIN`, or the one built beside the tests.
pub fn binary() -> PathBuf {
    let path = env::var_os("INFORMLET_BIN").map_or(profile_dir().join("informlet"), PathBuf::from);
    path.canonicalize().unwrap_or_else(|_| {
        panic!(
            "no binary at {}: run `cargo test` for the whole workspace, or set INFORMLET_BIN",
            path.display()
        )
    })
}

/// A temporary working directory. Its `home` holds the kubeconfig.
pub struct Workdir(TempDir);

impl Default for Workdir {
    fn default() -> Self {
        Self::new()
    }
}

impl Workdir {
    /// With no cluster configured.
    pub fn new() -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        fs::create_dir(dir.path("home")).unwrap();
        dir
    }

    /// With this kubeconfig as `~/.kube/config`.
    pub fn connected(kubeconfig: Value) -> Self {
        let dir = Self::new();
        dir.write("home/.kube/config", kubeconfig.to_string());
        dir
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    /// Replaces a file in one step, and makes its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        let partial = self.path(format!("home/{}", fastrand::u64(..)));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&partial, content).unwrap();
        fs::rename(partial, path).unwrap();
    }

    /// Copies a file or a folder here, less what building or running an example leaves in it.
    pub fn copy(&self, from: &Path, to: &str) {
        let Ok(entries) = fs::read_dir(from) else {
            self.write(to, fs::read(from).unwrap());
            return;
        };
        for name in entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
            if !["out", "target", "node_modules"].contains(&name.as_str()) {
                self.copy(&from.join(&name), &format!("{to}/{name}"));
            }
        }
    }

    /// A file's text, if it is there.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// The sorted names in a folder, hidden ones too. A missing folder has none.
    pub fn list(&self, path: &str) -> Vec<String> {
        let Ok(entries) = fs::read_dir(self.path(path)) else {
            return Vec::new();
        };
        let mut names = Vec::from_iter(
            entries
                .flatten()
                .map(|entry| entry.file_name().into_string().unwrap()),
        );
        names.sort();
        names
    }

    /// The binary with `args`, which are split at spaces.
    pub fn informlet(&self, args: &str) -> Invocation {
        self.program(binary()).args(args.split_whitespace())
    }

    /// Any program, in the environment that the binary gets.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Invocation {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.path("home"))
            .env("INFORMLET_CACHE_DIR", shared_cache())
            .stdin(Stdio::null());
        Invocation(command, patience())
    }

    /// Runs the binary to its end.
    #[track_caller]
    pub fn run(&self, args: &str) -> Finished {
        self.informlet(args).finish()
    }

    /// Saves `config` as `informlet.yaml` and starts a host on it.
    #[track_caller]
    pub fn start(&self, config: &str) -> Host {
        self.write("informlet.yaml", config);
        self.informlet("run -c informlet.yaml").start()
    }
}

/// A command that has not started, and how long [`Self::finish`] waits for it.
pub struct Invocation(pub Command, Duration);

impl Invocation {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.0.current_dir(dir);
        self
    }

    /// How long [`Self::finish`] waits.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.1 = patience;
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    /// Starts a host that logs JSON and listens on a free port.
    #[track_caller]
    pub fn start(self) -> Host {
        let mut host = self.start_unread();
        host.read_stdout();
        host
    }

    /// Starts a command other than `run`, logging JSON.
    #[track_caller]
    pub fn spawn(self) -> Host {
        let mut host = Host::start(self.args(["--log-format", "json"]).0);
        host.read_stdout();
        host
    }

    /// As [`Self::start`], but nothing reads its stdout until [`Host::read_stdout`].
    #[track_caller]
    pub fn start_unread(self) -> Host {
        Host::start(
            self.args(["--log-format", "json", "--listen", "127.0.0.1:0"])
                .0,
        )
    }

    /// Runs it to its end, which may not be a panic.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let command = format!("{:?}", Vec::from_iter(self.0.get_args()));
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        self.0
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let process = Process::spawn(self.0);
        let status = poll(self.1, || process.ended());
        let finished = Finished {
            command,
            code: status.and_then(|status| status.code()),
            stdout: text(stdout),
            stderr: text(stderr),
        };
        assert!(status.is_some(), "it did not end\n{finished}");
        // A signal leaves no code, and a Rust panic gives 101.
        assert!(
            !matches!(finished.code, None | Some(101)),
            "it crashed\n{finished}"
        );
        finished
    }
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind()
        .and_then(|()| file.read_to_end(&mut bytes))
        .unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A command that has ended.
pub struct Finished {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self
    }

    /// Asserts that stderr holds each of `words`, in any letter case.
    #[track_caller]
    pub fn complains(self, words: &[&str]) -> Self {
        assert!(
            mentions(&self.stderr, words),
            "expected {words:?} on stderr\n{self}"
        );
        self
    }

    /// Asserts that stdout holds each of `words`, in any letter case.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        assert!(
            mentions(&self.stdout, words),
            "expected {words:?} on stdout\n{self}"
        );
        self
    }

    /// Both streams.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Stdout, each line of which must be JSON.
    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        let records: Result<_, _> = self.stdout.lines().map(serde_json::from_str).collect();
        records.unwrap_or_else(|error| panic!("stdout is not records: {error}\n{self}"))
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (stdout, stderr) = (tail(self.stdout.lines(), 30), tail(self.stderr.lines(), 30));
        write!(
            f,
            "--- {} exited {:?}\n{stdout}\n--- stderr\n{stderr}",
            self.command, self.code
        )
    }
}
