//! What must hold of the catalog, and of the posts that it got, when the soak ends.

use std::collections::{BTreeMap, BTreeSet};

use informlet_tests::catalog::{Answer, Entry, Post};
use informlet_tests::prelude::*;
use informlet_tests::wait::{patience, poll};

use crate::inventory::{Inventory, SETTLED};
use crate::replicas::Replicas;

type Objects = BTreeMap<String, Entry>;

/// Waits for the replicas to catch up. Panics unless every check passes, and names each that fails.
pub fn expect_inventory(inventory: &Inventory, catalog: &Catalog, replicas: &Replicas) {
    let expected = inventory.objects();
    let has_caught_up = || replicas.is_idle() && catalog.objects() == expected;
    let caught_up = poll(patience(), || has_caught_up().then_some(()));

    let (posts, accepted) = (catalog.posts(), catalog.accepted());
    let refused = posts.len() - accepted.len();
    let is_unanswered = |post: &&Post| post.answer == Answer::AcceptInSilence;
    let unanswered = posts.iter().filter(is_unanswered).count();
    let repeated = accepted.len() - BTreeSet::from_iter(accepted.iter().map(|post| &post.id)).len();
    println!(
        "{} changes to the inventory, {} kills of replicas, {} rolls",
        inventory.changes, replicas.kills, replicas.rolls
    );
    println!(
        "{} posts: {refused} refused, {unanswered} unanswered, {repeated} repeated",
        posts.len()
    );

    let checks = [
        (
            "objects differ between the catalog and the cluster",
            differences(&catalog.objects(), &expected),
        ),
        (
            "objects were posted, are gone, and got no `deleted`",
            lost_deletes(&accepted, &expected),
        ),
        (
            "objects never changed, and were posted again",
            reposted(&posts),
        ),
        ("changes were posted with several ids", unstable_ids(&posts)),
    ];
    let mut failures = Vec::new();
    for (fault, cases) in checks {
        if let Some(first) = cases.first() {
            failures.push(format!("{} {fault}, such as {first}", cases.len()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(caught_up.is_some(), "the leader still has work");
    println!("the catalog equals the cluster, and no takeover posted the inventory again");
    assert!(
        replicas.kills > 0 && replicas.rolls > 0 && refused > 0 && unanswered > 0,
        "too short to show anything"
    );
}

fn text<'a>(post: &'a Post, key: &str) -> &'a str {
    post.record[key].as_str().unwrap()
}

fn differences(catalog: &Objects, cluster: &Objects) -> Vec<String> {
    let mut differences = Vec::new();
    for name in BTreeSet::from_iter(catalog.keys().chain(cluster.keys())) {
        let (has, wanted) = (catalog.get(name), cluster.get(name));
        if has != wanted {
            differences.push(format!("{name}, which is {has:?} and should be {wanted:?}"));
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
    let mut counts = BTreeMap::<_, usize>::new();
    for post in posts {
        *counts.entry(text(post, "name")).or_default() += 1;
    }
    counts.retain(|name, count| name.starts_with(SETTLED) && *count > 1);
    let describe = |(name, count)| format!("{name}, {count} times in all");
    counts.into_iter().map(describe).collect()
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
