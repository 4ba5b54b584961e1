//! One admitted Pipeline, for as long as this host holds its Lease.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep_until;
use tracing::warn;

use super::budget::ReadBudget;
use super::observed::{Observed, Reason, Verdict};
use super::report::{self, MOST_WARNINGS, Reporter};
use super::stored::{Client, Stored};
use super::version::Version;
use super::{Install, release};
use crate::base::backoff::Backoff;
use crate::base::text;
use crate::cluster::ApiError;
use crate::config::PipelineStatus;
use crate::model::Tenant;
use crate::plan::Finalized;
use crate::supervisor::{Epoch, Order, Wish};

const AFTER_FAILURE: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(15),
};
/// How far the watch may lag behind this host's own writes before one is taken for someone else's.
const KNOWN_VERSIONS: usize = 8;
const SLOWED: &str =
    "the Pipelines of this namespace change too often, so their edits are applied late";

/// Stands for the Pipeline's Lease, and looks after it in each epoch. `news` has its resourceVersion.
pub async fn keep(
    install: Arc<Install>,
    tenant: Tenant,
    news: watch::Receiver<String>,
    budget: ReadBudget,
) {
    budget.wait_and_spend().await;
    let (sender, mut epochs) = watch::channel(None);
    install.order(Order::Admit(tenant.clone(), sender));
    while let Ok(Some(epoch)) = epochs.wait_for(Option::is_some).await.map(|it| *it) {
        let keeper = Keeper {
            install: &install,
            tenant: &tenant,
            client: Client::new(&install, &tenant),
            budget: &budget,
            epoch,
            observed: install.observers.subscribe(tenant.to_string()),
            reporter: Reporter::new(install.times),
            version: None,
            stored: None,
            known_versions: VecDeque::new(),
            is_stale: true,
            slowed_until: None,
            may_finalize: BTreeSet::new(),
            error: None,
            wake_at: None,
        };
        tokio::select! {
            // A standby has a task for each Pipeline too, and should not pay for this one's size.
            () = Box::pin(keeper.run(news.clone())) => return,
            _ = epochs.wait_for(|it| *it != Some(epoch)) => {}
        }
    }
}

struct Keeper<'a> {
    install: &'a Install,
    tenant: &'a Tenant,
    client: Client<'a>,
    budget: &'a ReadBudget,
    epoch: Epoch,
    observed: watch::Receiver<Option<Observed>>,
    reporter: Reporter,
    /// Both are `None` until the object has been read.
    version: Option<Version>,
    stored: Option<Stored>,
    known_versions: VecDeque<String>,
    /// Someone else has changed the object since it was read.
    is_stale: bool,
    slowed_until: Option<Instant>,
    /// What the supervisor was last told.
    may_finalize: BTreeSet<Finalized>,
    /// Why the last turn failed.
    error: Option<String>,
    wake_at: Option<Instant>,
}

impl Keeper<'_> {
    /// Ends when the supervisor has gone.
    async fn run(mut self, mut news: watch::Receiver<String>) {
        let mut rules = self.install.link.rules.clone();
        let mut failures = 0;
        news.mark_unchanged();
        loop {
            // New rules may withdraw a grant, so they wait for no request and no back-off.
            tokio::select! {
                () = self.turn_and_rest(&mut news, &mut failures) => {}
                changed = rules.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn turn_and_rest(&mut self, news: &mut watch::Receiver<String>, failures: &mut u32) {
        self.wake_at = None;
        if let Err(error) = self.turn().await {
            *failures += 1;
            self.note_failure(&error).await;
            return tokio::time::sleep(AFTER_FAILURE.delay(*failures, &mut fastrand::Rng::new()))
                .await;
        }
        (*failures, self.error) = (0, None);
        let wake_at = self.wake_at.unwrap_or_else(Instant::now);
        tokio::select! {
            Ok(()) = news.changed() => {
                self.is_stale |= !self.known_versions.contains(&news.borrow());
            }
            Ok(()) = self.observed.changed() => {}
            () = sleep_until(wake_at.into()), if self.wake_at.is_some() => {}
            else => std::future::pending().await,
        }
    }

    async fn note_failure(&mut self, error: &ApiError) {
        // The object has changed or gone. News of it is not heard during a back-off, so it is read in any case.
        self.is_stale = true;
        if matches!(error.code(), Some(404 | 409)) {
            return;
        }
        let error = format!("the host cannot look after this Pipeline: {error}");
        if self.error.as_ref() != Some(&error) {
            warn!(pipeline = %self.tenant, "{error}");
        }
        self.error = Some(error.clone());
        // The status may be just what cannot be written.
        let _ = self.report(Some(error)).await;
    }

    fn wake_by(&mut self, at: Instant) {
        self.wake_at = Some(self.wake_at.map_or(at, |other| other.min(at)));
    }

    fn want(&self, wish: Wish) {
        let order = Order::Want(self.tenant.clone(), self.epoch, wish);
        self.install.order(order);
    }

    /// What the supervisor says, once it has heard of the version that was read last.
    fn observed(&self) -> Option<Observed> {
        let generation = Some(self.version.as_ref()?.generation);
        let observed = self.observed.borrow().clone();
        observed.filter(|it| it.seat.epoch == self.epoch && it.seat.generation == generation)
    }

    async fn turn(&mut self) -> Result<(), ApiError> {
        self.tell_supervisor().await;
        self.read().await?;
        let is_failing = |it: Observed| it.has_failures || !it.is_settled;
        let is_failing = self.observed().is_some_and(is_failing);
        if let Some(version) = &mut self.version
            && let Some(next) = version
                .read_secrets(self.install, self.tenant, is_failing)
                .await
        {
            self.wake_by(next);
        }
        self.tell_supervisor().await;
        // A release may take long, so the status comes first.
        let reported = self.report(None).await;
        self.follow_finalizers().await?;
        reported
    }

    async fn tell_supervisor(&mut self) {
        if let Some(version) = &mut self.version
            && let Some(wish) = version.new_wish(self.install, self.tenant).await
        {
            self.want(wish);
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        if !self.is_stale {
            return Ok(());
        }
        if let Err(next) = self.budget.spend() {
            self.slowed_until = Some(next + self.install.times.term);
            self.wake_by(next);
            return Ok(());
        }
        // If it has gone, the roster ends this task.
        if let Some((stored, spec)) = self.client.read().await? {
            self.version = Some(Version::new(&stored, &spec, self.version.take()));
            self.remember(stored);
        }
        self.is_stale = false;
        Ok(())
    }

    fn remember(&mut self, stored: Stored) {
        // The answer to a write may be the first to show an edit.
        if self
            .version
            .as_ref()
            .is_some_and(|it| it.generation != stored.generation)
        {
            self.is_stale = true;
            self.wake_by(Instant::now());
        }
        self.known_versions
            .push_front(stored.resource_version.clone());
        self.known_versions.truncate(KNOWN_VERSIONS);
        self.stored = Some(stored);
    }

    /// Keeps the Pipeline's record of its finalizers: an entry is there before a version that needs it starts,
    /// and goes after its objects are released.
    async fn follow_finalizers(&mut self) -> Result<(), ApiError> {
        let (Some(stored), Some(observed)) = (&self.stored, self.observed()) else {
            return Ok(());
        };
        let mut wanted = observed.seat.finalized;
        if stored.is_terminating {
            if !observed.seat.is_still || !stored.has_finalizer() {
                return Ok(());
            }
        } else if !observed.is_settled || self.is_stale {
            // An older version may come back, and must then find its objects as it left them.
            wanted.extend(stored.finalized.iter().cloned());
        }
        release::release_dropped(
            self.install,
            self.tenant,
            self.budget,
            &stored.finalized,
            &wanted,
        )
        .await?;
        if wanted != stored.finalized || (wanted.is_empty() && stored.has_finalizer()) {
            let stored = self.client.record(stored, &wanted).await?;
            self.remember(stored);
        }
        if wanted != self.may_finalize {
            self.may_finalize.clone_from(&wanted);
            self.want(Wish::MayFinalize(wanted));
        }
        Ok(())
    }

    fn status(&mut self, error: Option<String>) -> Option<(PipelineStatus, Reason)> {
        let observed = self.observed()?;
        self.slowed_until.take_if(|until| *until <= Instant::now());
        if let Some(until) = self.slowed_until {
            self.wake_by(until);
        }
        let (version, stored) = (self.version.as_ref()?, self.stored.as_ref()?);
        let verdict = match version.pause {
            Some((reason, message)) => Verdict {
                reason,
                message: message.to_owned(),
            },
            None => observed.verdict,
        };
        let slowed = self.slowed_until.map(|_| SLOWED.to_owned());
        let warnings = error.into_iter().chain(slowed).chain(observed.warnings);
        let status = PipelineStatus {
            objects: observed.objects,
            dead_letters: observed.dead_letters,
            digest: observed.digest,
            warnings: Vec::from_iter(warnings.take(MOST_WARNINGS).map(|it| text::message(&it))),
            replica: self.install.replica.clone(),
            host: Some(self.install.name.clone()),
            ..report::status_of(&verdict, version.generation, &stored.status)
        };
        Some((status, verdict.reason))
    }

    /// `error` is why this turn has failed, if it has.
    async fn report(&mut self, error: Option<String>) -> Result<(), ApiError> {
        let (Some((status, reason)), Some(stored)) = (self.status(error), &self.stored) else {
            return Ok(());
        };
        // Without a finalizer it has gone, or is about to.
        if stored.is_terminating && !stored.has_finalizer() {
            return Ok(());
        }
        match self.reporter.due(&stored.status, &status, reason) {
            Some(due) if due > Instant::now() => self.wake_by(due),
            Some(_) => {
                let written = self
                    .reporter
                    .write(&self.client, &stored.status, &status, reason);
                let stored = written.await?;
                self.remember(stored);
            }
            None => {}
        }
        Ok(())
    }
}
