//! A pipeline's own objects, for its plugin to read.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use super::Shared;
use crate::engine::queue::Watch;
use crate::model::Object;

/// The newest state of each object that passes the filters. It can read the queue, and no more.
#[derive(Clone)]
pub struct View(Arc<Shared>);

impl View {
    pub fn of(pipeline: &Arc<Shared>) -> Self {
        Self(pipeline.clone())
    }

    pub fn watches(&self) -> &[Watch] {
        &self.0.watches
    }

    pub fn get(&self, watch: usize, key: &str) -> Option<Arc<Object>> {
        self.0.queue.lock().current(watch, key).cloned()
    }

    /// Shows `visit` the objects of one watch in order of key, from `start` until it breaks off.
    pub fn scan(
        &self,
        watch: usize,
        start: Bound<&str>,
        mut visit: impl FnMut(&Object) -> ControlFlow<()>,
    ) {
        for object in self.0.queue.lock().current_from(watch, start) {
            if visit(object).is_break() {
                break;
            }
        }
    }
}
