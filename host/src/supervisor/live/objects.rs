//! The supervisor's side of its connection to the source of Pipeline objects.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::Supervisor;
use crate::cluster::lease::Tenure;
use crate::config::{TenantLimits, Tenants};
use crate::plan::Plan;
use crate::supervisor::seat::Seat;
use crate::supervisor::slot::PipelineSlot;
use crate::supervisor::{Epoch, Link, Order, Rules, Wish};

/// The limits on memory need no restart.
fn takes_more_than(plan: &Plan, limits: &TenantLimits) -> bool {
    plan.spec().tenancy.as_ref().is_some_and(|tenancy| {
        let has_more_state =
            plan.placement.state.is_some() && tenancy.limits.state.0 > limits.state.0;
        has_more_state || plan.calls.concurrency > limits.concurrency
    })
}

impl Supervisor {
    /// The ends of a connection to the source of Pipeline objects. The second is for [`Self::run`].
    pub fn link(&self) -> (Link, mpsc::UnboundedReceiver<Order>) {
        let (orders, received) = mpsc::unbounded_channel();
        let rules = self.rules.subscribe();
        (Link { orders, rules }, received)
    }

    /// Each Pipeline object is then checked anew. One that takes more than it now may stops first, since its next
    /// version may be refused.
    pub(super) fn set_rules(&mut self, tenants: Option<Tenants>) {
        if let Some(Tenants { limits, .. }) = &tenants {
            for (name, slot) in &mut self.slots {
                if slot.plans().any(|plan| takes_more_than(plan, limits)) {
                    slot.halt(None, &self.access);
                    self.startup.cancel(name);
                }
            }
        }
        let registries = self.registries.clone();
        let rules = tenants.map(|tenants| {
            Arc::new(Rules {
                tenants,
                registries,
            })
        });
        self.rules.send_replace(rules);
    }

    pub(super) fn obey(&mut self, order: Order) {
        match order {
            Order::Admit(tenant, epoch) => {
                let name = tenant.to_string();
                let mut slot = PipelineSlot::new(&name);
                slot.seat = Some(Seat::new(&tenant, epoch, &self.access));
                self.slots.insert(name, slot);
            }
            Order::Want(tenant, epoch, wish) => self.grant_wish(&tenant.to_string(), epoch, wish),
            Order::Remove(tenant) => self.remove(&tenant.to_string()),
            Order::Warn(error) => self.tenants_error = error,
        }
    }

    fn grant_wish(&mut self, name: &str, epoch: Epoch, wish: Wish) {
        let Some(slot) = self.slots.get_mut(name) else {
            return;
        };
        let Some(seat) = slot.seat.as_mut().filter(|it| it.is_in(epoch)) else {
            return;
        };
        match wish {
            Wish::Run {
                generation,
                stops_last,
                entry,
                definition,
            } => {
                seat.note_wish(generation, None);
                if stops_last {
                    slot.halt(None, &self.access);
                }
                self.configure_pipeline(name, &entry, *definition);
            }
            Wish::Stop { generation, why } => {
                seat.note_wish(generation, Some(why));
                slot.halt(None, &self.access);
                self.startup.cancel(name);
            }
            Wish::MayFinalize(finalized) => seat.let_finalize(finalized),
        }
    }

    /// A replica keeps nothing of a Pipeline object whose Lease it does not hold.
    pub(super) fn follow_seats(&mut self) {
        for (name, slot) in &mut self.slots {
            if let Some(ended) = slot.seat.as_mut().and_then(Seat::advance) {
                let drain_time = (ended == Tenure::HandingOn).then_some(self.drain_time);
                slot.halt(drain_time, &self.access);
                self.startup.cancel(name);
            }
        }
    }
}
