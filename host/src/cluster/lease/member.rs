//! Runs a [`Replica`] against the API server, and gives the pipelines their handles on it.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::{Answer, Group, Health, LeaseTimes, Replica, Request, Standing, Tenure};
use crate::base::clock::Clock;
use crate::base::machine;
use crate::base::task::rest_after_turn;

/// A Pod's name is no longer.
const LONGEST_HOST_NAME: usize = 63;

/// This host as one of its group. It sends requests only while a pipeline needs a Lease.
pub struct Member {
    pub group: Group,
    pub times: LeaseTimes,
    replica: Mutex<Replica>,
    /// Why the Leases cannot be listed or watched, if so.
    problem: Mutex<Option<String>>,
    /// Why the last request failed, if it did.
    last_error: Mutex<Option<String>>,
    /// The replica has been told something, and should decide anew.
    told: Notify,
    /// Sent each time that it has, if that is news to any pipeline.
    decided: watch::Sender<()>,
    term_end: watch::Sender<Option<Instant>>,
    task: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

/// The name of this Pod or machine, in the characters that a Lease's name may have.
fn host_name() -> String {
    let name = machine::name().unwrap_or_default().to_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    match name[..name.len().min(LONGEST_HOST_NAME)].trim_matches('-') {
        "" => "informlet".to_owned(),
        name => name.to_owned(),
    }
}

impl Member {
    /// Without `has_share` it takes only Leases that are free, and is given none.
    pub fn new(group: Group, times: LeaseTimes, has_share: bool) -> Arc<Self> {
        let seed = fastrand::u64(..);
        let replica = Replica::new(&host_name(), has_share, times, Clock::Real, seed);
        Arc::new(Self {
            group,
            times,
            replica: Mutex::new(replica),
            problem: Mutex::default(),
            last_error: Mutex::default(),
            told: Notify::new(),
            decided: watch::Sender::new(()),
            term_end: watch::Sender::new(None),
            task: Mutex::default(),
        })
    }

    /// Offers to run the pipeline whose Lease has this `name`, as [`Group::settle_name`] gave it.
    pub fn stand_for(self: &Arc<Self>, name: &str) -> Candidacy {
        self.tell(|replica| replica.stand_for(name));
        let start = || tokio::spawn(self.clone().run());
        self.task.lock().get_or_insert_with(start);
        Candidacy {
            member: self.clone(),
            name: name.to_owned(),
        }
    }

    /// Changes whenever a [`Candidacy`] or a [`Hold`] may answer differently.
    pub fn decisions(&self) -> watch::Receiver<()> {
        self.decided.subscribe()
    }

    /// Waits a short time for its Leases to be handed on, so that no one must wait for them to expire.
    pub async fn leave(&self) {
        let Some(task) = self.task.lock().take() else {
            return;
        };
        self.tell(Replica::leave);
        let _ = tokio::time::timeout(self.times.duration - self.times.term, task).await;
    }

    fn tell(&self, news: impl FnOnce(&mut Replica)) {
        news(&mut self.replica.lock());
        self.told.notify_one();
    }

    async fn run(self: Arc<Self>) {
        loop {
            tokio::select! {
                () = self.send_requests() => {}
                () = self.follow_leases() => {}
            }
            *self.problem.lock() = None;
            let (mut task, mut replica) = (self.task.lock(), self.replica.lock());
            replica.come_back();
            // A pipeline may have come to need it while it was leaving.
            if task.is_none() || replica.is_unused() {
                *task = None;
                return;
            }
        }
    }

    fn decide(&self) -> Vec<Request> {
        let mut replica = self.replica.lock();
        if replica.is_unused() && !replica.has_left() {
            replica.leave();
        }
        replica.requests()
    }

    /// Each announcement costs a look at every pipeline, so a decision that changes nothing gets none.
    fn announce(&self, last_answers: &mut Option<(u64, Option<String>)>) {
        let (digest, term_end) = {
            let replica = self.replica.lock();
            (replica.digest_of_answers(), replica.end_of_term())
        };
        let answers = Some((digest, self.problem.lock().clone()));
        if *last_answers != answers {
            *last_answers = answers;
            self.decided.send_replace(());
        }
        self.term_end
            .send_if_modified(|last| std::mem::replace(last, term_end) != term_end);
    }

    /// Ends when the replica has left.
    async fn send_requests(self: &Arc<Self>) {
        let mut in_flight = JoinSet::new();
        let mut last_answers = None;
        loop {
            let began = Instant::now();
            let requests = self.decide();
            self.announce(&mut last_answers);
            if self.replica.lock().has_left() {
                return;
            }
            while in_flight.try_join_next().is_some() {}
            for request in requests {
                in_flight.spawn(self.clone().send(request));
            }
            rest_after_turn(began).await;
            tokio::select! {
                () = self.told.notified() => {}
                () = tokio::time::sleep(self.times.interval / 4) => {}
            }
        }
    }

    async fn send(self: Arc<Self>, request: Request) {
        // A renewal that is lost leaves time for another.
        let answer = self.group.answer(&request, self.times.term / 2).await;
        let error = match &answer {
            Answer::Failed(error) => Some(error.clone()),
            _ => None,
        };
        log_change(&mut self.last_error.lock(), error);
        self.tell(|replica| replica.answered(&request, answer));
    }

    /// The replica's own renewals come back through the watch, so one that is silent is broken.
    async fn follow_leases(&self) {
        let on_change = |lease, is_deleted| {
            log_change(&mut self.problem.lock(), None);
            self.tell(|replica| replica.watched(lease, is_deleted));
        };
        loop {
            let error = match self.group.list().await {
                Ok((leases, version)) => {
                    self.tell(|replica| replica.listed(leases));
                    let watch = self.group.watch(&version, self.times.term / 2, on_change);
                    // The next list mends a watch that broke, but not one that is refused.
                    watch.await.err().filter(|error| error.code().is_some())
                }
                Err(error) => Some(error),
            };
            let error = error.map(|error| self.group.failed("list and watch the Leases", &error));
            log_change(&mut self.problem.lock(), error);
            tokio::time::sleep(self.times.interval / 2).await;
        }
    }
}

/// Logs `error`, unless it is the same as the `last`.
fn log_change(last: &mut Option<String>, error: Option<String>) {
    if let Some(error) = error.as_ref().filter(|it| last.as_ref() != Some(it)) {
        warn!(error, "cannot get or renew the Lease");
    }
    *last = error;
}

/// An offer to run one pipeline. Dropping it takes the offer back.
pub struct Candidacy {
    member: Arc<Member>,
    /// Of the pipeline's Lease.
    name: String,
}

impl Candidacy {
    /// The Lease, if this replica has just got it.
    pub fn take(&self, pipeline: &str) -> Option<Hold> {
        if !self.member.replica.lock().begin(&self.name) {
            return None;
        }
        info!(pipeline, lease = self.name, "leading");
        Some(Hold {
            member: self.member.clone(),
            name: self.name.clone(),
            pipeline: pipeline.to_owned(),
        })
    }

    pub fn standing(&self) -> Standing {
        if let Some(problem) = self.member.problem.lock().clone() {
            return Standing::Failing(problem);
        }
        self.member.replica.lock().standing(&self.name)
    }

    pub fn has_living_holder(&self) -> bool {
        self.member.replica.lock().has_living_holder(&self.name)
    }
}

impl Drop for Candidacy {
    fn drop(&mut self) {
        self.member.tell(|replica| replica.withdraw(&self.name));
    }
}

/// A pipeline's Lease, in use. Dropping it hands the Lease on.
pub struct Hold {
    member: Arc<Member>,
    name: String,
    pipeline: String,
}

impl Hold {
    /// Of the Lease.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn tenure(&self) -> Tenure {
        self.member.replica.lock().tenure(&self.name)
    }

    pub fn report(&self, health: Health) {
        self.member.replica.lock().report(&self.name, health);
    }

    /// Tells `on_change` until when the pipeline may act: at once, and then for as long as the future
    /// is polled. `None` means that it may not.
    pub fn follow_term<F: Fn(Option<Instant>)>(
        &self,
        on_change: F,
    ) -> impl Future<Output = ()> + use<F> {
        let (member, name) = (self.member.clone(), self.name.clone());
        let (mut decisions, mut terms) = (member.decisions(), member.term_end.subscribe());
        let term_end = move || member.replica.lock().term_end(&name);
        on_change(term_end());
        async move {
            loop {
                // Neither fails, since this keeps the member that has their senders.
                let _ = tokio::select! {
                    changed = decisions.changed() => changed,
                    changed = terms.changed() => changed,
                };
                on_change(term_end());
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        info!(pipeline = self.pipeline, "no longer leading");
        self.member.tell(|replica| replica.let_go(&self.name));
    }
}
