//! ConfigMaps that keep changing, and the check that a [`Catalog`] has heard of each change.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::catalog::{Answer, Catalog, Entry, Post};
use crate::client::Client;
use crate::kinds::Kind;
use crate::objects::{With, config_map};
use crate::outputs::summaries;
use crate::wait::{patience, poll, wait_until};

/// Each ConfigMap has the label `shelf`, with a number below this, so that pipelines can share them out.
pub const SHELVES: usize = 6;

/// How many ConfigMaps there are at first: enough to update and delete some all through a takeover.
pub const STOCK: usize = 240;

/// The time between two changes.
pub const PACE: Duration = Duration::from_millis(100);

/// No object changes twice between two calls of [`Self::wait_delivered`]. So the catalog must hear of
/// every change, even if no host ran when it was made.
pub struct Shop<'a> {
    client: &'a Client,
    namespace: &'a str,
    catalog: &'a Catalog,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// The objects that the catalog knows as they are.
    settled: VecDeque<String>,
    /// The type and the name of each change that the catalog is owed.
    owed: Vec<(&'static str, String)>,
    created: usize,
}

impl<'a> Shop<'a> {
    /// Creates the [`STOCK`] in the namespace.
    pub fn open(client: &'a Client, namespace: &'a str, catalog: &'a Catalog) -> Self {
        let shop = Self {
            client,
            namespace,
            catalog,
            books: Mutex::default(),
        };
        shop.change(STOCK);
        shop
    }

    /// Makes this many changes. Of every four, one is an update and one a delete, for as long as there
    /// are settled objects.
    pub fn change(&self, count: usize) {
        let mut books = self.books.lock().unwrap();
        for _ in 0..count {
            let change = match (books.owed.len() % 4, books.settled.front().cloned()) {
                (1, Some(name)) => {
                    let value = fastrand::u64(..).to_string();
                    self.send("PATCH", &name, &json!({"data": {"value": value}}));
                    books.settled.pop_front();
                    ("updated", name)
                }
                (3, Some(name)) => {
                    self.send("DELETE", &name, &json!({}));
                    books.settled.pop_front();
                    ("deleted", name)
                }
                _ => {
                    let name = format!("item-{}", books.created);
                    let shelf = (books.created % SHELVES).to_string();
                    let item = config_map(&format!("{}/{name}", self.namespace), "new");
                    self.send("POST", "", &item.with("metadata.labels.shelf", shelf));
                    books.created += 1;
                    ("added", name)
                }
            };
            books.owed.push(change);
        }
    }

    /// Keeps making changes from shortly before `action` until shortly after it.
    pub fn change_during<T>(&self, action: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            // The thread ends when this is dropped, also by a panic.
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
                    self.change(1);
                }
            });
            self.wait_for_changes(2 * SHELVES);
            let outcome = action();
            self.wait_for_changes(2 * SHELVES);
            outcome
        })
    }

    /// Within [`Self::change_during`], waits until this many more changes have been made.
    pub fn wait_for_changes(&self, count: usize) {
        let made = || self.books.lock().unwrap().owed.len();
        let enough = made() + count;
        wait_until("more changes", || made() >= enough);
    }

    /// Waits until the catalog has heard of each change since the last call. It must have had no other
    /// event, and must then equal the cluster. Gives how many requests repeated the id of an earlier one.
    #[track_caller]
    #[must_use]
    pub fn wait_delivered(&self) -> usize {
        let mut books = self.books.lock().unwrap();
        let owed = std::mem::take(&mut books.owed);
        let changes = Vec::from_iter(owed.iter().map(|(change, name)| format!("{change} {name}")));
        poll(patience(), || {
            let events = events(&self.catalog.accepted());
            without(&changes, &events).is_empty().then_some(())
        });

        let mut posts = self.catalog.take_posts();
        posts.retain(|post| post.answer == Answer::Accept);
        let events = events(&posts);
        let (lost, stray) = (without(&changes, &events), without(&events, &changes));
        assert!(
            lost.is_empty() && stray.is_empty(),
            "{} requests for {} changes\nlost: {lost:?}\nevents for no change: {stray:?}",
            posts.len(),
            changes.len()
        );
        let list = self.client.get(&(self.path("") + "?labelSelector=shelf"));
        assert_eq!(self.catalog.objects(), Entry::all_of(&list.unwrap().json()));

        let living = owed.into_iter().filter(|(change, _)| *change != "deleted");
        books.settled.extend(living.map(|(_, name)| name));
        posts.len() - events.len()
    }

    fn path(&self, name: &str) -> String {
        Kind::named("ConfigMap").path(&format!("{}/{name}", self.namespace))
    }

    fn send(&self, method: &str, name: &str, body: &Value) {
        let content_type = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let (path, body) = (self.path(name), body.to_string());
        let answer = self.client.send(method, &path, content_type, &body);
        answer.unwrap().json();
    }
}

/// The type and the name of each event, once for each id.
fn events(posts: &[Post]) -> Vec<String> {
    let by_id = BTreeMap::from_iter(posts.iter().map(|post| (&post.id, post.record.clone())));
    summaries(&Vec::from_iter(by_id.into_values()), &["type", "name"])
}

/// What is left of `lines` when one is taken away for each of `others`.
fn without(lines: &[String], others: &[String]) -> Vec<String> {
    let mut left = lines.to_vec();
    for other in others {
        if let Some(index) = left.iter().position(|line| line == other) {
            left.remove(index);
        }
    }
    left
}
