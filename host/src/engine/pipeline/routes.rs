//! A route for each grant, so that one whose requests hang, are slow or fail holds up no other.
//!
//! Only the plugin knows which grant an event needs. So an event is first offered on the common route, in a call
//! of its own, where the host sends nothing under these grants. The request that it refuses names the
//! key's route, and the event is delivered there.

use super::{Answer, GrantName, Reply};
use crate::engine::queue::Route;

#[derive(Clone, Debug, Default)]
pub struct Routes {
    /// Those that have a route of their own, sorted. By default there are none.
    grants: Vec<GrantName>,
    /// Whether the first sync waits until each listed event has been tried on its route. Files and address sets
    /// need that. Otherwise it is enough that the event has a route, so a slow grant does not keep the host unready.
    pub delay_sync: bool,
}

impl Routes {
    pub fn new(grants: impl IntoIterator<Item = GrantName>) -> Self {
        let mut grants = Vec::from_iter(grants);
        grants.sort_unstable();
        Self {
            grants,
            delay_sync: false,
        }
    }

    /// With the common one.
    pub fn count(&self) -> usize {
        self.grants.len() + 1
    }

    pub fn of(&self, grant: &GrantName) -> Route {
        let index = self.grants.binary_search(grant);
        index.map_or(Route::COMMON, |index| Route(index + 1))
    }

    /// Each route once, from the one after `last`.
    pub(super) fn after(&self, last: Route) -> impl Iterator<Item = Route> + use<> {
        let count = self.count();
        (1..=count).map(move |offset| Route((last.0 + offset) % count))
    }

    /// Whether the calls on this route are there to find each event's own.
    pub(super) fn sorts_on(&self, route: Route) -> bool {
        route == Route::COMMON && !self.grants.is_empty()
    }

    /// Where the events of a call must go, if it was made on the wrong route. The request does not show which
    /// event of a batch it was for, so those are sorted anew.
    pub(super) fn diversion(&self, reply: &Reply) -> Option<Route> {
        let [(grant, Answer::Diverted)] = &reply.answers[..] else {
            return None;
        };
        Some(match reply.events.len() {
            1 => self.of(grant),
            _ => Route::COMMON,
        })
    }
}
