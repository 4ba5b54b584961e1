//! A plugin's log lines, stdout and stderr: cut, escaped and rate-limited.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::{debug, error, info, warn};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::crash::Crash;
use crate::base::backoff::TokenBucket;
use crate::base::{limits, text};
use crate::engine::pipeline::Shared;

const FLOOD_WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The log of one pipeline's plugin. It outlives the plugin's instances, so that a restart does not
/// reset the rate limit.
pub struct PluginLog {
    /// `None` if nothing is logged.
    pipeline: Option<Arc<Shared>>,
    /// They are hidden wherever the plugin repeats them.
    secrets: Arc<[String]>,
    rate_limit: Arc<Mutex<RateLimit>>,
    captured: Mutex<Captured>,
}

struct RateLimit {
    bucket: TokenBucket,
    last_flood_warning: Option<Instant>,
}

/// What is kept of the plugin's output during one call.
#[derive(Default)]
struct Captured {
    /// The line that each stream has begun and not yet ended.
    stdout_line: Vec<u8>,
    stderr_line: Vec<u8>,
    /// The last error that the plugin logged, and its stderr since. It may explain a trap.
    error_output: String,
    /// It is not logged line by line, since the trap that follows has it.
    crash: Option<Crash>,
}

#[derive(Clone, Copy, PartialEq)]
enum Channel {
    Stdout,
    Stderr,
}

impl Captured {
    fn open_line(&mut self, channel: Channel) -> &mut Vec<u8> {
        match channel {
            Channel::Stdout => &mut self.stdout_line,
            Channel::Stderr => &mut self.stderr_line,
        }
    }

    /// Adds to the open line. Only one byte past the limit is kept, which shows that it was cut.
    fn extend_line(&mut self, channel: Channel, bytes: &[u8]) {
        let line = self.open_line(channel);
        let room = (limits::MESSAGE_BYTES + 1).saturating_sub(line.len());
        line.extend(bytes.iter().take(room));
    }

    /// Returns whether `line` begins the report of a crash, or comes after that.
    fn take_if_crash(&mut self, line: &str) -> bool {
        match &mut self.crash {
            Some(crash) => crash.add(line),
            None => self.crash = Crash::beginning_with(line),
        }
        self.crash.is_some()
    }

    /// Ends the open line, and returns it unless it is blank or tells of a crash.
    fn take_line(&mut self, channel: Channel) -> Option<String> {
        let bytes = std::mem::take(self.open_line(channel));
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        if line.is_empty() {
            return None;
        }
        if channel == Channel::Stderr && self.take_if_crash(&line) {
            return None;
        }
        if channel == Channel::Stderr && self.error_output.len() < limits::MESSAGE_BYTES {
            let joined = format!("{} {}", self.error_output, text::message(&line));
            self.error_output = joined.trim_start().to_owned();
        }
        Some(line)
    }
}

impl PluginLog {
    pub fn new(pipeline: &Arc<Shared>, secrets: &[String]) -> Arc<Self> {
        Arc::new(Self {
            secrets: secrets.into(),
            ..Self::for_pipeline(Some(pipeline.clone()))
        })
    }

    /// Logs nothing, and only keeps the error output. This is for an instance that is just asked
    /// what it wants: the plugin is started again to run, and would say everything twice.
    pub fn muted() -> Arc<Self> {
        Arc::new(Self::for_pipeline(None))
    }

    /// The log of an instance that runs beside this one's. They share one rate limit.
    pub fn sibling(&self) -> Arc<Self> {
        Arc::new(Self {
            pipeline: self.pipeline.clone(),
            secrets: self.secrets.clone(),
            rate_limit: self.rate_limit.clone(),
            captured: Mutex::default(),
        })
    }

    fn for_pipeline(pipeline: Option<Arc<Shared>>) -> Self {
        Self {
            pipeline,
            secrets: Arc::default(),
            rate_limit: Arc::new(Mutex::new(RateLimit {
                bucket: TokenBucket::new(limits::LOG_LINES_PER_SECOND, limits::LOG_BURST),
                last_flood_warning: None,
            })),
            captured: Mutex::default(),
        }
    }

    pub fn write(&self, level: &str, line: &str) {
        if level == "debug" && !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        if level == "error" {
            let (mut captured, line) = (self.captured.lock(), text::message(line));
            if captured.take_if_crash(&line) {
                return;
            }
            captured.error_output = line;
        }
        let Some(shared) = &self.pipeline else {
            return;
        };
        let pipeline = shared.name.as_str();
        if !self.admit_line(shared) {
            return;
        }
        let line = text::without_secrets(&text::message(line), &self.secrets);
        match level {
            "error" => error!(pipeline, source = "plugin", "{line}"),
            "warn" => warn!(pipeline, source = "plugin", "{line}"),
            "debug" => debug!(pipeline, source = "plugin", "{line}"),
            _ => info!(pipeline, source = "plugin", "{line}"),
        }
        if level == "warn" {
            shared.note_plugin_warning(line);
        }
    }

    /// Whether the rate limit allows one more line. While it does not, a warning says so at intervals.
    fn admit_line(&self, shared: &Shared) -> bool {
        let now = Instant::now();
        let mut limit = self.rate_limit.lock();
        if limit.bucket.try_take(now) {
            return true;
        }
        if limit
            .last_flood_warning
            .is_none_or(|at| now - at >= FLOOD_WARNING_INTERVAL)
        {
            limit.last_flood_warning = Some(now);
            shared.note_log_flood();
            warn!(
                pipeline = shared.name,
                "dropping log lines: the plugin is over the limit of {} a second",
                limits::LOG_LINES_PER_SECOND
            );
        }
        false
    }

    fn write_stream(&self, channel: Channel, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.captured.lock().extend_line(channel, piece);
            if piece.ends_with(b"\n") {
                self.end_line(channel);
            }
        }
    }

    fn end_line(&self, channel: Channel) {
        let Some(line) = self.captured.lock().take_line(channel) else {
            return;
        };
        let level = match channel {
            Channel::Stdout => "info",
            Channel::Stderr => "warn",
        };
        self.write(level, &line);
    }

    /// Logs any unfinished lines, and returns the plugin's error output from the call that has ended.
    pub fn end_call(&self, has_trapped: bool) -> String {
        self.end_line(Channel::Stdout);
        self.end_line(Channel::Stderr);
        let captured = std::mem::take(&mut *self.captured.lock());
        let crash = captured.crash.map(|crash| crash.line());
        if let Some(line) = crash.as_ref().filter(|_| !has_trapped) {
            self.write("warn", line);
        }
        let last_words = crash.unwrap_or(captured.error_output);
        if last_words.is_empty() {
            return last_words;
        }
        text::without_secrets(&last_words, &self.secrets)
    }
}

/// A plugin's stdout or stderr, as WASI sees it.
#[derive(Clone)]
pub struct Stream {
    log: Arc<PluginLog>,
    channel: Channel,
}

impl Stream {
    pub fn stdout(log: Arc<PluginLog>) -> Self {
        Self {
            log,
            channel: Channel::Stdout,
        }
    }

    pub fn stderr(log: Arc<PluginLog>) -> Self {
        Self {
            log,
            channel: Channel::Stderr,
        }
    }
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Used by WASI 0.3 only, which is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.write_stream(self.channel, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}
