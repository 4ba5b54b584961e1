//! Child processes that end with the test.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread;

pub use libc::{SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

/// A child that is killed on drop and, on Linux, when the test process dies.
pub struct Process {
    child: Mutex<Child>,
    id: u32,
    log: Option<PathBuf>,
}

impl Process {
    pub fn spawn(command: Command) -> Self {
        let program = command.get_program().to_owned();
        let child = spawn_tied(command).unwrap_or_else(|error| {
            panic!("cannot start {program:?}: {error}; scripts/test installs what the tests need")
        });
        Self {
            id: child.id(),
            child: Mutex::new(child),
            log: None,
        }
    }

    /// Appends the child's output to `log`. If the child has died when a test fails, the end of
    /// that file is shown.
    pub fn spawn_logged(mut command: Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file);
        let mut process = Self::spawn(command);
        process.log = Some(log.to_owned());
        process
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// The child, for its pipes.
    pub fn child(&mut self) -> &mut Child {
        self.child.get_mut().unwrap()
    }

    /// How it ended, if it has.
    pub fn ended(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    pub fn signal(&self, signal: i32) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            // SAFETY: no memory is involved, and the id is still ours since the child is not reaped.
            unsafe { libc::kill(self.id as i32, signal) };
        }
    }

    /// Kills it and waits until it is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        // Either fails only if the child is gone already.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Resident bytes now. Linux only.
    pub fn memory(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    /// The most resident bytes so far. Linux only.
    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, key: &str) -> u64 {
        status_bytes(self.id, key).expect("a live process")
    }
}

/// The resident bytes of a process that no file backs: heap, stacks and Wasm memories. `None` once
/// it has ended. Linux only.
pub fn anonymous_memory(process: u32) -> Option<u64> {
    status_bytes(process, "RssAnon:")
}

/// One of the sizes in `/proc/PID/status`.
fn status_bytes(process: u32, key: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(key))?;
    let kibibytes: u64 = value.trim_end_matches("kB").trim().parse().ok()?;
    Some(1024 * kibibytes)
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking()
            && let Some(log) = &self.log
            && let Some(status) = self.ended()
        {
            let text = fs::read_to_string(log).unwrap_or_default();
            eprintln!(
                "--- {} ({status})\n{}",
                log.display(),
                tail(text.lines(), 20)
            );
        }
        self.kill();
    }
}

/// The last `count` lines, each cut to a readable length.
pub(crate) fn tail<'a>(lines: impl DoubleEndedIterator<Item = &'a str>, count: usize) -> String {
    let mut last: Vec<String> = lines
        .rev()
        .take(count)
        .map(|line| line.chars().take(500).collect())
        .collect();
    last.reverse();
    last.join("\n")
}

/// Linux sends the parent-death signal when the spawning *thread* ends, so one thread that never
/// ends spawns every child.
fn spawn_tied(mut command: Command) -> io::Result<Child> {
    type Order = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, inbox) = mpsc::channel::<Order>();
        thread::spawn(move || {
            for (mut command, reply) in inbox {
                let _ = reply.send(command.spawn());
            }
        });
        orders
    });

    #[cfg(target_os = "linux")]
    // SAFETY: prctl is async-signal-safe and touches no memory.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let (reply, answer) = mpsc::channel();
    SPAWNER.send((command, reply)).unwrap();
    answer.recv().unwrap()
}

/// A free loopback port, for a server that cannot take port 0. It is below the range that the
/// kernel gives to outgoing connections, so it stays free while that server starts or restarts.
pub fn free_port() -> u16 {
    const FIRST: u32 = 20_000;
    const COUNT: u32 = 12_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("a free port")
}
