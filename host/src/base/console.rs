//! Stdout, which all pipelines share.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;

/// Held for a whole write, so that lines of different pipelines do not mix.
static STDOUT: Mutex<()> = Mutex::new(());
static CLOSED: tokio::sync::SetOnce<()> = tokio::sync::SetOnce::const_new();

/// How long to wait for the reader of a non-blocking stdout that is full.
const FULL_PIPE_DELAY: Duration = Duration::from_millis(2);

/// Ends when a write finds that no one reads stdout any more.
pub async fn stdout_closed() {
    CLOSED.wait().await;
}

pub fn is_stdout_closed() -> bool {
    CLOSED.initialized()
}

/// Where records and previews are printed.
#[derive(Clone)]
pub enum Console {
    Stdout,
    /// For `demo` and `plugin test`, which read the output back.
    Memory(Arc<Mutex<Vec<u8>>>),
}

impl Console {
    /// Takes what was written out of `bytes`, so after an error it holds the rest. A slow reader
    /// blocks the caller.
    pub fn write(&self, bytes: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Stdout => write_to_stdout(bytes),
            Self::Memory(memory) => {
                memory.lock().append(bytes);
                Ok(())
            }
        }
    }

    pub fn print(&self, text: String) -> Result<(), String> {
        self.write(&mut text.into_bytes())
    }
}

fn write_to_stdout(bytes: &mut Vec<u8>) -> Result<(), String> {
    if bytes.is_empty() {
        return Ok(());
    }
    let _turn = STDOUT.lock();
    let mut written = 0;
    while written < bytes.len() {
        match rustix::io::write(std::io::stdout(), &bytes[written..]) {
            Ok(len) => written += len,
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => std::thread::sleep(FULL_PIPE_DELAY),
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
