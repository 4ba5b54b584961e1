//! The cache of one feed, and how its list and watch are going.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::list_watch::Forbidden;
use super::{ApiError, Encoding};
use crate::engine::FINITE_TRIES;
use crate::engine::cache::Cache;
use crate::model::projection::protobuf::Unfit;
use crate::model::{Feed, Fields, Resource};

pub struct Informer {
    pub feed: Feed,
    pub progress: Mutex<Progress>,
    /// The cache is wanted as new as a list that begins after this.
    wanted_after: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
pub struct Progress {
    pub cache: Cache,
    /// The fields that every cached object has; `None` before the first whole list.
    pub listed_fields: Option<Arc<Fields>>,
    /// The cache is at least as new as a list that began then.
    pub(super) listed_at: Option<Instant>,

    pub lists: u64,
    /// The encoding of the server's last answer.
    pub encoding: Option<Encoding>,
    /// Why that answer was JSON, if it was.
    pub json_because: Option<String>,
    /// Set once the server's protobuf could not give these fields.
    pub(super) unfit: Option<(Arc<Fields>, Unfit)>,
    /// Objects that were over a limit or unreadable.
    pub skipped: u64,
    /// Set from a failed request until one works.
    pub failure: Option<RequestFailure>,
    /// Set while RBAC forbids an optional feed.
    pub forbidden: Option<Forbidden>,
    /// Set while the server has the kind only at this other version.
    pub moved_to: Option<Resource>,
    pub last_contact: Option<Instant>,
    pub(super) permission: Permission,
    /// The resourceVersion that the watch has reached, if that is a number.
    pub(super) watched_until: Option<u64>,
}

/// What the server has said of a tenant's right to a feed. A host's own feeds are `Unknown` throughout, and
/// their caches stay in use when a request is refused.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Permission {
    #[default]
    Unknown,
    /// Since then.
    Given(Instant),
    /// The cache holds what the tenant may no longer read.
    Withdrawn,
}

pub struct RequestFailure {
    /// The error of the last request.
    pub error: ApiError,
    /// The same for an operator, with what was being done.
    pub message: String,
    /// How many requests have failed in a row.
    pub count: u32,
}

impl RequestFailure {
    /// Whether a run that must end should give up on it.
    pub(super) fn is_lasting(&self) -> bool {
        self.count >= FINITE_TRIES || matches!(self.error.code(), Some(400 | 401 | 403))
    }
}

impl Informer {
    pub(super) fn new(feed: Feed) -> Self {
        Self {
            feed,
            progress: Mutex::default(),
            wanted_after: watch::Sender::default(),
        }
    }

    /// Has the cache made at least as new as a list that begins after `moment`, unless it is.
    pub(super) fn ask_for_list_after(&self, moment: Instant) {
        self.wanted_after
            .send_modify(|wanted| *wanted = Some(moment).max(*wanted));
    }

    pub(super) fn is_listed_after(&self, moment: Instant) -> bool {
        self.progress.lock().listed_at >= Some(moment)
    }

    pub(super) fn owes_list(&self) -> bool {
        let wanted_after = *self.wanted_after.borrow();
        wanted_after.is_some_and(|moment| !self.is_listed_after(moment))
    }

    /// Ends when it [owes a list](Self::owes_list).
    pub(super) async fn list_is_asked_for(&self) {
        let mut asked = self.wanted_after.subscribe();
        while !self.owes_list() {
            // It fails only without a sender, and `self` has one.
            let _ = asked.changed().await;
        }
    }

    /// For an informer of Namespaces: `feed` in each of them, sorted.
    pub fn split(&self, feed: &Feed) -> Vec<Feed> {
        let namespaces = self.progress.lock().cache.objects();
        let mut feeds = Vec::from_iter(namespaces.iter().map(|it| feed.in_namespace(it.key())));
        feeds.sort_unstable();
        feeds
    }

    /// The tenant's pipeline that it serves, for the log.
    pub fn pipeline(&self) -> Option<String> {
        self.feed.tenant.as_ref().map(ToString::to_string)
    }

    /// Whether the server has refused a tenant a request, after it had allowed it the feed.
    pub fn has_lost_its_right(&self) -> bool {
        self.progress.lock().permission == Permission::Withdrawn
    }

    /// Since when a tenant has had the right to the feed.
    pub(super) fn allowed_since(&self) -> Option<Instant> {
        match self.progress.lock().permission {
            Permission::Given(since) => Some(since),
            Permission::Unknown | Permission::Withdrawn => None,
        }
    }

    /// Whether a pipeline that needs these fields may subscribe. A tenant's must also have the right to watch.
    pub(super) fn is_usable(&self, fields: &Fields) -> bool {
        let needs_permission = self.feed.tenant.is_some() && !self.feed.optional;
        self.has_listed(fields) && (!needs_permission || self.allowed_since().is_some())
    }

    /// Whether the cache holds a whole list, with at least these fields.
    pub fn has_listed(&self, fields: &Fields) -> bool {
        let progress = self.progress.lock();
        progress
            .listed_fields
            .as_ref()
            .is_some_and(|listed| listed.covers(fields))
    }
}
