//! The sink that sends records in HTTP requests.

mod body;
mod bulk;
mod delivery;
mod path;
mod route;

pub use body::{Body, Format};
use informlet_sdk::prelude::*;
pub use route::{Destination, Route};

use crate::record::{Outgoing, Sent};

pub struct Webhook {
    route: Route,
    body: Body,
    call: delivery::Call,
}

impl Webhook {
    pub fn new(route: Route, body: Body) -> Self {
        Self {
            route,
            body,
            call: delivery::Call::default(),
        }
    }

    /// What the pipeline must have, as far as that is known at load.
    pub fn grant(&self) -> Grant<'_> {
        self.route.grant()
    }

    /// `None` if the record is to be sent nowhere.
    pub fn destination_of(&self, cx: &Context, record: &str) -> Result<Option<Destination>> {
        self.route.destination_of(cx, record)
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
