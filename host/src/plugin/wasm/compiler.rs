//! Compiling a tenant's plugin in a process of its own.
//!
//! A compile cannot be interrupted, and what it takes depends on the plugin. A process can be given
//! limits, and can be killed.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::component::as_component;
use crate::base::limits::{MIB, TENANT_COMPILE_BYTES, TENANT_COMPILE_TIME};
use crate::base::{container, text};

/// The hidden command of this program that calls [`compile_stdin`].
const COMMAND: &str = "compile";
/// Its exit status if the plugin is at fault. Its output is then the reason.
const REFUSED: i32 = 3;
/// How often the host looks whether there is still memory for it.
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

pub(super) fn engine() -> anyhow::Result<wasmtime::Engine> {
    let mut config = wasmtime::Config::new();
    config
        // With the target named, the code needs no feature of this CPU. So what was compiled
        // into an image loads on every node.
        .target(env!("TARGET"))?
        .epoch_interruption(true)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .debug_symbols(false)
        .native_unwind_info(false);
    Ok(wasmtime::Engine::new(&config)?)
}

/// Compiles in this process, and blocks. An error is the rest of a sentence about the plugin.
pub(super) fn compile(engine: &wasmtime::Engine, bytes: &[u8]) -> Result<Vec<u8>, String> {
    let code = engine.precompile_component(&as_component(engine, bytes)?);
    code.map_err(|error| {
        let cause = error.root_cause();
        format!("is not a valid plugin, or is cut short: {cause}")
    })
}

/// The whole of the other process, which may take `memory`.
pub fn compile_stdin(memory: u64) -> anyhow::Result<()> {
    for (resource, most) in [(Resource::Data, memory), (Resource::Core, 0)] {
        let (current, maximum) = (Some(most), Some(most));
        // It fails only where a lower limit holds already.
        let _ = setrlimit(resource, Rlimit { current, maximum });
    }
    // If the container runs out of memory all the same, Linux should choose this process.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let (output, status) = match compile(&engine()?, &bytes) {
        Ok(code) => (code, 0),
        Err(why) => (why.into_bytes(), REFUSED),
    };
    io::stdout().write_all(&output)?;
    io::stdout().flush()?;
    std::process::exit(status)
}

/// On Linux it is this very program, even if its file has been replaced since.
fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        return Ok("/proc/self/exe".into());
    }
    std::env::current_exe()
}

/// The rest of a sentence about a plugin.
pub fn too_much_code(limit: usize) -> String {
    let limit = text::size(limit);
    format!("has more compiled code than fits into the Pipeline's memory limit of {limit}")
}

/// Ends when the process with this id and the host together have nearly all the container's memory. The
/// Pipelines may have grown since the process was given its limit, and Kubernetes would kill both.
async fn until_crowded(process: Option<u32>) {
    let reserve = container::memory() / 20;
    let taken = || process.map_or(0, container::memory_of);
    while container::spare_memory().saturating_sub(taken()) > reserve {
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// Reads only one byte more than `most_code`. The status is `None` if there is more.
async fn exchange(
    mut child: Child,
    bytes: Vec<u8>,
    most_code: usize,
) -> io::Result<(Option<ExitStatus>, Vec<u8>)> {
    let mut input = child.stdin.take().expect("it is piped");
    // If this fails the process has ended, and its status says more.
    let _ = input.write_all(&bytes).await;
    drop((input, bytes));
    let (stdout, mut output) = (child.stdout.take().expect("it is piped"), Vec::new());
    let most = (most_code as u64).saturating_add(1);
    stdout.take(most).read_to_end(&mut output).await?;
    if output.len() > most_code {
        return Ok((None, Vec::new()));
    }
    Ok((Some(child.wait().await?), output))
}

/// As [`compile`], on one core and within the limits. Dropping the future kills the process.
pub(super) async fn compile_apart(bytes: Vec<u8>, most_code: usize) -> Result<Vec<u8>, String> {
    let memory = TENANT_COMPILE_BYTES.min(container::spare_memory() / 10 * 9) / MIB * MIB;
    let not_now = |error: io::Error| format!("cannot be compiled now: {}", error.kind());
    let no_room = || "cannot be compiled in the memory that the host has to spare".to_owned();
    let child = Command::new(own_program().map_err(not_now)?)
        .args([COMMAND, &memory.to_string()])
        .env("RAYON_NUM_THREADS", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(not_now)?;
    let crowded = until_crowded(child.id());
    let (status, output) = tokio::select! {
        ended = exchange(child, bytes, most_code) => ended.map_err(not_now)?,
        () = crowded => return Err(no_room()),
        () = tokio::time::sleep(TENANT_COMPILE_TIME) => {
            return Err(format!("is over the limit of {TENANT_COMPILE_TIME:?} for a compile"));
        }
    };
    match status.ok_or_else(|| too_much_code(most_code))?.code() {
        Some(0) => Ok(output),
        Some(REFUSED) => Err(text::message(&String::from_utf8_lossy(&output))),
        _ => Err(no_room()),
    }
}
