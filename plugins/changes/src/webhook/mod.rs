//! The sink that sends records in HTTP requests.

mod body;
mod bulk;
mod delivery;
mod entry;
mod path;
mod route;

pub use body::{Body, Format};
use informlet_sdk::prelude::*;
pub use route::{Destination, Route};

use crate::memo::Memo;
use crate::record::{Outgoing, Record, Sent};

pub struct Webhook {
    route: Route,
    body: Body,
    /// It may be a catalog, in which each object has an entry until a DELETE.
    has_entries: bool,
    call: delivery::Call,
}

impl Webhook {
    pub fn new(route: Route, body: Body, hears_of_deletes: bool) -> Self {
        Self {
            has_entries: hears_of_deletes && route.has_computed_method(),
            route,
            body,
            call: delivery::Call::default(),
        }
    }

    /// What the pipeline must have, as far as that is known at load.
    pub fn grant(&self) -> Grant<'_> {
        self.route.grant()
    }

    pub fn has_entries(&self) -> bool {
        self.has_entries
    }

    /// `None` if the record is to be sent nowhere.
    pub fn destination_of(&self, cx: &Context, record: &str) -> Result<Option<Destination>> {
        self.route.destination_of(cx, record)
    }

    /// As [`Self::destination_of`], for the record of the present event, whose text is `json`.
    ///
    /// If the object's entry is about to move, the old one is deleted here and now. So a failure can
    /// leave the object with no entry, but not with two.
    pub fn prepare(
        &mut self,
        cx: &mut Context,
        record: &Record,
        json: &str,
    ) -> Result<Option<Destination>> {
        if !self.has_entries {
            return self.destination_of(cx, json);
        }
        if record.is_deletion() {
            return match entry::deletion(cx) {
                Some(destination) => Ok(Some(destination)),
                // An object that cannot be given a place has never had an entry.
                None => match self.destination_of(cx, json) {
                    Err(error) if error.is_rejection() && error.code().is_none() => Ok(None),
                    destination => destination,
                },
            };
        }
        let destination = self.destination_of(cx, json)?;
        let memo = Memo::of(cx);
        if let Some((old, deletion)) = entry::follow(cx, &self.route, record)? {
            let sent = self.deliver(cx, &old, &[deletion]).remove(0);
            // If `body` has made no request of it, the entry is still where it was.
            if !sent.map_err(|error| error.context("its old entry was not deleted"))? {
                memo.keep(cx)?;
            }
        }
        Ok(destination)
    }

    /// Returns one result for each of `records`.
    pub fn deliver(
        &mut self,
        cx: &mut Context,
        to: &Destination,
        records: &[Outgoing],
    ) -> Vec<Sent> {
        delivery::deliver(cx, &mut self.call, &self.body, to, records)
    }

    /// Forgets how many requests were made, and which webhooks were unreachable.
    pub fn end_call(&mut self) {
        self.call = delivery::Call::default();
    }
}
