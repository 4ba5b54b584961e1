//! Who is to be woken when the set behind a name changes. A change costs nothing for the clients of
//! other sets.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A name less its port. One with a port's number may lead to any set of the same host.
fn host_of(name: &str) -> &str {
    name.rsplit_once(':').map_or(name, |(host, _)| host)
}

#[derive(Default)]
pub struct Followers {
    /// By host, and then by the number of the follower.
    by_host: Mutex<HashMap<String, HashMap<u64, Arc<Notify>>>>,
    next_number: AtomicU64,
}

impl Followers {
    pub fn join(&self) -> Follower<'_> {
        Follower {
            all: self,
            number: self.next_number.fetch_add(1, Ordering::Relaxed),
            hosts: BTreeSet::new(),
            changed: Arc::default(),
        }
    }

    pub fn wake_those_of(&self, names: &[String]) {
        let by_host = self.by_host.lock();
        for followers in names.iter().filter_map(|name| by_host.get(host_of(name))) {
            followers.values().for_each(|changed| changed.notify_one());
        }
    }

    pub fn wake_all(&self) {
        for followers in self.by_host.lock().values() {
            followers.values().for_each(|changed| changed.notify_one());
        }
    }
}

pub struct Follower<'a> {
    all: &'a Followers,
    number: u64,
    hosts: BTreeSet<String>,
    changed: Arc<Notify>,
}

impl Follower<'_> {
    /// From now on it follows these names, and no others. Look them up after this, to miss no change.
    pub fn follow<'n>(&mut self, names: impl IntoIterator<Item = &'n String>) {
        let hosts = BTreeSet::from_iter(names.into_iter().map(|name| host_of(name).to_owned()));
        let mut by_host = self.all.by_host.lock();
        for host in self.hosts.difference(&hosts) {
            if let Some(followers) = by_host.get_mut(host) {
                followers.remove(&self.number);
                if followers.is_empty() {
                    by_host.remove(host);
                }
            }
        }
        for host in hosts.difference(&self.hosts) {
            let followers = by_host.entry(host.clone()).or_default();
            followers.insert(self.number, self.changed.clone());
        }
        self.hosts = hosts;
    }

    /// Ends when one of its names may lead to something else.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.follow([]);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_the_followers_of_a_host_are_woken_and_one_that_goes_leaves_nothing() {
        let followers = Followers::default();
        let (mut of_web, mut of_db) = (followers.join(), followers.join());
        of_web.follow(&["web.shop:8080".to_owned()]);
        of_db.follow(&["db.shop".to_owned()]);

        followers.wake_those_of(&["web.shop:http".to_owned()]);
        assert!(of_web.changed().now_or_never().is_some());
        assert!(of_db.changed().now_or_never().is_none());

        drop((of_web, of_db));
        assert!(followers.by_host.lock().is_empty());
    }
}
