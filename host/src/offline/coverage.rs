//! `--from` takes what its input lacks for deleted. This refuses input that lacks it by mistake.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use anyhow::bail;
use serde_json::Value;
use tracing::subscriber::{NoSubscriber, with_default};

use super::input::{Input, Mention};
use super::replay::Replay;
use crate::base::clock::Clock;
use crate::base::console::Console;
use crate::base::text;
use crate::cluster::CacheRequest;
use crate::effect::Backends;
use crate::engine::RunMode;
use crate::model::{Feed, KindRef, Resource, builtin, group_of, id_of};
use crate::plan::Plan;
use crate::state::{self, FolderStorage, Location, Storage};

pub fn check(plan: &Plan, input: &Input) -> anyhow::Result<()> {
    for watch in &plan.watches {
        for mention in &input.mentions {
            check_mention(mention, &watch.resource)?;
        }
    }
    let pipeline = plan.name();
    if let Some(missed) = missed_kind(plan, input)
        && let Some(loss) = first_loss(plan, input)?
    {
        let Resource {
            api_version, kind, ..
        } = missed;
        let feeds = Vec::from_iter(required_feeds(plan).take(5).map(Feed::to_string));
        bail!(
            "the input has no object that pipeline {pipeline:?} watches ({}), so the run would {loss}\n\
             help: check the input's kinds, namespaces and labels; to mean that there are none, add `{{apiVersion: {api_version}, kind: {kind}List, items: []}}` to it",
            feeds.join("; ")
        );
    }
    if let Some(file) = input.remnants.first()
        && let Some(loss) = first_loss(plan, input)?
    {
        bail!(
            "{} is empty or has no whole object, and pipeline {pipeline:?} would {loss}\n\
             help: restore that file, or remove it if its objects are gone",
            text::message(file)
        );
    }
    Ok(())
}

/// Refuses a document that was most likely meant to be an object of the `watched` kind.
fn check_mention(mention: &Mention, watched: &Resource) -> anyhow::Result<()> {
    let Mention {
        api_version,
        kind,
        place,
        is_nameless,
    } = mention;
    let group = group_of(api_version);
    if *is_nameless && group == watched.group() {
        bail!(
            "not a Kubernetes object: it has no `metadata.name`; is the file cut short?\n  --> {place}"
        );
    }
    // The group of a custom kind has a dot, and may have any kind.
    let is_custom = group.contains('.') && !builtin::has_group(api_version);
    let as_written = KindRef {
        api_version: Some(api_version.clone()),
        kind: kind.clone(),
    };
    let exists = builtin::find(&as_written).is_some()
        || (*kind == watched.kind && group == watched.group())
        || builtin::has_kind(api_version, kind);
    let is_near = strsim::osa_distance(&kind.to_lowercase(), &watched.kind.to_lowercase()) <= 2;
    if !is_custom && !exists && is_near {
        bail!(
            "{} has no kind {:?}\n  --> {place}\nhelp: did you mean `apiVersion: {}` and `kind: {}`?",
            text::message(api_version),
            text::message(kind),
            watched.api_version,
            watched.kind
        );
    }
    Ok(())
}

/// The caches of the watches that the pipeline is about. A lookup watch is one only if all are.
fn main_caches(plan: &Plan) -> impl Iterator<Item = &CacheRequest> {
    let are_all_lookups = plan.watches.iter().all(|watch| watch.lookup);
    let caches = plan.watches.iter().zip(&plan.caches);
    caches.filter_map(move |(watch, cache)| (are_all_lookups || !watch.lookup).then_some(cache))
}

fn required_feeds(plan: &Plan) -> impl Iterator<Item = &Feed> {
    let feeds = main_caches(plan).flat_map(|cache| &cache.feeds);
    feeds.filter(|feed| !feed.optional)
}

fn all_objects(input: &Input) -> impl Iterator<Item = Arc<Value>> {
    input.initial().chain(input.events().map(|it| it.object))
}

/// The objects of the input that a watch of the pipeline has, each with whether that is optional.
fn watched_objects(plan: &Plan, input: &Input) -> impl Iterator<Item = (Arc<Value>, bool)> {
    let selected_by = |namespaces: &Feed| {
        let matching = all_objects(input).filter(|it| namespaces.matches(it));
        BTreeSet::from_iter(matching.map(|it| id_of(&it).1))
    };
    let selections = main_caches(plan).map(|it| it.namespaces.as_ref().map(selected_by));
    let watches = Vec::from_iter(main_caches(plan).zip(selections));
    all_objects(input).filter_map(move |object| {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let selecting = watches
            .iter()
            .filter(|(_, selected)| selected.as_ref().is_none_or(|it| it.contains(namespace)));
        let feeds = selecting.flat_map(|(cache, _)| &cache.feeds);
        let matching = feeds.filter(|feed| feed.matches(&object));
        let is_optional = matching.map(|feed| feed.optional).min()?;
        Some((object, is_optional))
    })
}

/// The pipeline's first kind, if the input is about other things than any that it watches.
fn missed_kind<'a>(plan: &'a Plan, input: &Input) -> Option<&'a Resource> {
    let is_about_nothing = input.resources.is_empty() && input.whole_kinds.is_empty();
    let is_whole = |feed: &Feed| input.whole_kinds.iter().any(|it| it.is(&feed.resource));
    let is_covered = is_about_nothing
        || required_feeds(plan).any(is_whole)
        || watched_objects(plan, input).any(|(_, is_optional)| !is_optional);
    let first = required_feeds(plan).next().filter(|_| !is_covered)?;
    Some(&first.resource)
}

/// Something that the run would take away, as the end of a sentence.
fn first_loss(plan: &Plan, input: &Input) -> anyhow::Result<Option<String>> {
    match first_deleted_key(plan, input) {
        Some(key) => Ok(Some(format!("report {} as deleted", text::message(&key)))),
        None => first_lost_in_files(plan, input),
    }
}

/// A state that cannot be read fails the run itself, which says why.
fn first_deleted_key(plan: &Plan, input: &Input) -> Option<String> {
    let Some(Location::Folder(folder)) = &plan.placement.state else {
        return None;
    };
    let bytes = FolderStorage::new(folder, plan.name()).read().ok()??;
    let saved = state::read(&bytes, Instant::now()).ok()?.snapshot;
    let present = BTreeSet::from_iter(watched_objects(plan, input).map(|(it, _)| id_of(&it)));
    let existing = saved.keys.iter().filter(|it| it.current().is_some());
    let mut ids = existing.map(|it| {
        let kind = &saved.watches[it.key.watch].resource.kind;
        (kind.clone(), it.key.name.to_string())
    });
    let (kind, key) = ids.find(|id| !present.contains(id))?;
    Some(format!("{kind} {key}"))
}

/// Only the plugin knows what it would write, so the pipeline has a dry run that shows nothing.
fn first_lost_in_files(plan: &Plan, input: &Input) -> anyhow::Result<Option<String>> {
    if plan.grants.files.is_none() {
        return Ok(None);
    }
    let unseen = Backends::new(
        RunMode::FILES_DRY_RUN,
        Console::Memory(Arc::default()),
        None,
    );
    with_default(NoSubscriber::new(), || {
        let plans = std::slice::from_ref(plan);
        let mut replay = Replay::new(plans, &unseen, Clock::Real, input.initial())?;
        let files = &replay.effects[0].clone().files;
        let Some(folder) = files.folder() else {
            return Ok(None);
        };
        let owned = folder.owned_files().unwrap_or_default();
        if owned.is_empty() {
            return Ok(None);
        }
        replay.play(input, || true);
        let left = files.previewed();
        Ok(owned.iter().find_map(|name| {
            let path = folder.path(name);
            let old = std::fs::read(&path).ok()?;
            let verb = match left.get(name) {
                None => "remove",
                Some(new) if lines(&old).is_subset(&lines(&new.content)) => return None,
                Some(_) => "remove lines from",
            };
            Some(format!("{verb} {}", text::message(&path.to_string_lossy())))
        }))
    })
}

fn lines(content: &[u8]) -> BTreeSet<&[u8]> {
    content.split(|byte| *byte == b'\n').collect()
}
