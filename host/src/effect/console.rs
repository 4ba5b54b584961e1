//! Stdout, shared by all pipelines, and the outputs that are printed instead of performed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;

use crate::pipeline::{AddressSet, File};

/// Held for a whole write, so that lines of different pipelines do not mix.
static STDOUT: Mutex<()> = Mutex::new(());
static CLOSED: tokio::sync::SetOnce<()> = tokio::sync::SetOnce::const_new();

/// Ends when a write finds that no one reads stdout any more.
pub async fn stdout_closed() {
    CLOSED.wait().await;
}

pub fn is_stdout_closed() -> bool {
    CLOSED.initialized()
}

#[derive(Clone)]
pub enum Console {
    Stdout,
    Memory(Arc<Mutex<Vec<u8>>>),
}

impl Console {
    /// Takes what was written out of `bytes`. A slow reader blocks the caller.
    pub fn write(&self, bytes: &mut Vec<u8>) -> Result<(), String> {
        if let Self::Memory(memory) = self {
            memory.lock().append(bytes);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        let _turn = STDOUT.lock();
        let mut written = 0;
        while written < bytes.len() {
            match rustix::io::write(std::io::stdout(), &bytes[written..]) {
                Ok(len) => written += len,
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => std::thread::sleep(std::time::Duration::from_millis(2)),
                Err(Errno::PIPE) => {
                    let _ = CLOSED.set(());
                    break;
                }
                Err(error) => {
                    bytes.drain(..written);
                    return Err(format!("cannot write to stdout: {error}"));
                }
            }
        }
        bytes.clear();
        Ok(())
    }
}

/// The state that printed effects would have left.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shadow {
    /// `None` for a file that is on disk and would have been removed.
    pub files: BTreeMap<String, Option<File>>,
    pub sets: BTreeMap<String, AddressSet>,
    pub objects: BTreeMap<String, serde_json::Value>,
}
