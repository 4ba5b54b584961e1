//! The Lease of a Pipeline object.
//!
//! A pipeline from a file is planned by every replica, and then stands for its Lease. For an object the Lease
//! comes first. So only its holder reads its Secrets and runs its code, and even one that is refused has exactly
//! one replica to say so.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::access::Access;
use super::attempt::{Attempt, Wait};
use super::orders::Epoch;
use crate::cluster::lease::{Candidacy, Health, Hold, Tenure};
use crate::model::Tenant;
use crate::plan::{Finalized, Plan};

enum Application {
    Open(Attempt<Candidacy>),
    Accepted(Candidacy),
}

/// What it has been told during one epoch.
struct Held {
    hold: Arc<Hold>,
    generation: Option<i64>,
    /// Why it is not meant to run.
    pause: Option<&'static str>,
    may_finalize: BTreeSet<Finalized>,
}

pub struct Seat {
    name: String,
    application: Application,
    held: Option<Held>,
    epochs: Epoch,
    epoch: watch::Sender<Option<Epoch>>,
}

/// What a snapshot says of a Pipeline object whose Lease this host holds.
#[derive(Clone, PartialEq)]
pub struct SeatSnapshot {
    pub epoch: Epoch,
    /// That of the object, at the last wish to run or stop it.
    pub generation: Option<i64>,
    /// Where the versions that run or are planned put finalizers.
    pub finalized: BTreeSet<Finalized>,
    /// No version runs, or is still stopping.
    pub is_still: bool,
}

impl Seat {
    pub fn new(tenant: &Tenant, epoch: watch::Sender<Option<Epoch>>, access: &Access) -> Self {
        Self {
            name: tenant.to_string(),
            application: Application::Open(access.stand_for_object(tenant)),
            held: None,
            epochs: 0,
            epoch,
        }
    }

    /// Takes the Lease if it can. If an epoch has ended, it lets go and returns how.
    pub fn advance(&mut self) -> Option<Tenure> {
        if let Application::Open(attempt) = &mut self.application {
            self.application = Application::Accepted(attempt.take()?);
        }
        if let Some(held) = &self.held {
            let ended = Some(held.hold.tenure()).filter(|it| *it != Tenure::Held)?;
            self.held = None;
            self.epoch.send_replace(None);
            return Some(ended);
        }
        if let Application::Accepted(candidacy) = &self.application {
            self.held = Some(Held {
                hold: Arc::new(candidacy.take(&self.name)?),
                generation: None,
                pause: Some("reading the Pipeline"),
                may_finalize: BTreeSet::new(),
            });
            self.epochs += 1;
            self.epoch.send_replace(Some(self.epochs));
        }
        None
    }

    pub fn hold(&self) -> Option<&Arc<Hold>> {
        self.held.as_ref().map(|it| &it.hold)
    }

    pub fn is_in(&self, epoch: Epoch) -> bool {
        self.held.is_some() && self.epochs == epoch
    }

    pub fn note_wish(&mut self, generation: i64, pause: Option<&'static str>) {
        if let Some(held) = &mut self.held {
            (held.generation, held.pause) = (Some(generation), pause);
        }
    }

    pub fn let_finalize(&mut self, finalized: BTreeSet<Finalized>) {
        if let Some(held) = &mut self.held {
            held.may_finalize = finalized;
        }
    }

    /// Whether deleting the Pipeline would release all that `plan` could hold.
    pub fn lets_start(&self, plan: &Plan) -> bool {
        let held = self.held.as_ref();
        held.is_some_and(|it| plan.finalized().is_subset(&it.may_finalize))
    }

    /// For a Pipeline that does not run. Unless it `is_crowded_out`, that is the tenant's to mend. Then no other
    /// replica would do better, and a move would lose nothing.
    pub fn report_idle(&self, is_crowded_out: bool) {
        let idle = Health::Running {
            objects: 0,
            is_movable: true,
        };
        if let Some(held) = self.held.as_ref().filter(|it| it.generation.is_some()) {
            held.hold.report(if is_crowded_out {
                Health::Failing
            } else {
                idle
            });
        }
    }

    /// What it waits for, besides what its versions do.
    pub fn wait(&self) -> Option<Wait> {
        match (&self.held, &self.application) {
            (Some(held), _) => held.pause.map(|why| Wait::Busy(why.to_owned())),
            (None, Application::Open(attempt)) => Some(attempt.wait()),
            (None, Application::Accepted(candidacy)) => Some(candidacy.standing().into()),
        }
    }

    pub fn snapshot<'a>(
        &self,
        plans: impl Iterator<Item = &'a Arc<Plan>>,
        is_still: bool,
    ) -> Option<SeatSnapshot> {
        Some(SeatSnapshot {
            epoch: self.epochs,
            generation: self.held.as_ref()?.generation,
            finalized: plans.flat_map(|plan| plan.finalized()).collect(),
            is_still,
        })
    }
}
