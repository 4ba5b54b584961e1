//! Reading a list, page by page, into the cache.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{ListWatch, malformed};
use crate::cluster::ApiError;
use crate::cluster::wire::{Framer, ListMeta, Page};
use crate::model::Fields;
use crate::model::projection::{Projected, Projector};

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
                Err(error) if self.is_optional_and_forbidden(&error) => {
                    *failures += 1;
                    self.note_list_forbidden(fields, started);
                    self.wait_while_forbidden(*failures).await;
                }
                Err(error) => {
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
    ) -> Result<String, ApiError> {
        let projector = &mut self.projector(fields);
        let is_paged = !self.has_outlived_a_token.swap(false, Ordering::Relaxed);
        let size = is_paged.then_some(PAGE_SIZE);
        let mut page = self.list_page(projector, size, "", on_object).await?;
        while let Some(token) = page.r#continue.as_deref().filter(|token| !token.is_empty()) {
            let next = self.list_page(projector, size, token, on_object).await;
            if next.as_ref().is_err_and(|error| error.code() == Some(410)) {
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
        projector: &mut Projector,
        size: Option<usize>,
        token: &str,
        on_object: &(dyn Fn(&Projected) + Sync),
    ) -> Result<ListMeta, ApiError> {
        let limit = size.map(|size| size.to_string()).unwrap_or_default();
        let url = self.url(&[("limit", &limit), ("continue", token)]);
        let mut body = self.cluster.stream(&url, self.cluster.timeout).await?;
        let mut framer = Framer::default();
        let mut page = Page::new(projector, on_object);
        while let Some(chunk) = body.next_joined().await? {
            let fed = framer.feed(&chunk, &mut page);
            self.publish();
            fed.map_err(|_| malformed())?;
        }
        page.finish().ok_or_else(malformed)
    }
}
