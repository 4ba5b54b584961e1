//! The `cache` import: the pipeline's own view.

use std::ops::Bound;

use serde::Deserialize;

use super::{Call, Refusal, options};
use crate::queue::{Key, Queue};
use crate::{limits, text};

const PAGE_ENTRIES: usize = 500;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ListOptions {
    after: Option<String>,
    namespace: Option<String>,
    limit: Option<usize>,
}

#[derive(Default)]
pub struct ViewPage {
    /// Keys and objects.
    pub entries: Vec<(String, String)>,
    pub next: Option<String>,
}

fn watch_index(queue: &Queue, name: &str) -> Result<usize, Refusal> {
    queue
        .watches()
        .iter()
        .position(|watch| watch.name == name)
        .ok_or_else(|| {
            let names: Vec<_> = queue
                .watches()
                .iter()
                .map(|watch| watch.name.as_str())
                .collect();
            Refusal::invalid(format!(
                "the pipeline has no watch {:?}; it has {}",
                text::message(name),
                names.join(", ")
            ))
        })
}

impl Call {
    pub fn get(&self, watch: &str, key: &str) -> Result<Option<String>, Refusal> {
        let queue = self.effects.pipeline.queue.lock();
        let watch = watch_index(&queue, watch)?;
        Ok(queue
            .current(watch, key)
            .map(|object| object.shown(&queue.watches()[watch].fields).into_owned()))
    }

    pub fn list(&self, watch: &str, given: Option<&str>) -> Result<ViewPage, Refusal> {
        let ListOptions {
            after,
            namespace,
            limit,
        } = options(given)?;
        let queue = self.effects.pipeline.queue.lock();
        let watch = watch_index(&queue, watch)?;
        let prefix = namespace
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        let start = after
            .as_deref()
            .filter(|after| **after >= *prefix)
            .map_or(Bound::Included(prefix.as_str()), Bound::Excluded);
        let (mut page, mut bytes) = (ViewPage::default(), 0);
        for object in queue
            .view(watch, start)
            .take_while(|object| object.key().starts_with(&prefix))
        {
            if page.entries.len() >= limit.unwrap_or(PAGE_ENTRIES).max(1)
                || bytes >= limits::BATCH_BYTES
            {
                page.next = page.entries.last().map(|(key, _)| key.clone());
                break;
            }
            let json = object.shown(&queue.watches()[watch].fields).into_owned();
            bytes += json.len();
            page.entries.push((object.key().to_string(), json));
        }
        Ok(page)
    }

    pub fn enqueue(&mut self, watch: &str, key: &str) -> Result<(), Refusal> {
        self.spend(0)?;
        let queue = self.effects.pipeline.queue.lock();
        let watch = watch_index(&queue, watch)?;
        self.staged.enqueued.extend(
            queue
                .current(watch, key)
                .map(|object| Key::of(watch, object)),
        );
        Ok(())
    }
}
