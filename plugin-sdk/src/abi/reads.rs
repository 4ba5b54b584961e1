//! Tells the host which event a read is for.
//!
//! The host is told just before the first read that needs it. So an event that reads nothing costs no
//! call, and a plugin that never reads does not import the cache.

use std::cell::RefCell;

use super::handler::informlet::plugin::{cache, types};

/// Whom reads are for.
pub enum Reader {
    /// The event with this id.
    Event(String),
    /// `end_batch` or the flush.
    NoEvent,
}

thread_local! {
    /// The reader of whom the host has yet to hear.
    static UNANNOUNCED: RefCell<Option<Reader>> = const { RefCell::new(None) };
}

pub fn are_for(reader: Reader) {
    UNANNOUNCED.set(Some(reader));
}

/// A call begins. The host counts its reads for every event of the batch.
pub fn begin_call() {
    UNANNOUNCED.take();
}

pub fn announce_reader() -> Result<(), types::Failure> {
    match UNANNOUNCED.take() {
        Some(Reader::Event(id)) => cache::read_for(Some(&id)),
        Some(Reader::NoEvent) => cache::read_for(None),
        None => Ok(()),
    }
}
