//! The one way from a plan to a start: hold, open the state, list, and only then run.
//!
//! A first start, a restart and a takeover all go this way. A standby stops at the first step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::access::{Access, Holdings};
use super::attempt::{Attempt, Need, Obstacle, Wait};
use super::store::{OpenState, uses_state};
use crate::cluster::lease::{Candidacy, Health, Hold, Tenure};
use crate::cluster::{Informers, ListStatus};
use crate::plan::{Placement, Plan};

/// How long a list waits for the states of other pipelines to open, so that one list serves them all.
const GATHER_TIME: Duration = Duration::from_millis(250);

/// A plan that this host may run. For as long as it is kept, the host offers to.
#[derive(Clone)]
pub struct Version {
    pub plan: Arc<Plan>,
    /// `None` if it needs no Lease, or is a Pipeline object's, whose seat stands for that.
    pub candidacy: Option<Arc<Candidacy>>,
}

enum Step {
    /// It waits for its Lease, if it needs one.
    Standby,
    Opening(Attempt<Holdings>),
    Listing {
        holdings: Holdings,
        began: Instant,
        /// Another host may have acted until it `began`, so only a list after that will do.
        needs_new_list: bool,
    },
}

struct Start {
    version: Version,
    step: Step,
    /// Its Lease, from when it leaves the standby.
    hold: Option<Arc<Hold>>,
}

/// What the newest version does before it takes the place of the one on offer.
enum Prelude {
    /// It moves the pipeline or its state, and the queue to take along is not here yet. A host that runs the
    /// pipeline gets to move it first. If none does, the old version starts here from its state, and is replaced.
    Yielding { until: Instant },
    /// It finds out whether this host may hold its Lease.
    Applying(Attempt<Candidacy>),
}

/// One pipeline's versions that are planned and do not run.
#[derive(Default)]
pub struct Approach {
    newest: Option<(Arc<Plan>, Prelude)>,
    start: Option<Start>,
}

/// The version that a start would replace, and what it holds.
pub type Replaced<'a> = Option<(&'a Plan, &'a Holdings)>;

impl Start {
    fn advance(&mut self, access: &Access, replaced: Replaced<'_>, given: Option<&Arc<Hold>>) {
        if let Some(hold) = &self.hold
            && hold.tenure() != Tenure::Held
        {
            (self.step, self.hold) = (Step::Standby, None);
        }
        match &mut self.step {
            Step::Standby => self.leave_standby(access, replaced, given),
            Step::Opening(attempt) => {
                if let Some(holdings) = attempt.take() {
                    self.step = Step::listing(holdings, true);
                }
            }
            Step::Listing { .. } => {}
        }
    }

    /// A replacement goes on with whatever it needs of what the running version holds.
    fn leave_standby(
        &mut self,
        access: &Access,
        replaced: Replaced<'_>,
        given: Option<&Arc<Hold>>,
    ) {
        let plan = &self.version.plan;
        if plan.placement.needs_lease {
            let kept = replaced.and_then(|(_, held)| held.lease.as_ref());
            let take = || self.version.candidacy.as_ref()?.take(plan.name());
            self.hold = kept.or(given).cloned().or_else(|| take().map(Arc::new));
            if self.hold.is_none() {
                return;
            }
        }
        let mut holdings = Holdings {
            lease: self.hold.clone(),
            ..Holdings::default()
        };
        let mut own_lock = None;
        if let Some((old, held)) = replaced {
            if old.placement.lock_folder == plan.placement.lock_folder {
                holdings.lock.clone_from(&held.lock);
            } else if plan.placement.locks_state_of(&old.placement) {
                holdings.lock = held.state.as_ref().map(OpenState::lock);
            } else if old.placement.locks_state_of(&plan.placement) {
                own_lock.clone_from(&held.lock);
            }
            if old.placement.state == plan.placement.state {
                holdings.state = held.state.as_ref().map(|state| state.for_version(plan));
            }
        }
        let lacks_lock = plan.placement.lock_folder.is_some() && holdings.lock.is_none();
        let lacks_state = uses_state(plan, access.mode) && holdings.state.is_none();
        self.step = if lacks_lock || lacks_state {
            Step::Opening(access.open(plan, holdings, own_lock))
        } else {
            Step::listing(holdings, self.hold.is_some() && replaced.is_none())
        };
    }

    fn is_locked_out(&self) -> bool {
        let Step::Opening(attempt) = &self.step else {
            return false;
        };
        matches!(attempt.wait(), Wait::Failing(it) if it.is_another_host)
    }

    /// Whether `next` would leave a queue behind by taking this version's place now.
    fn may_have_queue_for(&self, next: &Placement) -> bool {
        let placement = &self.version.plan.placement;
        let moves_state = next.takes_state_of(placement);
        let may_have_queue = match &self.step {
            Step::Standby => self.version.candidacy.is_some(),
            Step::Opening(attempt) => {
                self.is_locked_out() || matches!(attempt.wait(), Wait::Busy(_))
            }
            Step::Listing { holdings, .. } => {
                moves_state && holdings.state.as_ref().is_some_and(OpenState::has_saved)
            }
        };
        may_have_queue && (moves_state || next.is_held_apart_from(placement))
    }

    fn wait(&self, informers: &Informers) -> Option<Wait> {
        let caches = &self.version.plan.caches;
        let status = match &self.step {
            Step::Standby => {
                let standing = self.version.candidacy.as_deref().map(Candidacy::standing);
                return Some(standing.map_or(Wait::Busy("starting".to_owned()), Wait::from));
            }
            Step::Opening(attempt) => return Some(attempt.wait()),
            Step::Listing {
                began,
                needs_new_list: true,
                ..
            } => informers.list_status_after(caches, *began),
            Step::Listing { .. } => informers.list_status(caches),
        };
        match status {
            ListStatus::Done => None,
            ListStatus::Waiting(what) => Some(Wait::Busy(what)),
            ListStatus::Failing(message) => Some(Wait::Failing(Obstacle {
                need: Need::List,
                message,
                is_lasting: true,
                is_another_host: false,
            })),
        }
    }
}

impl Step {
    fn listing(holdings: Holdings, needs_new_list: bool) -> Self {
        Self::Listing {
            holdings,
            began: Instant::now(),
            needs_new_list,
        }
    }
}

impl Approach {
    /// Sets out with a new version.
    pub fn begin(&mut self, plan: Arc<Plan>, access: &Access) {
        if self.must_yield(&plan) {
            let until = Instant::now() + access.patience();
            self.newest = Some((plan, Prelude::Yielding { until }));
        } else {
            self.apply(plan, access);
        }
    }

    fn must_yield(&self, plan: &Plan) -> bool {
        let start = self.start.as_ref();
        start.is_some_and(|it| it.may_have_queue_for(&plan.placement))
    }

    fn apply(&mut self, plan: Arc<Plan>, access: &Access) {
        if plan.placement.needs_lease && plan.spec().tenant().is_none() {
            let attempt = access.stand_for(&plan);
            self.newest = Some((plan, Prelude::Applying(attempt)));
        } else {
            self.newest = None;
            let candidacy = None;
            self.stand_by(Version { plan, candidacy });
        }
    }

    fn stand_by(&mut self, version: Version) {
        self.start = Some(Start {
            version,
            step: Step::Standby,
            hold: None,
        });
    }

    /// Lets go of all that it holds, and goes back to the first step. `stopped` is the version that
    /// ran, which starts again unless a newer one is on its way.
    pub fn restart(&mut self, stopped: Option<Version>) {
        if let Some(version) = self.start.take().map(|it| it.version).or(stopped) {
            self.stand_by(version);
        }
    }

    /// Gives up the version that has yet to apply for its Lease. One that yields stays, since the other host
    /// may have moved for it.
    pub fn cancel_application(&mut self) {
        if !self.is_yielding() {
            self.newest = None;
        }
    }

    /// Gives up each version that `is_allowed` refuses. Returns whether there was one.
    pub fn retain(&mut self, is_allowed: impl Fn(&Plan) -> bool) -> bool {
        let newest = self.newest.take_if(|(plan, _)| !is_allowed(plan));
        let start = self.start.take_if(|it| !is_allowed(&it.version.plan));
        newest.is_some() || start.is_some()
    }

    /// `given` is the Lease of a Pipeline object.
    pub fn advance(&mut self, access: &Access, replaced: Replaced<'_>, given: Option<&Arc<Hold>>) {
        if let Some((plan, Prelude::Applying(attempt))) = &mut self.newest
            && let Some(candidacy) = attempt.take()
        {
            let (plan, candidacy) = (plan.clone(), Some(Arc::new(candidacy)));
            self.newest = None;
            self.stand_by(Version { plan, candidacy });
        }
        if let Some(start) = &mut self.start {
            start.advance(access, replaced, given);
        }
        if let Some((plan, Prelude::Yielding { until })) = &self.newest
            && (*until <= Instant::now() || !self.must_yield(plan))
        {
            self.start = None;
            self.apply(plan.clone(), access);
            self.advance(access, replaced, given);
        }
    }

    fn is_yielding(&self) -> bool {
        matches!(self.newest, Some((_, Prelude::Yielding { .. })))
    }

    /// Whether it waits for a time to pass: that of yielding, or that in which lists are gathered.
    pub fn awaits_a_moment(&self) -> bool {
        let is_gathering = |start: &Start| {
            // The turn that has just ended may have begun within that time.
            matches!(start.step, Step::Listing { began, .. } if began.elapsed() < 4 * GATHER_TIME)
        };
        self.is_yielding() || self.start.as_ref().is_some_and(is_gathering)
    }

    /// Whether another host is known to be alive, and to hold what the next version needs.
    pub fn is_taken_elsewhere(&self) -> bool {
        let Some(start) = &self.start else {
            return false;
        };
        match (&start.step, &start.version.candidacy) {
            (Step::Standby, Some(candidacy)) => candidacy.has_living_holder(),
            (_, None) => start.is_locked_out(),
            (_, Some(_)) => false,
        }
    }

    /// The newest plan.
    pub fn plan(&self) -> Option<&Arc<Plan>> {
        let newest = self.newest.as_ref().map(|(plan, _)| plan);
        newest.or(self.start.as_ref().map(|start| &start.version.plan))
    }

    /// The plan whose watches must be open.
    pub fn listing(&self) -> Option<&Plan> {
        let start = self.start.as_ref()?;
        matches!(start.step, Step::Listing { .. }).then_some(&start.version.plan)
    }

    /// Whether it waits for a Lease.
    pub fn is_standby(&self) -> bool {
        match &self.start {
            Some(start) => start.version.candidacy.is_some() && start.hold.is_none(),
            None => self.newest.is_some(),
        }
    }

    /// Whether it has a version that could take a Lease, or that needs none.
    pub fn has_start(&self) -> bool {
        self.start.is_some()
    }

    /// What each version waits for, the older first.
    pub fn waits(&self, informers: &Informers) -> Vec<Wait> {
        let of_start = self.start.as_ref().and_then(|start| start.wait(informers));
        let of_newest = match &self.newest {
            Some((_, Prelude::Applying(attempt))) => Some(attempt.wait()),
            Some((_, Prelude::Yielding { .. })) | None => None,
        };
        of_start.into_iter().chain(of_newest).collect()
    }

    /// Whether a version is on its way, and needs nothing but time.
    pub fn is_busy(&self, informers: &Informers) -> bool {
        let waits = self.waits(informers);
        self.has_start() && !waits.iter().any(|it| matches!(it, Wait::Failing(_)))
    }

    /// Tells the other replicas whether it can start, if it holds the Lease.
    pub fn report(&self, informers: &Informers) {
        if let Some(start) = &self.start
            && let Some(hold) = &start.hold
        {
            hold.report(match start.wait(informers) {
                Some(Wait::Failing(_)) => Health::Failing,
                _ => Health::Starting,
            });
        }
    }

    /// The version whose watches are all listed, and what it holds.
    pub fn take_listed(&mut self, informers: &Informers) -> Option<(Version, Holdings)> {
        let start = self.start.take_if(|it| it.wait(informers).is_none())?;
        match start.step {
            Step::Listing { holdings, .. } => Some((start.version, holdings)),
            Step::Standby | Step::Opening(_) => None,
        }
    }
}

/// Opens the watches of each start that has got so far. All are opened before any informer runs, so a
/// shared one lists once, with all their fields.
pub fn open_watches<'a>(all: impl Iterator<Item = &'a Approach>, informers: &mut Informers) {
    let starts = Vec::from_iter(all.filter_map(|approach| approach.start.as_ref()));
    let is_any_opening = starts.iter().any(|start| {
        matches!(&start.step, Step::Opening(attempt) if matches!(attempt.wait(), Wait::Busy(_)))
    });
    for Start { version, step, .. } in starts {
        match *step {
            Step::Listing { began, .. } if is_any_opening && began.elapsed() < GATHER_TIME => {}
            Step::Listing {
                began,
                needs_new_list: true,
                ..
            } => informers.open_after(&version.plan.caches, began),
            Step::Listing { .. } => informers.open(&version.plan.caches),
            Step::Standby | Step::Opening(_) => {}
        }
    }
}
