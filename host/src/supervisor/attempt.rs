//! A step towards a pipeline's start that is tried in the background until it works.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tracing::{error, info};

use crate::base::backoff::Backoff;
use crate::base::task::AbortOnDrop;
use crate::cluster::lease::Standing;
use crate::engine::FINITE_TRIES;

const AFTER_FAILURE: Backoff = Backoff {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(5),
};
/// How soon a host notices that another has let go of a folder's lock.
const LOCK_INTERVAL: Duration = Duration::from_millis(200);

/// What a pipeline must get before it runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Lease,
    /// Or the lock of a folder.
    State,
    List,
}

impl Need {
    /// As a reason in the status and the metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lease => "lease",
            Self::State => "state",
            Self::List => "list",
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Obstacle {
    pub need: Need,
    pub message: String,
    /// Whether a run that must end should give up.
    pub is_lasting: bool,
    /// Another host has the lock, and so runs the pipeline. The message names it.
    pub is_another_host: bool,
}

/// Why a planned pipeline has not started.
#[derive(Clone, PartialEq)]
pub enum Wait {
    /// It needs only time, for what this says.
    Busy(String),
    /// This Pod or machine has its Lease.
    HeldBy(String),
    Failing(Obstacle),
}

impl From<Standing> for Wait {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::HeldBy(host) => Self::HeldBy(host),
            Standing::Undecided => Self::Busy("no one holds its Lease".to_owned()),
            Standing::Failing(message) => Self::Failing(Obstacle {
                need: Need::Lease,
                message,
                is_lasting: false,
                is_another_host: false,
            }),
        }
    }
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Busy(message) | Self::Failing(Obstacle { message, .. }) => f.write_str(message),
            Self::HeldBy(host) => write!(f, "{host} holds its Lease"),
        }
    }
}

/// Dropping it ends the tries.
pub struct Attempt<T> {
    wait: Arc<Mutex<Wait>>,
    result: oneshot::Receiver<T>,
    _task: AbortOnDrop,
}

/// How the work of an [`Attempt`] tells what holds it up.
pub struct Tries {
    pipeline: String,
    wait: Arc<Mutex<Wait>>,
    changed: Arc<Notify>,
    failures: u32,
}

impl<T: Send + 'static> Attempt<T> {
    /// `changed` is notified whenever [`Attempt::wait`] or [`Attempt::take`] has news.
    pub fn spawn<Work: Future<Output = T> + Send + 'static>(
        pipeline: &str,
        doing: &str,
        changed: &Arc<Notify>,
        work: impl FnOnce(Tries) -> Work,
    ) -> Self {
        let wait = Arc::new(Mutex::new(Wait::Busy(doing.to_owned())));
        let work = work(Tries {
            pipeline: pipeline.to_owned(),
            wait: wait.clone(),
            changed: changed.clone(),
            failures: 0,
        });
        let (done, result) = oneshot::channel();
        let changed = changed.clone();
        let task = tokio::spawn(async move {
            // The attempt may have been dropped.
            let _ = done.send(work.await);
            changed.notify_one();
        });
        Self {
            wait,
            result,
            _task: AbortOnDrop(task),
        }
    }

    pub fn wait(&self) -> Wait {
        self.wait.lock().clone()
    }

    pub fn take(&mut self) -> Option<T> {
        self.result.try_recv().ok()
    }
}

impl Tries {
    pub fn set(&self, wait: Wait) {
        let last = std::mem::replace(&mut *self.wait.lock(), wait.clone());
        if let Wait::Failing(obstacle) = &wait
            && last.to_string() != obstacle.message
        {
            let (pipeline, need) = (&self.pipeline, obstacle.need.as_str());
            let error = &obstacle.message;
            if obstacle.is_another_host {
                info!(pipeline, "waiting, since {error}");
            } else {
                error!(pipeline, error, "the pipeline waits for its {need}");
            }
        }
        if last != wait {
            self.changed.notify_one();
        }
    }

    /// Ends when it is time for the next try.
    pub async fn failed(&mut self, need: Need, message: String) {
        self.failures = self.failures.saturating_add(1);
        self.set(Wait::Failing(Obstacle {
            need,
            message,
            is_lasting: self.failures >= FINITE_TRIES,
            is_another_host: false,
        }));
        let delay = AFTER_FAILURE.delay(self.failures, &mut fastrand::Rng::new());
        tokio::time::sleep(delay).await;
    }

    /// As [`Tries::failed`], where another host has the lock. Even a run that ends waits for that.
    pub async fn locked_out(&self, message: String) {
        self.set(Wait::Failing(Obstacle {
            need: Need::State,
            message,
            is_lasting: false,
            is_another_host: true,
        }));
        tokio::time::sleep(LOCK_INTERVAL).await;
    }

    pub fn succeeded(self) {
        if let Wait::Failing(Obstacle {
            need,
            is_another_host: false,
            ..
        }) = &*self.wait.lock()
        {
            let need = need.as_str();
            info!(pipeline = self.pipeline, "the {need} works again");
        }
    }
}
