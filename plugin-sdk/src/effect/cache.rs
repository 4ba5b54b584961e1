use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::to_json;
use crate::{Context, Pipeline, Result, decode, imports};

/// Reads of the pipeline's current view: the newest state of each object that passes its filters,
/// cut to the watch's fields. The view may be ahead of the events.
///
/// A plugin that [reconciles](crate::Watches::reconciles) is given this event's key again when the
/// answer to one of these reads changes, also if it found nothing.
impl Context<'_> {
    /// The object with this key in the watch of this name.
    pub fn get<T: DeserializeOwned>(&self, watch: &str, key: &str) -> Result<Option<T>> {
        View.get(watch, key)
    }

    /// Every key and object of a watch, sorted by key.
    ///
    /// ```
    /// # use informlet_sdk::prelude::*;
    /// # fn wake_pods(cx: &mut Context) -> Result<()> {
    /// for entry in cx.list::<Metadata>("Pod").in_namespace("shop") {
    ///     let (key, _pod) = entry?;
    ///     cx.enqueue("Pod", &key)?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn list<T: DeserializeOwned>(&self, watch: &str) -> Entries<T> {
        View.list(watch)
    }

    /// The objects of a watch that this event's object owns.
    pub fn list_owned<T: DeserializeOwned>(&self, watch: &str) -> Entries<T> {
        let entries = self.list(watch);
        match self.event_metadata("a list of owned objects") {
            Ok(owner) => entries.owned_by(owner.metadata.uid.unwrap_or_default()),
            Err(error) => Entries {
                next: Some(Err(error)),
                ..entries
            },
        }
    }

    /// Has a key delivered again, as `updated` with [`Cause::Requeue`](crate::Cause::Requeue): how
    /// a change to one object reaches those joined with it. A key that is not in the view is
    /// ignored, and so is a call in a replay.
    pub fn enqueue(&mut self, watch: &str, key: &str) -> Result<()> {
        imports::enqueue(watch, key)
    }
}

/// The reads of a [`Context`], for code that cannot borrow one, such as a function of a template engine.
/// It works only during an event or a flush, and its reads count as that one's.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct View;

impl Pipeline {
    /// A way to read that the plugin can keep.
    pub fn view(&self) -> View {
        View
    }
}

impl View {
    /// As [`Context::get`].
    pub fn get<T: DeserializeOwned>(self, watch: &str, key: &str) -> Result<Option<T>> {
        let json = imports::get(watch, key)?;
        json.map(|json| decode_entry(watch, key, &json)).transpose()
    }

    /// As [`Context::list`].
    pub fn list<T>(self, watch: &str) -> Entries<T> {
        Entries {
            watch: watch.to_owned(),
            next: Some(Ok(PageOptions::default())),
            page: Vec::new().into_iter(),
            object: PhantomData,
        }
    }
}

/// The keys and objects of a watch, fetched a page at a time. An object that does not decode is
/// an `Err`, and the rest follow it.
///
/// Narrow it before taking the first entry. An object must meet every demand, and the host answers
/// from an index, so the objects that are left out cost nothing.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Entries<T> {
    watch: String,
    /// How to ask for the next page. `None` once the last page has been fetched.
    next: Option<Result<PageOptions>>,
    /// The keys and JSON objects that are left of the current page.
    page: std::vec::IntoIter<(String, String)>,
    object: PhantomData<fn() -> T>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct PageOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
}

impl<T> Entries<T> {
    /// Lists only one namespace.
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        self.narrowed(|options| options.namespace = Some(namespace.into()))
    }

    /// Lists only objects with these labels, written as for `kubectl -l`. The watch's fields must
    /// include them.
    pub fn label_selector(self, selector: impl Into<String>) -> Self {
        self.narrowed(|options| options.label_selector = Some(selector.into()))
    }

    /// Lists only objects that have an owner with this UID. The watch's fields must include
    /// `metadata.ownerReferences`.
    pub fn owned_by(self, uid: impl Into<String>) -> Self {
        self.narrowed(|options| options.owner = Some(uid.into()))
    }

    /// Lists only objects that have `value`, a string, a number or a boolean, at `path`, such as
    /// `spec.nodeName`. The path passes through lists, and the watch's fields must include it.
    pub fn field(self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        self.narrowed(|options| {
            options.fields.insert(path.into(), value.into());
        })
    }

    /// Fetches at most this many objects at a time, for a plugin that takes only the first few.
    pub fn page_size(self, objects: usize) -> Self {
        self.narrowed(|options| options.limit = Some(objects))
    }

    fn narrowed(mut self, narrow: impl FnOnce(&mut PageOptions)) -> Self {
        if let Some(Ok(options)) = &mut self.next {
            narrow(options);
        }
        self
    }

    fn fetch(&mut self, mut options: PageOptions) -> Result<()> {
        let page = imports::list_page(&self.watch, &to_json(&options)?)?;
        self.page = page.entries.into_iter();
        options.after = page.next;
        self.next = options.after.is_some().then_some(Ok(options));
        Ok(())
    }
}

impl<T: DeserializeOwned> Iterator for Entries<T> {
    type Item = Result<(String, T)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((key, json)) = self.page.next() {
                return Some(decode_entry(&self.watch, &key, &json).map(|object| (key, object)));
            }
            let options = self.next.take()?;
            if let Err(error) = options.and_then(|it| self.fetch(it)) {
                return Some(Err(error));
            }
        }
    }
}

fn decode_entry<T: DeserializeOwned>(watch: &str, key: &str, json: &str) -> Result<T> {
    decode::object(watch, json).map_err(|error| error.context(format_args!("{watch} {key}")))
}
