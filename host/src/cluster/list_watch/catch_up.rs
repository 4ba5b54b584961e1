//! Making sure that a cache has every change up to now, with no new list of its objects.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::ListWatch;
use super::watch::Position;
use crate::cluster::{ApiError, Informer};
use crate::model::Fields;
use crate::model::projection::Projector;

/// The least that a server can be asked to keep a watch open.
const SHORT_WATCH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct CatchingUp {
    pub is_wanted: Notify,
    /// The cache has been shown to have every change before this.
    reached: watch::Sender<Option<Instant>>,
}

impl CatchingUp {
    pub fn note_reached(&self, moment: Instant) {
        self.reached.send_replace(Some(moment));
    }
}

impl Informer {
    /// Ends when the subscribers have been given every change from before this call. While the
    /// server cannot be reached, it does not end.
    pub async fn catch_up(&self) {
        let now = Some(Instant::now());
        let mut reached = self.catching_up.reached.subscribe();
        self.catching_up.is_wanted.notify_one();
        // It fails only without a sender, and `self` has one.
        let _ = reached.wait_for(|reached| *reached >= now).await;
    }
}

impl ListWatch {
    /// Watches on new connections, until the watch has passed the server's present resourceVersion
    /// or has nothing more to bring. The old connection may have been silent for long.
    pub(super) async fn catch_up(
        &self,
        projector: &Mutex<Projector>,
        position: &mut Position,
    ) -> Result<(), ApiError> {
        let started = Instant::now();
        self.publish();
        let mut names_only = self.projector(&Arc::new(Fields::identity()));
        let page = self
            .list_page(&mut names_only, Some(1), "", &|_| {})
            .await?;
        let number = |version: &str| version.parse::<u64>().ok();
        let present = page.resource_version.as_deref().and_then(number);
        while number(&position.resource_version) < present {
            let version_before = position.resource_version.clone();
            self.watch(projector, position, SHORT_WATCH).await?;
            if position.resource_version == version_before {
                break;
            }
        }
        self.informer.catching_up.note_reached(started);
        Ok(())
    }
}
