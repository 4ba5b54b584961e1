//! What one watch needs to have cached.

use std::sync::Arc;

use crate::base::meter::Meter;
use crate::model::{Feed, Fields};

#[derive(Clone)]
pub struct CacheRequest {
    /// One per namespace, or one for all.
    pub feeds: Vec<Feed>,
    pub fields: Arc<Fields>,
    /// With a namespace selector, the Namespaces that match it.
    pub namespaces: Option<Feed>,
    /// The role does not allow its one feed, of all namespaces. So there is a feed like it for each
    /// of `namespaces`, for as long as that matches.
    pub is_split: bool,
    /// For a tenant: the meter of its Pipeline, and how many of that one's watches may share these feeds.
    pub metered: Option<(Arc<Meter>, usize)>,
}

impl CacheRequest {
    /// With no namespace selector.
    pub fn new(feeds: Vec<Feed>, fields: Arc<Fields>) -> Self {
        Self {
            feeds,
            fields,
            namespaces: None,
            is_split: false,
            metered: None,
        }
    }

    pub(super) fn meter(&self) -> Option<&Arc<Meter>> {
        self.metered.as_ref().map(|(meter, _)| meter)
    }

    /// Its `feeds`, and that of its `namespaces`.
    pub fn all_feeds(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.iter().chain(&self.namespaces)
    }

    /// The feed of all namespaces, if a selector is to choose among them.
    pub fn feed_to_select_from(&self) -> Option<&Feed> {
        match (&self.feeds[..], &self.namespaces) {
            ([feed], Some(_)) if feed.namespace.is_none() => Some(feed),
            _ => None,
        }
    }
}
