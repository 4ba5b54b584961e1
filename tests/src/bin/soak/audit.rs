//! What must hold of a catalog, and of the posts that it got, when the cluster has come to rest.

use std::collections::{BTreeMap, BTreeSet};

use informlet_tests::catalog::{Answer, Entry, Post};
use informlet_tests::wait::{patience, poll};

use crate::feeds::Feed;
use crate::inventory::SETTLED;

pub type Objects = BTreeMap<String, Entry>;

/// Waits until the feed `is_idle`, and its catalog equals `cluster` in all but the `excused` objects.
pub fn expect_equal(
    feed: &Feed,
    cluster: &Objects,
    excused: &BTreeSet<String>,
    is_idle: impl Fn() -> bool,
) {
    let differing = || {
        let mut differing = differences(&feed.catalog.objects(), cluster);
        differing.retain(|name, _| !excused.contains(name));
        Vec::from_iter(differing.into_values())
    };
    let has_caught_up = || is_idle() && differing().is_empty();
    let caught_up = poll(patience(), || has_caught_up().then_some(()));
    let fault = "objects differ between the catalog and the cluster";
    expect_none(feed, [(fault, differing())]);
    assert!(caught_up.is_some(), "{} still has work", feed.name);
}

/// Checks the posts since they were last taken, and takes them. No restore may lie among them.
pub fn expect_sound_posts(feed: &Feed, cluster: &Objects) -> Vec<Post> {
    let (accepted, posts) = (feed.catalog.accepted(), feed.catalog.take_posts());
    let repeated = accepted.len() - BTreeSet::from_iter(accepted.iter().map(|post| &post.id)).len();
    println!(
        "{}: {} posts, {} refused, {} unanswered, {repeated} repeated",
        feed.name,
        posts.len(),
        posts.len() - accepted.len(),
        posts.iter().filter(|post| is_unanswered(post)).count(),
    );
    let checks = [
        (
            "objects were posted, are gone, and got no `deleted`",
            lost_deletes(&accepted, cluster),
        ),
        (
            "objects never changed, and were posted again",
            reposted(&posts),
        ),
        ("changes were posted with several ids", unstable_ids(&posts)),
        ("posts went back in time", steps_back(&accepted)),
    ];
    expect_none(feed, checks);
    posts
}

pub fn is_unanswered(post: &Post) -> bool {
    post.answer == Answer::AcceptInSilence
}

/// Panics unless every check has no case, and names each that has.
fn expect_none<'a>(feed: &Feed, checks: impl IntoIterator<Item = (&'a str, Vec<String>)>) {
    let mut failures = Vec::new();
    for (fault, cases) in checks {
        if let Some(first) = cases.first() {
            failures.push(format!("{} {fault}, such as {first}", cases.len()));
        }
    }
    assert!(
        failures.is_empty(),
        "{}: {}",
        feed.name,
        failures.join("\n")
    );
}

fn text<'a>(post: &'a Post, key: &str) -> &'a str {
    post.record[key].as_str().unwrap()
}

/// By name, a description of each.
pub fn differences(actual: &Objects, expected: &Objects) -> BTreeMap<String, String> {
    let mut differences = BTreeMap::new();
    for name in actual.keys().chain(expected.keys()) {
        let (has, wanted) = (actual.get(name), expected.get(name));
        if has != wanted {
            let description = format!("{name}, which is {has:?} and should be {wanted:?}");
            differences.insert(name.clone(), description);
        }
    }
    differences
}

/// The catalog goes by name, so it cannot show that the delete of a recreated object was lost.
fn lost_deletes(accepted: &[Post], cluster: &Objects) -> Vec<String> {
    let mut names_by_uid = BTreeMap::new();
    for post in accepted {
        if text(post, "type") == "deleted" {
            names_by_uid.remove(text(post, "uid"));
        } else {
            names_by_uid.insert(text(post, "uid"), text(post, "name"));
        }
    }
    for entry in cluster.values() {
        names_by_uid.remove(entry.uid.as_str());
    }
    let describe = |(uid, name)| format!("{name} with the UID {uid}");
    names_by_uid.into_iter().map(describe).collect()
}

fn reposted(posts: &[Post]) -> Vec<String> {
    let names = BTreeSet::from_iter(posts.iter().map(|post| text(post, "name")));
    let settled = names.into_iter().filter(|name| name.starts_with(SETTLED));
    settled.map(str::to_owned).collect()
}

/// A stale cache shows as an older value, or as an object that comes back after its `deleted`. What a
/// kill repeats has the id that it had, and does not count.
fn steps_back(accepted: &[Post]) -> Vec<String> {
    const DELETED: u64 = u64::MAX;
    let mut ids = BTreeSet::new();
    let mut newest_by_uid = BTreeMap::new();
    let mut cases = Vec::new();
    for post in accepted.iter().filter(|post| ids.insert(&post.id)) {
        let (change, name) = (text(post, "type"), text(post, "name"));
        let value = Entry::of(&post.record["object"]).value;
        let reached = if change == "deleted" {
            DELETED
        } else {
            value.parse().unwrap()
        };
        if newest_by_uid.insert(text(post, "uid"), reached) > Some(reached) {
            cases.push(format!("{change} {name} {value}"));
        }
    }
    cases
}

/// No value is used twice, so two posts of one type and value are of one change.
fn unstable_ids(posts: &[Post]) -> Vec<String> {
    let mut ids = BTreeMap::<_, BTreeSet<_>>::new();
    for post in posts {
        let value = Entry::of(&post.record["object"]).value;
        let change = format!("{} {} {value}", text(post, "type"), text(post, "name"));
        ids.entry(change).or_default().insert(&post.id);
    }
    ids.retain(|_, ids| ids.len() > 1);
    ids.into_keys().collect()
}
