//! How a host gets what a pipeline must hold: its place among the candidates for a Lease, its lock,
//! and its open state.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, Notify, Semaphore, watch};

use super::attempt::{Attempt, Need, Tries, Wait};
use super::store::{FolderLock, OpenState, StateKeeper};
use crate::base::pace::Pace;
use crate::base::task::blocking;
use crate::cluster::lease::{Candidacy, Group, Hold, LeaseTimes, Member};
use crate::cluster::{Cluster, Right, Rights};
use crate::config::{Lease, is_in_a_release};
use crate::engine::RunMode;
use crate::engine::pipeline::StoreError;
use crate::model::{Resource, Tenant};
use crate::plan::Plan;
use crate::state::Location;

/// What a host needs on the Leases, and on the Secrets of states.
const VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

/// Each takes a connection, and there may be thousands.
const OBJECTS_STANDING_AT_ONCE: usize = 8;

/// Of those in the cluster. Each takes a thread and a connection.
const STATES_OPENED_AT_ONCE: usize = 16;

/// What a pipeline has to itself on this host. The Lease is let go last.
#[derive(Default)]
pub struct Holdings {
    pub state: Option<OpenState>,
    pub lock: Option<FolderLock>,
    pub lease: Option<Arc<Hold>>,
}

/// Where pipelines wait for each other to use their states in the cluster.
#[derive(Clone)]
struct StateTurns {
    openings: Arc<Semaphore>,
    /// Of looking whether they are still whole, one after the other.
    checks: Arc<Pace>,
}

impl StateTurns {
    fn new(times: LeaseTimes) -> Self {
        Self {
            openings: Arc::new(Semaphore::new(STATES_OPENED_AT_ONCE)),
            checks: Arc::new(Pace::new(times.grace)),
        }
    }
}

pub struct Access {
    pub cluster: Cluster,
    pub mode: RunMode,
    lease: Lease,
    member: Arc<Member>,
    decisions: watch::Receiver<()>,
    rights: Arc<Mutex<Rights>>,
    objects_standing: Arc<Semaphore>,
    states_of_files: StateTurns,
    /// Apart, so that no tenant holds up a pipeline of the host's own.
    states_of_objects: StateTurns,
    /// Notified when background work has moved on.
    pub(super) progress: Arc<Notify>,
}

fn has_state_in_cluster(plan: &Plan) -> bool {
    matches!(plan.placement.state, Some(Location::Cluster { .. }))
}

/// `namespace` is that of the Leases.
fn rights_to_hold(has_state: bool, namespace: &str) -> Vec<(Need, Right)> {
    let leases = Resource::guessed("coordination.k8s.io/v1", "Lease", true);
    let mut kinds = vec![(Need::Lease, leases)];
    if has_state {
        kinds.push((Need::State, Resource::guessed("v1", "Secret", true)));
    }
    let mut rights = Vec::new();
    for (need, resource) in kinds {
        let right = |verb| Right {
            verb,
            resource: resource.clone(),
            namespace: Some(namespace.to_owned()),
            name: None,
        };
        rights.extend(VERBS.map(|verb| (need, right(verb))));
    }
    rights
}

fn rights_to_read(plan: &Plan, mode: RunMode) -> Vec<(Need, Right)> {
    let verbs: &[&'static str] = if mode.is_live() {
        &["list", "watch"]
    } else {
        &["list"]
    };
    let mut rights = Vec::new();
    for cache in &plan.caches {
        // The namespaces of a watch that is split are not known yet, and may each be forbidden.
        let of_objects = cache.feeds.iter().filter(|_| !cache.is_split);
        for feed in of_objects
            .chain(&cache.namespaces)
            .filter(|it| !it.optional)
        {
            let right = |verb| Right {
                verb,
                resource: feed.resource.clone(),
                namespace: feed.namespace.clone(),
                name: feed.selectors.only_name().map(str::to_owned),
            };
            rights.extend(verbs.iter().map(|verb| (Need::List, right(*verb))));
        }
    }
    rights
}

async fn check(rights: &Mutex<Rights>, needed: &[(Need, Right)]) -> Result<(), (Need, String)> {
    let mut rights = rights.lock().await;
    for (need, right) in needed {
        rights.check(right).await.map_err(|why| (*need, why))?;
    }
    Ok(())
}

/// Runs `work`, which may block, until it works. With `turns`, each try waits for one of those.
async fn keep_trying<T: Send + 'static>(
    tries: &mut Tries,
    turns: Option<&Semaphore>,
    work: impl Fn() -> Result<T, StoreError> + Clone + Send + 'static,
) -> T {
    loop {
        let turn = OptionFuture::from(turns.map(Semaphore::acquire)).await;
        let result = blocking(work.clone()).await;
        drop(turn);
        match result {
            Ok(value) => return value,
            Err(StoreError::Superseded(why)) => tries.locked_out(why).await,
            Err(error) => tries.failed(Need::State, error.to_string()).await,
        }
    }
}

impl Access {
    /// It sends nothing before a pipeline needs a Lease.
    pub fn new(
        cluster: Cluster,
        mode: RunMode,
        lease: &Lease,
        current_namespace: &str,
        times: LeaseTimes,
    ) -> Self {
        let namespace = lease.namespace(current_namespace);
        let is_guest = !mode.is_live() && !is_in_a_release();
        let group = Group::new(cluster.clone(), namespace, &lease.group(), is_guest);
        let member = Member::new(group, times, mode.is_live());
        Self {
            rights: Arc::new(Mutex::new(Rights::new(cluster.clone()))),
            objects_standing: Arc::new(Semaphore::new(OBJECTS_STANDING_AT_ONCE)),
            states_of_files: StateTurns::new(times),
            states_of_objects: StateTurns::new(times),
            cluster,
            mode,
            lease: lease.clone(),
            decisions: member.decisions(),
            member,
            progress: Arc::default(),
        }
    }

    /// Waits until a Lease or an attempt may have moved on.
    pub(super) async fn changed(&mut self) {
        tokio::select! {
            () = self.progress.notified() => {}
            _ = self.decisions.changed() => {}
        }
    }

    /// How long another host gets to follow an edit that moves a pipeline.
    pub(super) fn patience(&self) -> Duration {
        self.member.times.patience
    }

    /// For the place that a pipeline has moved from. A standby that has yet to see the edit would start there,
    /// with no state.
    pub(super) fn hold_a_little_longer(&self, old: &Holdings) {
        let lock_of_state = old.state.as_ref().map(OpenState::lock);
        let held = (lock_of_state, old.lock.clone(), old.lease.clone());
        let grace = self.member.times.grace;
        tokio::spawn(async move {
            tokio::time::sleep(grace).await;
            drop(held);
        });
    }

    /// Waits a short time for the Leases to be handed on.
    pub async fn leave(&self) {
        self.member.leave().await;
    }

    /// A standby tries nothing out. So it first asks whether its roles would let it take over, and a
    /// rollout stalls before it replaces a replica that works by one that cannot.
    pub(super) fn stand_for(&self, plan: &Plan) -> Attempt<Candidacy> {
        let (plain, has_state) = (self.lease.name(plan.name()), has_state_in_cluster(plan));
        let to_read = rights_to_read(plan, self.mode);
        self.stand(plan.name(), plain, has_state, to_read, None)
    }

    /// What a Pipeline object watches is for its tenant's roles to allow, on any replica alike.
    pub(super) fn stand_for_object(&self, tenant: &Tenant) -> Attempt<Candidacy> {
        let (plain, queue) = (
            self.lease.name_of_tenant(tenant),
            self.objects_standing.clone(),
        );
        self.stand(&tenant.to_string(), plain, true, Vec::new(), Some(queue))
    }

    fn stand(
        &self,
        pipeline: &str,
        plain: String,
        has_state: bool,
        to_read: Vec<(Need, Right)>,
        queue: Option<Arc<Semaphore>>,
    ) -> Attempt<Candidacy> {
        let (member, rights) = (self.member.clone(), self.rights.clone());
        let mut needed = rights_to_hold(has_state, &member.group.namespace);
        needed.extend(to_read);
        let work = move |mut tries: Tries| async move {
            let _turn = OptionFuture::from(queue.map(Semaphore::acquire_owned)).await;
            loop {
                if let Err((need, why)) = check(&rights, &needed).await {
                    tries.failed(need, why).await;
                    continue;
                }
                let on_wait = |host: &str| tries.set(Wait::HeldBy(host.to_owned()));
                let group = &member.group;
                match group
                    .settle_name(&plain, has_state, member.times, on_wait)
                    .await
                {
                    Ok(name) => return member.stand_for(&name),
                    Err(why) => tries.failed(Need::Lease, why).await,
                }
            }
        };
        Attempt::spawn(pipeline, "reading its Lease", &self.progress, work)
    }

    /// Adds to `holdings` the lock and the state that `plan` needs and they lack. `own_lock` is that of
    /// the state's folder, if this host has it already.
    pub(super) fn open(
        &self,
        plan: &Arc<Plan>,
        mut holdings: Holdings,
        own_lock: Option<FolderLock>,
    ) -> Attempt<Holdings> {
        let group = self.member.group.clone();
        let StateTurns { openings, checks } = match plan.spec().tenant() {
            Some(_) => self.states_of_objects.clone(),
            None => self.states_of_files.clone(),
        };
        let keeper = StateKeeper::new(plan, self.mode, Some(self.cluster.clone()));
        let keeper = keeper.filter(|_| holdings.state.is_none());
        let folder = plan.placement.lock_folder.clone();
        let folder = folder.filter(|_| holdings.lock.is_none());
        // A folder may hang by itself, and must then hold up no other.
        let turns = has_state_in_cluster(plan).then_some(openings);
        let (of_lock, mode) = (plan.clone(), self.mode);
        let work = move |mut tries: Tries| async move {
            if let Some(folder) = folder {
                let take = move || FolderLock::take(&folder, &of_lock, mode);
                holdings.lock = Some(keep_trying(&mut tries, None, take).await);
            }
            if let Some(keeper) = keeper {
                // An opening that is under way cannot be stopped, so it keeps the Lease until it ends.
                let hold = holdings.lease.clone();
                let open = move || match &own_lock {
                    Some(lock) => keeper.open_under(lock),
                    None => keeper.open(Some((&group, &checks)), hold.as_deref().map(Hold::name)),
                };
                holdings.state = Some(keep_trying(&mut tries, turns.as_deref(), open).await);
            }
            tries.succeeded();
            holdings
        };
        Attempt::spawn(plan.name(), "opening its state", &self.progress, work)
    }
}
