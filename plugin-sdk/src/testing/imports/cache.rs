//! The import `cache`.

use informlet_model::query::ListOptions;
use serde_json::Value;

use super::{refuse, with_host};
use crate::Result;
use crate::answer::Page;
use crate::testing::host::Host;
use crate::testing::projection::shown_paths;
use crate::testing::reads::Question;

/// Small, so that a test with a few objects crosses a page.
const PAGE_SIZE: usize = 2;

fn with_watch<T>(watch: &str, call: impl FnOnce(&mut Host) -> Result<T>) -> Result<T> {
    with_host(|host| match host.watch(watch) {
        Some(_) => call(host),
        None => refuse("invalid", format!("no watch is named {watch:?}")),
    })
}

fn track(host: &mut Host, watch: &str, question: Question) {
    match &host.event {
        Some(event) if host.tracks_reads => {
            let reader = (event.watch.clone(), event.key.clone());
            let reads = host.reads.of_keys.entry(reader).or_default();
            reads.push((watch.to_owned(), question));
        }
        _ => {
            host.reads.of_flush.insert(watch.to_owned());
        }
    }
}

pub fn get(watch: &str, key: &str) -> Result<Option<String>> {
    with_watch(watch, |host| {
        track(host, watch, Question::Get(key.to_owned()));
        let object = host.view.get(&(watch.to_owned(), key.to_owned()));
        Ok(object.map(Value::to_string))
    })
}

fn checked_options(host: &Host, name: &str, options: &str) -> Result<ListOptions, String> {
    let options = ListOptions::parse(Some(options))?;
    if let Some(watch) = host.watch(name) {
        let shown = shown_paths(watch.fields.as_deref());
        (options.query).check_shown(name, &shown, watch.owner.is_some())?;
    }
    Ok(options)
}

pub fn list_page(watch: &str, options: &str) -> Result<Page> {
    with_watch(watch, |host| {
        let ListOptions {
            after,
            limit,
            query,
        } = checked_options(host, watch, options).or_else(|why| refuse("invalid", why))?;
        let mut matching = host.view.iter().filter(|((name, key), object)| {
            name == watch && Some(key) > after.as_ref() && query.matches(key, object)
        });
        let page = matching
            .by_ref()
            .take(limit.unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE));
        let entries = Vec::from_iter(page.map(|((_, key), it)| (key.clone(), it.to_string())));
        let next = matching
            .next()
            .and(entries.last())
            .map(|(key, _)| key.clone());
        track(host, watch, Question::List(query));
        Ok(Page { entries, next })
    })
}

pub fn enqueue(watch: &str, key: &str) -> Result<()> {
    with_watch(watch, |host| {
        host.enqueued.push((watch.to_owned(), key.to_owned()));
        Ok(())
    })
}
