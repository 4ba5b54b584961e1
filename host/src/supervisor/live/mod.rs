//! The long-running host: it starts, replaces and stops pipelines as their configuration changes.

mod objects;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tracing::{error, info, warn};

use super::access::{Access, Holdings};
use super::approach::{Version, open_watches};
use super::config_watch::{Reload, Reloads};
use super::drain::Drain;
use super::memory::MemoryGuard;
use super::pulling::check_pulled;
use super::slot::PipelineSlot;
use super::{
    Assembled, Order, Readiness, Rules, RunFailure, Snapshot, Snapshots, Startup, assemble,
    shutdown_signal,
};
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostics;
use crate::base::task::rest_after_turn;
use crate::cluster::Informers;
use crate::config::{Lease, PipelineEntry, Registries, Xds};
use crate::effect::Backends;
use crate::grant::DefinedIn;
use crate::plan::{Definition, Planner, Setup};

/// How long after the start the host's readiness may wait for a dropped pipeline.
const DROP_IN_SYNC_TIME: Duration = Duration::from_secs(60);
/// How soon it is noticed that another host has taken a state over.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Each poll looks at every pipeline. So a host that has more than this many polls less often, up to a limit.
const POLLED_AT_FULL_RATE: usize = 50;
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct Supervisor {
    planner: Planner,
    backends: Backends,
    access: Access,
    /// Files named on the command line, which no plugin may write.
    inputs: Vec<PathBuf>,
    /// `xds` and `lease` are read at the start only.
    xds: Option<Xds>,
    lease: Lease,
    /// How long a pipeline that stops or moves goes on delivering.
    drain_time: Duration,
    /// With the keys that count now.
    registries: Registries,

    startup: Startup,
    informers: Informers,
    memory: MemoryGuard,
    slots: BTreeMap<String, PipelineSlot>,
    /// Why the newest version of the `-c` file is refused as a whole.
    config_error: Option<String>,
    config_warnings: Vec<String>,
    /// Until every pipeline has been checked once nothing runs, and an error in the `-c` file is fatal.
    is_starting: bool,
    snapshots: watch::Sender<Option<Arc<Snapshot>>>,
    /// For the source of Pipeline objects.
    rules: watch::Sender<Option<Arc<Rules>>>,
    tenants_error: Option<String>,
}

impl Supervisor {
    pub fn new(
        setup: Setup,
        planner: Planner,
        backends: Backends,
        access: Access,
        inputs: Vec<PathBuf>,
        drain_time: Duration,
    ) -> Self {
        let mut supervisor = Self {
            startup: Startup::new(access.cluster.clone(), backends.mode),
            informers: Informers::new(access.cluster.clone(), backends.mode),
            memory: MemoryGuard::new(&planner),
            planner,
            backends,
            access,
            inputs,
            xds: setup.config.xds.clone(),
            lease: setup.config.lease.clone(),
            registries: setup.config.registries.clone(),
            drain_time,
            slots: BTreeMap::new(),
            config_error: None,
            config_warnings: Vec::new(),
            is_starting: true,
            snapshots: watch::Sender::new(None),
            rules: watch::Sender::new(None),
            tenants_error: None,
        };
        supervisor.configure(setup);
        supervisor.publish_snapshot();
        supervisor
    }

    pub fn snapshots(&self) -> Snapshots {
        self.snapshots.subscribe()
    }

    /// Runs until `shutdown`, and then drains.
    pub async fn run(
        mut self,
        mut reloads: Reloads,
        mut orders: mpsc::UnboundedReceiver<Order>,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let mut shutdown = std::pin::pin!(shutdown);
        loop {
            let began = Instant::now();
            self.advance()?;
            self.publish_snapshot();
            rest_after_turn(began).await;
            let poll = self.poll_interval();
            tokio::select! {
                () = &mut shutdown => break,
                () = self.startup.changed() => {}
                () = self.informers.changed() => {}
                () = self.access.changed() => {}
                () = self.memory.changed() => {}
                () = tokio::time::sleep(poll.unwrap_or_default()), if poll.is_some() => {}
                Some(reload) = reloads.recv() => self.reload(reload),
                // So no Pipeline object can hold up the start.
                Some(order) = orders.recv(), if !self.is_starting => {
                    self.obey(order);
                    while let Ok(order) = orders.try_recv() {
                        self.obey(order);
                    }
                }
            }
        }
        let drain = Drain::within(self.drain_time);
        let second_signal = shutdown_signal()?;
        let cut_short = drain.cut_short.clone();
        tokio::spawn(async move {
            second_signal.await;
            cut_short.set();
        });
        Ok(self.stop(&drain).await?)
    }

    /// `None` if the supervisor is notified of all that can change.
    fn poll_interval(&self) -> Option<Duration> {
        let slots = || self.slots.values();
        if slots().any(|slot| slot.approach.awaits_a_moment()) {
            return Some(POLL_INTERVAL);
        }
        let stretch = self.slots.len().div_ceil(POLLED_AT_FULL_RATE) as u32;
        let interval = (POLL_INTERVAL * stretch).min(LONGEST_POLL_INTERVAL);
        slots().any(PipelineSlot::needs_polling).then_some(interval)
    }

    fn reload(&mut self, reload: Reload) {
        self.registries = reload.registries;
        for slot in self.slots.values_mut() {
            slot.enforce_registries(&self.registries);
        }
        let setup = match reload.loaded {
            Ok(setup) => setup,
            Err(errors) => {
                let tenants = self.rules.borrow().as_ref().map(|it| it.tenants.clone());
                self.set_rules(tenants);
                return self.refuse_config(&errors);
            }
        };
        if reload.was_asked_for {
            // The cause of a refusal may lie in no file that is followed, so each is tried again.
            for slot in self
                .slots
                .values_mut()
                .filter(|slot| slot.refusal.is_some())
            {
                slot.wanted = None;
            }
        }
        self.configure(setup);
    }

    fn remove(&mut self, name: &str) {
        if let Some(slot) = self.slots.remove(name) {
            slot.remove(&self.access);
            self.startup.cancel(name);
            self.backends.release(name);
            info!(pipeline = name, "pipeline removed");
        }
    }

    fn refuse_config(&mut self, errors: &Diagnostics) {
        let error = errors.line();
        error!(
            error,
            "the new configuration is refused, and the old one stays"
        );
        self.config_error = Some(error);
    }

    fn configure(
        &mut self,
        Setup {
            config,
            definitions,
        }: Setup,
    ) {
        self.config_error = None;
        let warnings: Vec<_> = config.warnings.lines().collect();
        for warning in warnings
            .iter()
            .filter(|it| !self.config_warnings.contains(it))
        {
            warn!("{warning}");
        }
        self.config_warnings = warnings;
        self.planner = self.planner.for_config(&config);
        self.planner.lease = self.lease.clone();
        self.backends.reserve_files(&config, &self.inputs);
        if config.xds != self.xds || config.lease != self.lease {
            warn!("a change to `xds` or `lease` takes a restart");
        }
        self.memory.configure(config.tenants.as_ref());
        self.set_rules(config.tenants.clone());
        let of_files = self.slots.iter().filter(|(_, slot)| slot.seat.is_none());
        let removed = of_files.filter(|(name, _)| !definitions.contains_key(*name));
        for name in Vec::from_iter(removed.map(|(name, _)| name.clone())) {
            self.remove(&name);
        }
        for (name, definition) in definitions {
            self.configure_pipeline(&name, &config.pipelines[&name], definition);
        }
    }

    fn configure_pipeline(
        &mut self,
        name: &str,
        entry: &PipelineEntry,
        definition: Result<Definition, Diagnostics>,
    ) {
        let slot = self
            .slots
            .entry(name.to_owned())
            .or_insert_with(|| PipelineSlot::new(name));
        slot.is_dropped_in = entry.defined_in == DefinedIn::DropIn;
        if self.is_starting {
            slot.readiness = if slot.is_dropped_in {
                Readiness::AwaitedUntil(Instant::now() + DROP_IN_SYNC_TIME)
            } else {
                Readiness::Awaited
            };
        } else if slot.is_dropped_in {
            slot.readiness = Readiness::NotAwaited;
        }
        let implied = self
            .planner
            .implied_watch_grant(entry.defined_in, &entry.allow);
        let was_stopped = slot.enforce(&entry.allow, implied.as_ref(), &self.access);
        if was_stopped && !entry.allow.xds {
            self.backends.xds.release(name);
        }
        let definition = match definition {
            Ok(definition) if slot.wanted.as_ref() == Some(&definition) => return,
            Ok(definition) => definition,
            Err(errors) => {
                slot.wanted = None;
                self.refuse(name, errors);
                return;
            }
        };
        slot.wanted = Some(definition.clone());
        slot.refusal = None;
        slot.cancel();
        // A change was undone before its version could start.
        if slot.working_definition() == Some(&definition) {
            self.startup.cancel(name);
            return;
        }
        if entry.allow.xds {
            self.backends.xds.expect(name);
        }
        self.startup.begin(definition, &self.planner);
    }

    fn refuse(&mut self, name: &str, errors: Diagnostics) {
        self.startup.cancel(name);
        let Some(slot) = self.slots.get_mut(name) else {
            return;
        };
        slot.cancel();
        // At the start, an error in the -c file ends the run and is printed then.
        if slot.is_dropped_in || !self.is_starting {
            slot.log_refusal(&errors);
        }
        slot.refusal = Some(errors);
    }

    /// Starts whatever has become ready.
    fn advance(&mut self) -> Result<(), Diagnostics> {
        self.follow_seats();
        for (name, errors) in self.startup.take_refused() {
            self.refuse(&name, errors);
        }
        let current = self.slots.values().filter_map(PipelineSlot::current_plan);
        self.startup
            .follow_moved_kinds(current.collect(), &self.informers, &self.planner);
        if self.is_starting {
            if !self.startup.has_checked_all() {
                return Ok(());
            }
            self.check_config_file()?;
            self.is_starting = false;
        }

        for plan in self.startup.take_planned() {
            let slot = self.slots.get_mut(plan.name());
            let slot = slot.expect("a pipeline on its way has a slot");
            // A key may have been replaced while the `-c` file is refused, and so with no new definition.
            match check_pulled(&plan, &self.registries) {
                Ok(()) => slot.approach.begin(plan, &self.access),
                Err(error) => {
                    slot.wanted = None;
                    self.refuse(plan.name(), error.into());
                }
            }
        }
        for slot in self.slots.values_mut() {
            slot.advance(
                &self.access,
                &self.informers,
                &self.startup,
                self.drain_time,
            );
        }
        let approaches = self.slots.values().map(|slot| &slot.approach);
        open_watches(approaches, &mut self.informers);
        self.memory.enforce(
            &mut self.slots,
            &mut self.startup,
            &self.planner,
            &self.informers,
            &self.access,
        );
        self.start_listed();

        let mut needed = Vec::new();
        for (name, slot) in &self.slots {
            slot.follow_namespaces(&mut self.informers);
            let running = slot.running().map(|running| &*running.plan);
            let plans = running.into_iter().chain(slot.approach.listing());
            needed.extend(plans.flat_map(|plan| &plan.caches));
            // xDS clients must not wait for the names of a pipeline that will not publish here.
            let is_planning = self.startup.has(name) && self.startup.pull_error(name).is_none();
            let is_starting = slot.approach.plan().is_some() && !slot.approach.is_standby();
            if running.is_none() && !is_planning && !is_starting {
                self.backends.xds.release(name);
            }
        }
        self.informers.keep_only(needed.into_iter());
        Ok(())
    }

    /// All are assembled before any runs, so that each has claimed the files that it owns.
    fn start_listed(&mut self) {
        let mut ready = Vec::new();
        for slot in self.slots.values_mut() {
            if let Some((version, holdings)) = slot.take_listed(&self.informers) {
                let series = slot.running().map(|it| it.series.clone());
                let series = series.unwrap_or_default();
                let assembled = assemble(&version.plan, &self.backends, Clock::Real, series);
                ready.push((version, holdings, assembled));
            }
        }
        for (version, holdings, assembled) in ready {
            let plan = version.plan.clone();
            if let Err(errors) = assembled.and_then(|it| self.start(version, holdings, it)) {
                self.refuse(plan.name(), errors);
            }
        }
    }

    /// Fails with the errors of the pipelines in the `-c` file. Those of dropped files are only
    /// logged: whoever can drop a file must not be able to keep the host from starting.
    fn check_config_file(&self) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        for slot in self.slots.values().filter(|slot| !slot.is_dropped_in) {
            if let Some(refusal) = &slot.refusal {
                errors.extend(refusal.clone());
            }
        }
        errors.into_result(())
    }

    fn start(
        &mut self,
        version: Version,
        holdings: Holdings,
        assembled: Assembled,
    ) -> Result<(), Diagnostics> {
        let slot = self.slots.get_mut(version.plan.name());
        let slot = slot.expect("a pipeline on its way has a slot");
        slot.start(version, holdings, assembled, &self.informers, &self.access)
    }

    fn publish_snapshot(&mut self) {
        let mut pipelines = BTreeMap::new();
        for (name, slot) in &mut self.slots {
            let mut snapshot = slot.snapshot(self.startup.waits_for(name), &self.informers);
            snapshot.refusal = snapshot.refusal.or(self.startup.pull_error(name));
            let is_stuck = self.startup.has(name) && !self.startup.is_coming(name);
            let is_stuck = is_stuck || snapshot.obstacle.is_some();
            // Whoever can drop a file must not be able to keep the host unready.
            let is_given_up = slot.is_dropped_in && snapshot.running.is_none() && is_stuck;
            if !self.is_starting && (snapshot.is_ready() || is_given_up) {
                slot.readiness = Readiness::NotAwaited;
                snapshot.readiness = slot.readiness;
            }
            pipelines.insert(name.clone(), snapshot);
        }
        self.snapshots.send_replace(Some(Arc::new(Snapshot {
            config_error: self.config_error.clone(),
            config_warnings: self.config_warnings.clone(),
            has_tenants: self.rules.borrow().is_some(),
            tenants_error: self.tenants_error.clone(),
            crowded_out: self.slots.values().filter(|it| it.is_crowded_out()).count(),
            pipelines,
            informers: self.informers.all().cloned().collect(),
        })));
    }

    async fn stop(self, drain: &Drain) -> Result<(), RunFailure> {
        info!("stopping");
        self.snapshots.send_replace(None);
        let stops = self.slots.into_iter().map(|(name, slot)| async move {
            // What a tenant's plugin leaves undone is logged, and is no failure of the host.
            let is_of_tenant = slot.seat.is_some();
            (name, slot.stop(drain.clone()).await || is_of_tenant)
        });
        let mut uncommitted = Vec::new();
        for (name, is_committed) in futures_util::future::join_all(stops).await {
            if !is_committed {
                uncommitted.push(name);
            }
        }
        self.access.leave().await;
        if uncommitted.is_empty() {
            return Ok(());
        }
        let names = uncommitted.join(", ");
        Err(RunFailure(format!(
            "these pipelines could not commit or save their work: {names}"
        )))
    }
}
