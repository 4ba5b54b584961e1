//! Reading a list, page by page, into the cache.

use std::sync::Arc;
use std::time::Instant;

use super::reader::{Interruption, Reader};
use super::{ListWatch, malformed};
use crate::cluster::ApiError;
use crate::cluster::wire::{ListMeta, json, protobuf};
use crate::model::projection::Projected;
use crate::model::projection::protobuf::Release;
use crate::model::{Fields, builtin};

const SMALL_PAGE: u32 = 500;
/// The size in which the server itself reads etcd. It has a first page in its cache, but for each
/// later one it goes through all the objects that are left, or even back to etcd.
const LARGE_PAGE: u32 = 10_000;
/// From here on, a server writes a page as it encodes it.
const STREAMS_PAGES: Release = Release(33);

/// How a list ended, which decides the size of the next one's pages.
#[derive(Clone, Copy, Default)]
pub(in crate::cluster) enum LastList {
    #[default]
    NoneOrWhole,
    /// A large page may be more than the server can send within its time for a request.
    Failed,
    /// It took longer than its continue token lasted. Pages could fail in that way for ever.
    OutlivedItsToken,
}

impl ListWatch {
    /// Makes the cache equal to a list. Returns the resourceVersion to watch from.
    pub(super) async fn list_until_it_works(
        &self,
        fields: &Arc<Fields>,
        failures: &mut u32,
    ) -> String {
        loop {
            self.informer.progress.lock().cache.begin_list();
            let started = Instant::now();
            match self.read_list(fields, &|object| self.put(object)).await {
                Ok(version) => {
                    let mut progress = self.informer.progress.lock();
                    progress.cache.finish_list();
                    progress.cache.publish();
                    drop(progress);
                    if self.informer.feed.optional || !self.mode.is_live() {
                        self.note_allowed();
                    }
                    self.note_listed(fields, started);
                    return version;
                }
                // What the cache has of this list may be gone in the next, so that starts anew.
                Err(Interruption::OtherEncoding) => {}
                Err(Interruption::Failed(error)) if self.is_optional_and_forbidden(&error) => {
                    *failures += 1;
                    self.note_list_forbidden(fields, started, &error);
                    self.wait_while_forbidden(*failures).await;
                }
                Err(Interruption::Failed(error)) => {
                    *failures += 1;
                    self.back_off("list", error, *failures).await;
                }
            }
        }
    }

    /// Every cached object now has `fields`, and is at least as new as a list that began at `started`.
    pub(super) fn note_listed(&self, fields: &Arc<Fields>, started: Instant) {
        let mut progress = self.informer.progress.lock();
        progress.lists += 1;
        progress.listed_at = Some(started);
        progress.listed_fields = Some(fields.clone());
        self.changed.notify_one();
    }

    /// Shows `on_object` each object of a list, and returns the list's resourceVersion.
    pub(super) async fn read_list(
        &self,
        fields: &Arc<Fields>,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<String, Interruption> {
        if !self.cluster.forces_json {
            self.cluster.learn_release().await?;
        }
        let last_list = *self.last_list.lock();
        let size = match last_list {
            LastList::NoneOrWhole if self.suits_large_pages() => Some(LARGE_PAGE),
            LastList::NoneOrWhole | LastList::Failed => Some(SMALL_PAGE),
            LastList::OutlivedItsToken => None,
        };
        let read = self.read_pages(fields, size, on_object).await;
        *self.last_list.lock() = match &read {
            Ok(_) => LastList::NoneOrWhole,
            Err(Interruption::OtherEncoding) => last_list,
            // Only a token can expire, since no list names a resourceVersion.
            Err(Interruption::Failed(error)) if error.code() == Some(410) => {
                LastList::OutlivedItsToken
            }
            Err(Interruption::Failed(_)) => LastList::Failed,
        };
        read
    }

    /// A server that reads a page from etcd holds all of its objects at once. So the kinds whose objects
    /// are often large, which any custom kind may be, keep to small pages.
    fn suits_large_pages(&self) -> bool {
        let resource = &self.informer.feed.resource;
        self.cluster.release() >= Some(STREAMS_PAGES)
            && builtin::has_group(&resource.api_version)
            && !["ConfigMap", "Secret"].contains(&resource.kind.as_str())
    }

    /// No page names a resourceVersion, so the list is as new as the request. A stale one would invent
    /// events for a pipeline with `state`.
    async fn read_pages(
        &self,
        fields: &Arc<Fields>,
        size: Option<u32>,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<String, Interruption> {
        let reader = &mut self.reader(fields);
        let mut page = self.list_page(reader, size, "", on_object).await?;
        while let Some(token) = page.r#continue.as_deref().filter(|token| !token.is_empty()) {
            page = self.list_page(reader, size, token, on_object).await?;
        }
        let version = page.resource_version.filter(|version| !version.is_empty());
        let version = version.ok_or_else(malformed)?;
        self.request_worked();
        Ok(version)
    }

    async fn list_page(
        &self,
        reader: &mut Reader,
        size: Option<u32>,
        token: &str,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<ListMeta, Interruption> {
        let mut params = self.selection().continue_token(token);
        params.limit = size;
        let request = self.objects().list(&params).map_err(ApiError::from)?;
        let encoding = reader.encoding();
        let accept = encoding.accept_for_list();
        let mut body = self
            .cluster
            .stream(request, accept, self.cluster.timeout)
            .await?;
        let meta = if self.note_encoding(&body, encoding, reader) {
            let mut page = protobuf::Page::default();
            while let Some(chunk) = body.next_of_list().await? {
                let objects = reader.of_protobuf();
                let fed =
                    objects.and_then(|mut objects| page.feed(&chunk, &mut objects, on_object));
                self.publish();
                fed.map_err(|why| self.give_up_protobuf(&reader.fields, why))?;
            }
            page.finish()
        } else {
            let mut framer = json::Framer::default();
            let mut page = json::Page::new(&mut reader.projector, on_object);
            while let Some(chunk) = body.next_joined().await? {
                let fed = framer.feed(&chunk, &mut page);
                self.publish();
                fed.map_err(|_| malformed())?;
            }
            page.finish()
        };
        Ok(meta.ok_or_else(malformed)?)
    }
}
