//! Reads lists and watch events as their bytes arrive, holding one object at most.

pub mod json;
pub mod protobuf;

use serde::Deserialize;

use crate::base::limits::OBJECT_BYTES;
use crate::model::projection::Projected;

/// The most that is buffered: an object of the largest size, and the watch event around it.
const BUFFER_BYTES: usize = OBJECT_BYTES + 1024;

/// What the buffer shrinks to after an object, so that one large object does not pin its memory.
const IDLE_BUFFER_BYTES: usize = 64 * 1024;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: Option<String>,
    pub r#continue: Option<String>,
}

pub enum WatchEvent<'a> {
    Put(&'a Projected),
    Delete(&'a Projected),
    Bookmark(&'a str),
    /// The JSON of a `Status`.
    Error(&'a [u8]),
    /// An event over the size limit, of which the part that was kept does not say what happened.
    Lost,
}

impl<'a> WatchEvent<'a> {
    /// The event of this type, if that is one of the types that carry an object of the watch's kind.
    fn of_object(event_type: &[u8], object: &'a Projected) -> Option<Self> {
        match event_type {
            b"DELETED" if !object.key.is_empty() => Some(Self::Delete(object)),
            // With no name there is nothing to delete. As a put, it is skipped like any nameless object.
            b"ADDED" | b"MODIFIED" | b"DELETED" => Some(Self::Put(object)),
            b"BOOKMARK" => Some(Self::Bookmark(&object.resource_version)),
            _ => None,
        }
    }
}
