//! Tells a consumer that its files changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::json;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::{Effects, Files, Folder, http};
use crate::config::{HttpGrant, Reload, Text};
use crate::limits;

const FIRST_DELAY: Duration = Duration::from_millis(200);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum ReloadTarget {
    Request {
        method: ::http::Method,
        grant: HttpGrant,
    },
    Signal {
        pid_file: PathBuf,
        signal: Signal,
    },
}

impl ReloadTarget {
    pub fn new(reload: &Reload, folder: &Path) -> Result<Self, String> {
        let read = |text: &Text| {
            let mut text = text.clone();
            text.anchor(folder);
            text.read()
        };
        let read_or = |text: &Option<Text>, default: &str| {
            text.as_ref().map_or_else(|| Ok(default.to_owned()), read)
        };
        match reload.clone() {
            Reload { url: Some(url), pid_file: None, signal: None, method, headers, basic_auth } => {
                Ok(Self::Request { method: http::method(&read_or(&method, "POST")?)?, grant: HttpGrant { url, headers, basic_auth } })
            }
            Reload { pid_file: Some(pid_file), url: None, method: None, basic_auth: None, headers, signal } if headers.is_empty() => {
                let name = read_or(&signal, "HUP")?.to_uppercase();
                let signal = match name.strip_prefix("SIG").unwrap_or(&name) {
                    "HUP" => Signal::HUP,
                    "USR1" => Signal::USR1,
                    "USR2" => Signal::USR2,
                    "INT" => Signal::INT,
                    "TERM" => Signal::TERM,
                    "QUIT" => Signal::QUIT,
                    "WINCH" => Signal::WINCH,
                    _ => return Err(format!("unknown signal {name:?}; use HUP, USR1, USR2, INT, TERM, QUIT or WINCH")),
                };
                Ok(Self::Signal { pid_file: folder.join(read(&pid_file)?), signal })
            }
            _ => Err("give either `url` (with `method`, `headers`, `basicAuth`) or `pidFile` (with `signal`)".to_owned()),
        }
    }

    /// Returns whether there was a consumer to tell.
    async fn tell(&self) -> Result<bool, String> {
        match self {
            Self::Request { method, grant } => {
                let request = http::request(
                    grant,
                    method.clone(),
                    "",
                    ::http::HeaderMap::new(),
                    Vec::new(),
                );
                let response = http::send(
                    request.map_err(|refusal| refusal.message)?,
                    limits::REQUEST_TIME,
                    limits::RESPONSE_BYTES,
                )
                .await;
                let status = response.map_err(|refusal| refusal.message)?.status;
                if status.is_success() {
                    Ok(true)
                } else {
                    Err(format!("the consumer answered {status}"))
                }
            }
            Self::Signal { pid_file, signal } => {
                let text = match std::fs::read_to_string(pid_file) {
                    Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(false),
                    other => other
                        .map_err(|error| format!("cannot read {}: {error}", pid_file.display()))?,
                };
                // Zero and below would signal whole groups.
                let pid = text
                    .split_whitespace()
                    .next()
                    .and_then(|pid| pid.parse().ok())
                    .filter(|pid| *pid > 0)
                    .and_then(Pid::from_raw);
                let pid =
                    pid.ok_or_else(|| format!("{} holds no process id", pid_file.display()))?;
                rustix::process::kill_process(pid, *signal).map_err(|error| {
                    format!(
                        "cannot signal the process in {}: {error}",
                        pid_file.display()
                    )
                })?;
                Ok(true)
            }
        }
    }
}

/// Reloads beside the pipeline, so that a consumer that is down holds nothing up.
pub struct Reloader {
    target: ReloadTarget,
    wake: Arc<Notify>,
    task: Option<tokio::task::JoinHandle<()>>,
}

impl Reloader {
    pub fn new(target: ReloadTarget, effects: &Effects, runtime: &tokio::runtime::Handle) -> Self {
        let wake = Arc::new(Notify::new());
        let task = match &effects.files {
            Files::Folder(folder) if effects.performs.reloads => Some(runtime.spawn(run(
                effects.pipeline.name.clone(),
                target.clone(),
                folder.clone(),
                wake.clone(),
            ))),
            _ => None,
        };
        Self { target, wake, task }
    }

    /// Even a commit that changed nothing looks for a reload that an earlier run still owed.
    pub(super) fn committed(&self, effects: &Effects, changed: bool) -> Result<(), String> {
        self.wake.notify_one();
        if !changed || effects.performs.requests {
            return Ok(());
        }
        let details = match &self.target {
            ReloadTarget::Request { method, .. } => json!({ "method": method.as_str() }),
            ReloadTarget::Signal { pid_file, .. } => {
                json!({ "pidFile": pid_file.to_string_lossy() })
            }
        };
        effects
            .preview("reload", &details)
            .map_err(|refusal| refusal.message)
    }
}

impl Drop for Reloader {
    fn drop(&mut self) {
        self.task.iter().for_each(tokio::task::JoinHandle::abort);
    }
}

/// Makes the reload that is owed, if one is.
pub async fn settle(
    pipeline: &str,
    target: &ReloadTarget,
    folder: &Arc<Folder>,
) -> Result<(), String> {
    let (asked, told) = (folder.clone(), folder.clone());
    let Ok(Some(token)) = tokio::task::spawn_blocking(move || asked.pending_reload()).await else {
        return Ok(());
    };
    if target.tell().await? {
        info!(pipeline, "reloaded");
    }
    tokio::task::spawn_blocking(move || told.reloaded(token))
        .await
        .map_err(|error| error.to_string())?
}

async fn run(pipeline: String, target: ReloadTarget, folder: Arc<Folder>, wake: Arc<Notify>) {
    loop {
        wake.notified().await;
        let mut delay = FIRST_DELAY;
        while let Err(error) = settle(&pipeline, &target, &folder).await {
            warn!(
                pipeline,
                error,
                delay_ms = delay.as_millis() as u64,
                "reload failed"
            );
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(LONGEST_DELAY);
        }
    }
}
