//! The long-running host: it starts, replaces and stops pipelines as their configuration changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tracing::{error, info, warn};

use super::config_watch::{Reload, Reloads};
use super::drain::Drain;
use super::leadership::Leadership;
use super::pulling::check_pulled;
use super::slot::PipelineSlot;
use super::{
    Assembled, Readiness, RunFailure, Snapshot, Snapshots, Startup, StopFlag, shutdown_signal,
};
use crate::base::diagnostic::Diagnostics;
use crate::cluster::Cluster;
use crate::cluster::lease::LeaseTimes;
use crate::config::{Lease, PipelineEntry, Registries, Xds};
use crate::effect::Backends;
use crate::grant::DefinedIn;
use crate::plan::{Definition, Plan, Planner, Setup};

/// How long after the start the host's readiness may wait for a dropped pipeline.
const DROP_IN_SYNC_TIME: Duration = Duration::from_secs(60);

pub struct Supervisor {
    planner: Planner,
    backends: Backends,
    cluster: Cluster,
    /// Files named on the command line, which no plugin may write.
    inputs: Vec<PathBuf>,
    /// `xds` and `lease` are read at the start only.
    xds: Option<Xds>,
    lease: Lease,
    lease_times: LeaseTimes,
    /// With the keys that count now.
    registries: Registries,

    startup: Startup,
    slots: BTreeMap<String, PipelineSlot>,
    /// Why the newest version of the `-c` file is refused as a whole.
    config_error: Option<String>,
    config_warnings: Vec<String>,
    /// Until every pipeline has been checked once nothing runs, and an error in the `-c` file is fatal.
    is_starting: bool,
    snapshots: watch::Sender<Option<Arc<Snapshot>>>,
}

impl Supervisor {
    pub fn new(
        setup: Setup,
        planner: Planner,
        backends: Backends,
        cluster: Cluster,
        inputs: Vec<PathBuf>,
        lease_times: LeaseTimes,
    ) -> Self {
        let mut supervisor = Self {
            startup: Startup::new(cluster.clone(), backends.mode),
            planner,
            backends,
            cluster,
            inputs,
            xds: setup.config.xds.clone(),
            lease: setup.config.lease.clone(),
            registries: setup.config.registries.clone(),
            lease_times,
            slots: BTreeMap::new(),
            config_error: None,
            config_warnings: Vec::new(),
            is_starting: true,
            snapshots: watch::Sender::new(None),
        };
        supervisor.configure(setup);
        supervisor.publish_snapshot();
        supervisor
    }

    pub fn snapshots(&self) -> Snapshots {
        self.snapshots.subscribe()
    }

    /// Runs until `shutdown`, and then drains for `drain_time` at most.
    pub async fn run(
        mut self,
        mut reloads: Reloads,
        shutdown: impl Future<Output = ()>,
        drain_time: Duration,
    ) -> anyhow::Result<()> {
        let mut shutdown = std::pin::pin!(shutdown);
        loop {
            self.advance()?;
            self.publish_snapshot();
            tokio::select! {
                () = &mut shutdown => break,
                () = self.startup.changed() => {}
                Some(reload) = reloads.recv() => self.reload(reload),
            }
        }
        let drain = Drain {
            deadline: Instant::now() + drain_time,
            cut_short: StopFlag::default(),
        };
        let second_signal = shutdown_signal()?;
        let cut_short = drain.cut_short.clone();
        tokio::spawn(async move {
            second_signal.await;
            cut_short.set();
        });
        Ok(self.stop(&drain).await?)
    }

    fn reload(&mut self, reload: Reload) {
        self.registries = reload.registries;
        for slot in self.slots.values_mut() {
            slot.enforce_registries(&self.registries);
        }
        let setup = match reload.loaded {
            Ok(setup) => setup,
            Err(errors) => return self.refuse_config(&errors),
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
        let is_removed = |name: &String, _: &mut PipelineSlot| !definitions.contains_key(name);
        for (name, slot) in self.slots.extract_if(.., is_removed) {
            slot.cut_off();
            slot.warn_of_finalizers_left_behind(None);
            self.startup.cancel(&name);
            self.backends.release(&name);
            info!(pipeline = name, "pipeline removed");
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
        slot.readiness = if !slot.is_dropped_in {
            Readiness::Awaited
        } else if self.is_starting {
            Readiness::AwaitedUntil(Instant::now() + DROP_IN_SYNC_TIME)
        } else {
            Readiness::NotAwaited
        };
        let implied = self
            .planner
            .implied_watch_grant(entry.defined_in, &entry.allow);
        let was_stopped = slot.enforce(&entry.allow, implied.as_ref());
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
        // At the start, an error in the -c file ends the run and is printed then.
        if slot.is_dropped_in || !self.is_starting {
            slot.log_refusal(&errors);
        }
        slot.refusal = Some(errors);
    }

    /// Starts whatever has become ready.
    fn advance(&mut self) -> Result<(), Diagnostics> {
        for (name, errors) in self.startup.take_refused() {
            self.refuse(&name, errors);
        }
        let current = self.slots.values().filter_map(PipelineSlot::current_plan);
        self.startup
            .follow_moved_kinds(current.collect(), &self.planner);
        if self.is_starting {
            if !self.startup.has_checked_all() {
                return Ok(());
            }
            self.check_config_file()?;
            self.is_starting = false;
        }

        let series_of = |name: &str| match self.slots.get(name).and_then(PipelineSlot::running) {
            Some(replaced) => replaced.series.clone(),
            None => Arc::default(),
        };
        for (plan, assembled) in self.startup.take_assembled(&self.backends, series_of) {
            if let Err(errors) = assembled.and_then(|assembled| self.start(plan.clone(), assembled))
            {
                self.refuse(plan.name(), errors);
            }
        }

        for (name, slot) in &mut self.slots {
            slot.follow_namespaces(&mut self.startup.informers);
            // xDS clients must not wait for the names of a pipeline that will never publish.
            let is_on_its_way = self.startup.has(name) && self.startup.pull_error(name).is_none();
            if slot.running().is_none() && !is_on_its_way {
                self.backends.xds.release(name);
            }
            if !self.startup.is_coming(name) {
                slot.resign_if_stopped();
                if slot.is_dropped_in && slot.running().is_none() {
                    slot.readiness = Readiness::NotAwaited;
                }
            }
        }
        let running = self.slots.values().filter_map(PipelineSlot::running);
        self.startup
            .close_unused_informers(running.map(|running| &*running.plan));
        Ok(())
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

    fn start(&mut self, plan: Arc<Plan>, assembled: Assembled) -> Result<(), Diagnostics> {
        let name = plan.name();
        let has_elections = self.slots.values().any(|slot| slot.leadership.is_some());
        let slot = self
            .slots
            .get_mut(name)
            .expect("a pipeline on its way has a slot");
        // A key may have been replaced while the `-c` file is refused, and so with no new definition.
        check_pulled(&plan, &self.registries).inspect_err(|_| slot.wanted = None)?;
        if !plan.placement.needs_lease {
            slot.leadership = None;
        } else if slot.leadership.is_none() {
            let times = self.lease_times;
            // Replicas that start together should each get some Leases. The first is tried at once.
            let first_delay = if has_elections {
                times.interval.mul_f64(fastrand::f64())
            } else {
                Duration::ZERO
            };
            let namespace = self.lease.namespace(&self.planner.namespace);
            let (cluster, lease) = (self.cluster.clone(), self.lease.name(name));
            slot.leadership = Some(Leadership::campaign(
                name,
                cluster,
                namespace,
                lease,
                times,
                first_delay,
            ));
        }
        slot.start(plan, assembled, &self.startup.informers, &self.cluster)
    }

    fn publish_snapshot(&self) {
        let mut pipelines = BTreeMap::new();
        for (name, slot) in &self.slots {
            let mut snapshot = slot.snapshot(self.startup.waits_for(name));
            snapshot.refusal = snapshot.refusal.or(self.startup.pull_error(name));
            pipelines.insert(name.clone(), snapshot);
        }
        self.snapshots.send_replace(Some(Arc::new(Snapshot {
            config_error: self.config_error.clone(),
            config_warnings: self.config_warnings.clone(),
            pipelines,
            informers: self.startup.informers.all().cloned().collect(),
        })));
    }

    async fn stop(self, drain: &Drain) -> Result<(), RunFailure> {
        info!("stopping");
        self.snapshots.send_replace(None);
        let stops = self
            .slots
            .into_iter()
            .map(|(name, slot)| async move { (name, slot.stop(drain).await) });
        let mut uncommitted = Vec::new();
        for (name, is_committed) in futures_util::future::join_all(stops).await {
            if !is_committed {
                uncommitted.push(name);
            }
        }
        if uncommitted.is_empty() {
            return Ok(());
        }
        let names = uncommitted.join(", ");
        Err(RunFailure(format!(
            "these pipelines could not commit or save their work: {names}"
        )))
    }
}
