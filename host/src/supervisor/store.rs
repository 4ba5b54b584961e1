//! Opens the state that a pipeline's plan names, and gives it to the pipeline.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tracing::{info, warn};

use crate::base::clock::Clock;
use crate::base::pace::Pace;
use crate::cluster::Cluster;
use crate::cluster::lease::Group;
use crate::engine::RunMode;
use crate::engine::pipeline::{Listed, Parts, Pipeline, Shared, StoreError};
use crate::engine::queue::Watch;
use crate::model::secret::Redaction;
use crate::plan::Plan;
use crate::state::{
    self, FindSource, FolderStorage, Location, Owner, SecretStorage, Source, StateStore, Storage,
};

/// How late an acknowledgement is saved.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

/// Whether the pipeline has a state that this run can use.
pub fn uses_state(plan: &Plan, mode: RunMode) -> bool {
    match plan.placement.state {
        None => false,
        Some(Location::Folder(_)) => !mode.is_simulation(),
        Some(Location::Cluster { .. }) => !mode.reads_files(),
    }
}

/// A saved event counts as sent, and would not come again in a run that does send.
fn only_reads(plan: &Plan, mode: RunMode) -> bool {
    !mode.writes_files() || (plan.spec().config.allow.may_send() && !mode.sends_requests())
}

/// Knows where one version's state is, and whose it must be.
#[derive(Clone)]
pub struct StateKeeper {
    pipeline: String,
    watches: Arc<[Watch]>,
    redaction: Redaction,
    only_reads: bool,
    /// Of a tenant's state.
    limit: Option<usize>,
    location: Location,
    mode: RunMode,
    /// `None` if the objects come from files.
    cluster: Option<Cluster>,
}

impl StateKeeper {
    /// `None` if the pipeline has no state, or none that this run can use.
    pub fn new(plan: &Plan, mode: RunMode, cluster: Option<Cluster>) -> Option<Self> {
        let location = plan.placement.state.clone();
        let location = location.filter(|_| !mode.is_simulation())?;
        if !uses_state(plan, mode) {
            warn!(
                pipeline = plan.name(),
                "--from does not use `state: cluster`, so every object is new"
            );
            return None;
        }
        if only_reads(plan, mode) && mode.writes_files() {
            warn!(
                pipeline = plan.name(),
                "requests are only printed, so the state is read and not saved; --live-effects sends them and saves it"
            );
        }
        let cluster = cluster.filter(|_| !mode.reads_files());
        Some(Self::at(location, plan, mode, cluster))
    }

    fn at(location: Location, plan: &Plan, mode: RunMode, cluster: Option<Cluster>) -> Self {
        Self {
            pipeline: plan.name().to_owned(),
            watches: plan.engine_watches(),
            redaction: Redaction::except(&plan.grants.secret_annotations),
            only_reads: only_reads(plan, mode),
            limit: plan.spec().tenancy.as_ref().map(|it| it.limits.state.0),
            location,
            mode,
            cluster,
        }
    }

    /// Blocks. A state in the cluster needs the `group` and the pace of the host's checks of such states. It
    /// is named after the Lease that is `held`.
    pub fn open(
        &self,
        group: Option<(&Group, &Arc<Pace>)>,
        held: Option<&str>,
    ) -> Result<OpenState, StoreError> {
        let storage: Box<dyn Storage> = match &self.location {
            Location::Folder(folder) => Box::new(FolderStorage::new(folder, &self.pipeline)),
            Location::Cluster { namespace, lease } => {
                let (cluster, (group, checks)) = (self.cluster.clone().zip(group))
                    .expect("only a run on a cluster uses a state in it");
                let name = match held {
                    Some(name) => name.to_owned(),
                    None => Handle::current()
                        .block_on(group.find_name(lease, true))
                        .map_err(StoreError::Other)?,
                };
                let storage = SecretStorage::new(cluster, namespace, &name, &group.name);
                Box::new(storage.checked_at(checks.clone()))
            }
        };
        self.open_store(StateStore::new(self.owner(), storage, Clock::Real))
    }

    /// Blocks. For a state in the folder of a `lock` that this host has.
    pub fn open_under(&self, lock: &FolderLock) -> Result<OpenState, StoreError> {
        let store = lock.0.lock().for_owner(self.owner());
        self.open_store(store)
    }

    fn open_store(&self, store: StateStore) -> Result<OpenState, StoreError> {
        let mut store = store.of_tenant(self.limit);
        store.open()?;
        let (keeper, store) = (Box::new(self.clone()), Box::new(store));
        Ok(OpenState { keeper, store })
    }

    fn owner(&self) -> Owner {
        Owner {
            pipeline: self.pipeline.clone(),
            watches: self.watches.clone(),
            redaction: self.redaction.clone(),
            find_source: source_finder(self.cluster.clone(), &self.location),
            only_reads: self.only_reads,
        }
    }
}

/// A pipeline's lock in a folder. A state there has the same lock, so this is a store that is not used,
/// and an edit can go from either to the other without letting go.
#[derive(Clone)]
pub struct FolderLock(Arc<Mutex<StateStore>>);

impl FolderLock {
    /// Blocks.
    pub fn take(folder: &Path, plan: &Plan, mode: RunMode) -> Result<Self, StoreError> {
        let mut storage = FolderStorage::new(folder, plan.name());
        storage.lock()?;
        let location = Location::Folder(folder.to_owned());
        let owner = StateKeeper::at(location, plan, mode, None).owner();
        let store = StateStore::new(owner, Box::new(storage), Clock::Real);
        Ok(Self(Arc::new(Mutex::new(store))))
    }
}

/// A state that has been read, and that no other host can write.
pub struct OpenState {
    keeper: Box<StateKeeper>,
    store: Box<StateStore>,
}

impl OpenState {
    /// The same open state, for a version that has the same location. It stays open until the last
    /// of them is dropped.
    pub fn for_version(&self, plan: &Plan) -> Self {
        let old = self.keeper.clone();
        let keeper = Box::new(StateKeeper::at(old.location, plan, old.mode, old.cluster));
        let store = Box::new(self.store.for_owner(keeper.owner()).of_tenant(keeper.limit));
        Self { keeper, store }
    }

    /// Whether it held anything when it was opened.
    pub fn has_saved(&self) -> bool {
        self.store.has_saved()
    }

    /// Blocks. Deletes this state once `successor` has saved the queue in another place, so that nothing
    /// can start from it when it is out of date.
    pub fn hand_over_to(&self, successor: &mut Pipeline) {
        if self.keeper.only_reads {
            return;
        }
        let (pipeline, from) = (&self.keeper.pipeline, &self.keeper.location);
        let removed = match successor.save_now() {
            true => self.store.remove().map_err(|error| error.to_string()),
            false => Err("the new one could not be saved".to_owned()),
        };
        match removed {
            Ok(()) => info!(pipeline, "the state has moved, and is no longer in {from}"),
            Err(error) => warn!(
                pipeline,
                error,
                "the state in {from} is left behind; delete it with `informlet state reset` once the new one works"
            ),
        }
    }

    /// For a state in a folder.
    pub fn lock(&self) -> FolderLock {
        let store = self.store.for_owner(self.keeper.owner());
        FolderLock(Arc::new(Mutex::new(store)))
    }

    fn give_to(self, parts: &mut Parts) {
        if !self.keeper.only_reads {
            parts.store = Some(self.store);
        }
    }
}

/// Builds a pipeline that goes on from its `state`. `listed` must be from after that was opened.
pub fn resume(mut parts: Parts, listed: Listed, state: Option<OpenState>) -> Pipeline {
    let mut saved = None;
    if let Some(mut state) = state {
        saved = state.store.take_saved();
        state.give_to(&mut parts);
    }
    Pipeline::new(parts, listed, saved)
}

/// Builds a pipeline that goes on from `old`, whatever its `state` held before.
pub fn succeed(
    old: Pipeline,
    mut parts: Parts,
    listed: Listed,
    state: Option<OpenState>,
) -> Pipeline {
    if let Some(state) = state {
        state.give_to(&mut parts);
    }
    old.replace(parts, listed)
}

/// Call it inside the async runtime.
fn source_finder(cluster: Option<Cluster>, location: &Location) -> FindSource {
    match (cluster, location) {
        (None, _) => Box::new(|| Ok(Source::Files)),
        // A state in a cluster cannot be another's, so the cluster is not asked.
        (Some(cluster), Location::Cluster { .. }) => {
            Box::new(move || Ok(Source::Cluster(state::configured_marks(&cluster))))
        }
        (Some(cluster), Location::Folder(_)) => {
            let runtime = Handle::current();
            Box::new(move || {
                runtime
                    .block_on(state::all_marks(&cluster))
                    .map(Source::Cluster)
            })
        }
    }
}

/// Starts the thread that saves acknowledgements while the pipeline's own is in a call, if it needs one.
pub fn keep_saving(plan: &Plan, mode: RunMode, shared: &Arc<Shared>) -> std::io::Result<()> {
    if uses_state(plan, mode) && !only_reads(plan, mode) {
        let pipeline = Arc::downgrade(shared);
        let thread = std::thread::Builder::new().name("state".to_owned());
        let thread = thread.spawn(move || save_until_dropped(&pipeline))?;
        shared.saving_thread.set(thread.thread().clone());
    }
    Ok(())
}

fn save_until_dropped(pipeline: &Weak<Shared>) {
    loop {
        std::thread::sleep(SAVE_INTERVAL);
        let Some(pipeline) = pipeline.upgrade() else {
            return;
        };
        pipeline.save_if_changed();
        let saved_until = pipeline.is_saved_until();
        drop(pipeline);
        if let Some(until) = saved_until {
            std::thread::park_timeout(until.saturating_duration_since(Instant::now()));
        }
    }
}
