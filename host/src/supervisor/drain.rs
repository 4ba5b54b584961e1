//! Stopping a running pipeline: it drains, and its last call is then cut short if need be.

use std::time::{Duration, Instant};

use tracing::error;

use super::thread::PipelineThread;
use super::{RunningPipeline, StopFlag};

/// A call that takes this long is no progress.
const LONGEST_CALL: Duration = Duration::from_secs(10);
/// How long the call in hand may go on once the drain is over.
const LAST_CALL_TIME: Duration = Duration::from_secs(2);
/// How long the pipeline then gets to notice that its requests are cut off, and to save.
const CLOSING_TIME: Duration = Duration::from_secs(3);
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Drain {
    pub deadline: Instant,
    /// Set by a second signal, or when stdout is closed.
    pub cut_short: StopFlag,
}

impl Drain {
    pub fn within(time: Duration) -> Self {
        Self {
            deadline: Instant::now() + time,
            cut_short: StopFlag::default(),
        }
    }

    /// Ends the pipeline. Returns whether all that it handled is committed and saved.
    pub(super) async fn run(
        &self,
        running: &RunningPipeline,
        thread: &PipelineThread,
        cut_off_effects: impl FnOnce(),
    ) -> bool {
        let mut answer = thread.finish(self.deadline, self.cut_short.clone());
        let cut_off = async {
            self.until_over(running).await;
            tokio::time::sleep(LAST_CALL_TIME).await;
            cut_off_effects();
            tokio::time::sleep(CLOSING_TIME).await;
        };
        tokio::select! {
            has_closed = &mut answer => return has_closed.unwrap_or(false),
            () = cut_off => {}
        }
        let (pipeline, changes) = (&running.shared.name, running.shared.undelivered());
        error!(
            pipeline,
            changes, "stopped in the middle of a call, with changes that are not delivered"
        );
        false
    }

    async fn until_over(&self, running: &RunningPipeline) {
        let mut progress = running.shared.progress();
        let mut last_progress = Instant::now();
        while !self.cut_short.is_set()
            && Instant::now() < self.deadline.min(last_progress + LONGEST_CALL)
        {
            tokio::time::sleep(CHECK_INTERVAL).await;
            if running.shared.progress() != progress {
                progress = running.shared.progress();
                last_progress = Instant::now();
            }
        }
    }
}
