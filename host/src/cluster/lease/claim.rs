//! What one replica has of one pipeline, and whether it offers to run it.

use std::time::Instant;

use super::LeaseTimes;
use super::shares::Share;

/// What a replica has of one pipeline's Lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tenure {
    #[default]
    None,
    /// It has been taken, and waits for [`begin`](super::Replica::begin).
    Taken,
    Held,
    /// It is still held, and the pipeline should stop cleanly so that another replica can have it.
    HandingOn,
    /// The pipeline must stop at once. It is not taken again before [`let_go`](super::Replica::let_go).
    Lost,
}

/// How a pipeline that is held is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Starting,
    /// It cannot start here, and might elsewhere.
    Failing,
    Running {
        objects: usize,
        /// Whether a move would lose and repeat nothing.
        is_movable: bool,
    },
}

#[derive(Default)]
pub(super) struct Claim {
    /// How many versions of the pipeline could run here.
    pub candidacies: usize,
    /// When the newest of them came.
    pub stood_at: Option<Instant>,
    pub tenure: Tenure,
    /// The last report on this tenure, and since when the reports have said so.
    pub health: Option<(Health, Instant)>,
    /// When it had last been failing here for a while. It is not offered then.
    pub failed_at: Option<Instant>,
    pub free_since: Option<Instant>,
}

impl Claim {
    pub fn is_held(&self) -> bool {
        matches!(
            self.tenure,
            Tenure::Taken | Tenure::Held | Tenure::HandingOn
        )
    }

    pub fn is_in_use(&self) -> bool {
        self.candidacies > 0 || self.tenure != Tenure::None
    }

    pub fn is_offered(&self) -> bool {
        self.candidacies > 0 && self.failed_at.is_none()
    }

    pub fn lose(&mut self) {
        self.tenure = match self.tenure {
            Tenure::None | Tenure::Taken => Tenure::None,
            Tenure::Held | Tenure::HandingOn | Tenure::Lost => Tenure::Lost,
        };
    }

    pub fn objects(&self) -> Option<usize> {
        match self.health {
            Some((Health::Running { objects, .. }, _)) => Some(objects),
            _ => None,
        }
    }

    pub fn is_movable(&self) -> bool {
        let health = self.health.map(|(health, _)| health);
        self.tenure == Tenure::Held
            && matches!(health, Some(Health::Running { is_movable, .. }) if is_movable)
    }

    /// Hands the pipeline on if it keeps failing here, and one of the `others` offers to run it. It is offered
    /// here again only if it has not run anywhere for a long time, so it does not go back and forth.
    pub fn judge_failure(
        &mut self,
        name: &str,
        others: &[Share<'_>],
        times: LeaseTimes,
        now: Instant,
    ) {
        let mut offers = others.iter().filter_map(|it| it.offer.get(name));
        match (self.health, self.failed_at) {
            (Some((Health::Running { .. }, _)), _) => self.failed_at = None,
            (Some((Health::Failing, since)), _) if now >= since + times.grace => {
                self.failed_at = Some(now);
                if self.tenure == Tenure::Held && offers.next().is_some() {
                    self.tenure = Tenure::HandingOn;
                }
            }
            (None, Some(at)) if now >= at + times.retry => {
                self.failed_at = offers.any(Option::is_some).then_some(now);
            }
            _ => {}
        }
    }
}
