//! Being told to stop.

use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

use crate::base::console::stdout_closed;

/// Listens from now on, and ends at SIGTERM, at SIGINT, or when stdout is closed.
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = stdout_closed() => {}
        }
    })
}

/// Tells the tasks and threads of a run to end early. Its clones are one flag.
#[derive(Clone, Default)]
pub struct StopFlag(Arc<SetOnce<()>>);

impl StopFlag {
    pub fn set(&self) {
        // It fails only if it is set already.
        let _ = self.0.set(());
    }

    pub fn is_set(&self) -> bool {
        self.0.initialized()
    }

    pub async fn wait(&self) {
        self.0.wait().await;
    }
}
