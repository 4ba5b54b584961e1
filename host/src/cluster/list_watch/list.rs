//! Reading a list, page by page, into the cache.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::reader::{Answer, Interruption, Reader};
use super::{ListWatch, malformed};
use crate::cluster::wire::{ListMeta, json, protobuf};
use crate::model::Fields;
use crate::model::projection::Projected;

const PAGE_SIZE: usize = 500;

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
                    progress.complete_at = Some(started);
                    progress.watched_until = version.parse().ok();
                    drop(progress);
                    self.informer.catching_up.note_reached(started);
                    self.note_listed(fields);
                    return version;
                }
                // What the cache has of this list may be gone in the next, so that starts anew.
                Err(Interruption::OtherEncoding) => {}
                Err(Interruption::Failed(error)) if self.is_optional_and_forbidden(&error) => {
                    *failures += 1;
                    self.note_list_forbidden(fields, started);
                    self.wait_while_forbidden(*failures).await;
                }
                Err(Interruption::Failed(error)) => {
                    *failures += 1;
                    self.back_off("list", error, *failures).await;
                }
            }
        }
    }

    /// Every cached object now has `fields`.
    pub(super) fn note_listed(&self, fields: &Arc<Fields>) {
        let mut progress = self.informer.progress.lock();
        progress.lists += 1;
        progress.listed_fields = Some(fields.clone());
        self.changed.notify_one();
    }

    /// Shows `on_object` each object of a list, and returns the list's resourceVersion.
    pub(super) async fn read_list(
        &self,
        fields: &Arc<Fields>,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<String, Interruption> {
        let reader = &mut self.reader(fields);
        let is_paged = !self.has_outlived_a_token.swap(false, Ordering::Relaxed);
        let size = is_paged.then_some(PAGE_SIZE);
        let mut page = self.list_page(reader, size, "", on_object).await?;
        while let Some(token) = page.r#continue.as_deref().filter(|token| !token.is_empty()) {
            let next = self.list_page(reader, size, token, on_object).await;
            if matches!(&next, Err(Interruption::Failed(error)) if error.code() == Some(410)) {
                self.has_outlived_a_token.store(true, Ordering::Relaxed);
            }
            page = next?;
        }
        let version = page.resource_version.filter(|version| !version.is_empty());
        let version = version.ok_or_else(malformed)?;
        self.request_worked();
        Ok(version)
    }

    pub(super) async fn list_page(
        &self,
        reader: &mut Reader,
        size: Option<usize>,
        token: &str,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<ListMeta, Interruption> {
        let limit = size.map(|size| size.to_string()).unwrap_or_default();
        let url = self.url(&[("limit", &limit), ("continue", token)]);
        let accept = reader.encoding().accept_for_list();
        let answer = self.ask(&url, accept, reader.asking(), self.cluster.timeout);
        let Answer { mut body, release } = answer.await?;
        let meta = if let Some(release) = release {
            let mut page = protobuf::Page::default();
            while let Some(chunk) = body.next_joined().await? {
                let objects = reader.of_protobuf(release);
                let fed =
                    objects.and_then(|mut objects| page.feed(&chunk, &mut objects, on_object));
                self.publish();
                fed.map_err(|why| self.give_up_protobuf(reader.fields(), why))?;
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
