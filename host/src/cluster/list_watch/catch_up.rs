//! Making sure that a cache has every change up to now, with no new list of its objects.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::ListWatch;
use super::reader::{Interruption, Reader};
use super::watch::Position;
use crate::cluster::{ApiError, Informer};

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
        reader: &Mutex<Reader>,
        position: &mut Position,
    ) -> Result<(), ApiError> {
        let started = Instant::now();
        self.publish();
        let page = loop {
            // With the watch's own fields, so that `status` goes on showing its encoding.
            let fields = reader.lock().fields.clone();
            let same_reader = &mut self.reader(&fields);
            match self.list_page(same_reader, Some(1), "", &|_| {}).await {
                Ok(page) => break page,
                Err(Interruption::Failed(error)) => return Err(error),
                Err(Interruption::OtherEncoding) => {}
            }
        };
        let number = |version: &str| version.parse::<u64>().ok();
        let present = page.resource_version.as_deref().and_then(number);
        while number(&position.resource_version) < present {
            let version_before = position.resource_version.clone();
            self.watch(reader, position, SHORT_WATCH).await?;
            if position.resource_version == version_before {
                break;
            }
        }
        self.informer.catching_up.note_reached(started);
        Ok(())
    }
}
