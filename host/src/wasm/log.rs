//! A plugin's log lines, stdout and stderr: cut, escaped and rate-limited.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::{debug, error, info, warn};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::queue::Bucket;
use crate::{limits, text};

/// It outlives instances, so that a restart brings no fresh allowance.
pub struct PluginLog {
    pipeline: String,
    /// Off while a plugin is only asked what it wants, since it is started again to run.
    audible: bool,
    state: Mutex<State>,
}

struct State {
    bucket: Bucket,
    last_flood_warning: Option<Instant>,
    /// The unfinished lines of stdout and stderr.
    partial: [Vec<u8>; 2],
    /// What it said on stderr, or last as an error, in this call. Before a trap that is its panic message.
    last_words: String,
}

impl PluginLog {
    pub fn new(pipeline: &str, audible: bool) -> Arc<Self> {
        let bucket = Bucket::new(limits::LOG_LINES_PER_SECOND, limits::LOG_BURST);
        let state = State {
            bucket,
            last_flood_warning: None,
            partial: Default::default(),
            last_words: String::new(),
        };
        Arc::new(Self {
            pipeline: pipeline.to_owned(),
            audible,
            state: Mutex::new(state),
        })
    }

    pub fn write(&self, level: &str, line: &str) {
        if level == "debug" && !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        let (pipeline, now) = (self.pipeline.as_str(), Instant::now());
        let mut state = self.state.lock();
        if level == "error" {
            state.last_words = text::message(line);
        }
        if !self.audible {
            return;
        }
        if !state.bucket.try_take(now) {
            if state
                .last_flood_warning
                .is_none_or(|at| (now - at).as_secs() >= 10)
            {
                state.last_flood_warning = Some(now);
                warn!(
                    pipeline,
                    "dropping log lines: the plugin is over the limit of {} a second",
                    limits::LOG_LINES_PER_SECOND
                );
            }
            return;
        }
        drop(state);
        let line = text::message(line);
        match level {
            "error" => error!(pipeline, source = "plugin", "{line}"),
            "warn" => warn!(pipeline, source = "plugin", "{line}"),
            "debug" => debug!(pipeline, source = "plugin", "{line}"),
            _ => info!(pipeline, source = "plugin", "{line}"),
        }
    }

    fn write_stream(&self, stream: usize, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let mut state = self.state.lock();
            let partial = &mut state.partial[stream];
            partial.extend(
                piece
                    .iter()
                    .take((limits::MESSAGE_BYTES + 1).saturating_sub(partial.len())),
            );
            drop(state);
            if piece.ends_with(b"\n") {
                self.end_line(stream);
            }
        }
    }

    fn end_line(&self, stream: usize) {
        let mut state = self.state.lock();
        let line = String::from_utf8_lossy(&std::mem::take(&mut state.partial[stream]))
            .trim_end()
            .to_owned();
        if line.is_empty() {
            return;
        }
        if stream == 1 && state.last_words.len() < limits::MESSAGE_BYTES {
            state.last_words = format!("{} {}", state.last_words, text::message(&line))
                .trim_start()
                .to_owned();
        }
        drop(state);
        self.write(["info", "warn"][stream], &line);
    }

    /// Ends a call, and returns the plugin's last words in it.
    pub fn end_call(&self) -> String {
        (0..2).for_each(|stream| self.end_line(stream));
        std::mem::take(&mut self.state.lock().last_words)
    }
}

/// Stdout (0) or stderr (1).
#[derive(Clone)]
pub struct Stream(pub Arc<PluginLog>, pub usize);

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
        self.0.write_stream(self.1, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}
