use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::to_json;
use crate::{Context, Result, decode, imports};

/// Reads of the pipeline's current view: the newest state of each object that passes its filters,
/// cut to the watch's fields. The view may be ahead of the events.
impl Context<'_> {
    /// The object with this key in the watch of this name.
    pub fn get<T: DeserializeOwned>(&self, watch: &str, key: &str) -> Result<Option<T>> {
        let json = imports::get(watch, key)?;
        json.map(|json| decode_entry(watch, key, &json)).transpose()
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
        Entries {
            watch: watch.to_owned(),
            next: Some(PageOptions::default()),
            page: Vec::new().into_iter(),
            object: PhantomData,
        }
    }

    /// Has a key delivered again, as `updated` with [`Cause::Requeue`](crate::Cause::Requeue): how
    /// a change to one object reaches those joined with it. A key that is not in the view is
    /// ignored, and so is a call in a replay.
    pub fn enqueue(&mut self, watch: &str, key: &str) -> Result<()> {
        imports::enqueue(watch, key)
    }
}

/// The keys and objects of a watch, fetched a page at a time. An object that does not decode is
/// an `Err`, and the rest follow it.
#[derive(Debug)]
#[must_use = "iterators are lazy"]
pub struct Entries<T> {
    watch: String,
    /// How to ask for the next page. `None` once the last page has been fetched.
    next: Option<PageOptions>,
    /// The keys and JSON objects that are left of the current page.
    page: std::vec::IntoIter<(String, String)>,
    object: PhantomData<fn() -> T>,
}

#[derive(Debug, Default, Serialize)]
struct PageOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

impl<T> Entries<T> {
    /// Lists only one namespace. Call it before taking the first entry.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        if let Some(next) = &mut self.next {
            next.namespace = Some(namespace.into());
        }
        self
    }

    fn fetch(&mut self, options: PageOptions) -> Result<()> {
        let page = imports::list_page(&self.watch, &to_json(&options)?)?;
        self.page = page.entries.into_iter();
        self.next = page.next.map(|after| PageOptions {
            after: Some(after),
            ..options
        });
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
            if let Err(error) = self.fetch(options) {
                return Some(Err(error));
            }
        }
    }
}

fn decode_entry<T: DeserializeOwned>(watch: &str, key: &str, json: &str) -> Result<T> {
    decode::object(watch, json).map_err(|error| error.context(format_args!("{watch} {key}")))
}
