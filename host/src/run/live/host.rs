//! Starts, replaces and stops pipelines as their configuration changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::HostHandle;
use super::slot::{Running, Slot, Task, Upcoming};
use crate::config::{
    Allow, Config, Diagnostic, Diagnostics, Entry, Lease, RunOn, Sources, Spec, Xds,
};
use crate::pipeline::thread::PipelineThread;
use crate::pipeline::{Pipeline, State};
use crate::plan::{Assembled, Plan, Services};
use crate::run::{Feeds, RunFailure, prepare};

/// How long a stopping pipeline goes on delivering, and how long its last call may then take.
const DRAIN: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(10);

/// Is given the slot, its name, and whether the host is still starting.
type SlotChange = Box<dyn FnOnce(&mut Slot, &str, bool) + Send>;

pub struct Host {
    pub services: Arc<Services>,
    pub feeds: Feeds,
    pub slots: BTreeMap<String, Slot>,
    pub(in crate::run) handle: HostHandle,
    sources: Sources,
    /// These two are read at the start only.
    xds: Option<Xds>,
    pub(in crate::run) lease: Lease,
    /// Why the newest version of the `-c` file is refused as a whole.
    pub refusal: Option<String>,
    /// Nothing runs until every pipeline has been checked once.
    starting: bool,
    versions: u64,
}

impl Host {
    pub(super) fn new(
        config: Config,
        services: Arc<Services>,
        feeds: Feeds,
        handle: HostHandle,
        sources: Sources,
    ) -> Self {
        let mut host = Self {
            services,
            feeds,
            slots: BTreeMap::new(),
            handle,
            sources,
            xds: config.xds.clone(),
            lease: config.lease.clone(),
            refusal: None,
            starting: true,
            versions: 0,
        };
        host.configure(config);
        host
    }

    pub(super) fn configure(&mut self, config: Config) {
        self.refusal = None;
        self.services.guard(&self.sources, &config);
        if (&config.xds, &config.lease) != (&self.xds, &self.lease) {
            warn!("a change to `xds` or `lease` takes a restart");
        }
        for (name, slot) in self
            .slots
            .extract_if(.., |name, _| !config.pipelines.contains_key(name))
            .collect::<Vec<_>>()
        {
            self.retire(&name, slot.running);
            slot.election
                .into_iter()
                .for_each(|election| drop(tokio::spawn(election.resign())));
            info!(pipeline = name, "pipeline removed");
        }
        for (
            name,
            Entry {
                spec,
                allow,
                dropped,
            },
        ) in config.pipelines
        {
            let mut slot = self.slots.remove(&name).unwrap_or_default();
            slot.dropped = dropped;
            self.enforce(&name, &mut slot, &allow);
            match spec {
                Ok(spec) if slot.wanted.as_ref() == Some(&spec) => {}
                Ok(spec) => self.begin(&mut slot, spec),
                Err(errors) => {
                    slot.wanted = None;
                    slot.refuse(&name, errors, self.starting);
                }
            }
            self.slots.insert(name, slot);
        }
    }

    /// A withdrawn grant goes at once, whether or not a replacement ever starts.
    fn enforce(&self, name: &str, slot: &mut Slot, allow: &Allow) {
        let Some(running) = slot
            .running
            .as_mut()
            .filter(|running| !allow.keeps(&running.plan.spec().config.allow))
        else {
            return;
        };
        if !running.suspended {
            warn!(
                pipeline = name,
                "a grant was withdrawn, so the running instance is stopped"
            );
        }
        running.suspended = true;
        running.effects.gate.close_at(Instant::now());
        running
            .thread
            .with(|pipeline| pipeline.pause(State::Stopped));
        if !allow.xds {
            self.services.xds.release(name);
        }
        // What it has seen must not be replayed to a plugin that may no longer see it.
        if !allow.keeps_reading(&running.plan.spec().config.allow) {
            self.feeds.unsubscribe(&running.plan, &running.inbox);
            slot.running = None;
        }
    }

    fn retire(&self, name: &str, running: Option<Running>) {
        if let Some(running) = running {
            self.feeds.unsubscribe(&running.plan, &running.inbox);
            running.effects.gate.close_at(Instant::now());
        }
        self.services.xds.release(name);
        self.services.claims.release(name);
    }

    fn begin(&mut self, slot: &mut Slot, spec: Spec) {
        self.versions += 1;
        (slot.version, slot.refusal, slot.wanted) = (self.versions, None, Some(spec.clone()));
        if slot
            .running
            .as_ref()
            .is_some_and(|running| !running.suspended && *running.plan.spec() == spec)
        {
            slot.upcoming = None;
            return;
        }
        if spec.config.allow.xds {
            self.services.xds.expect(&spec.name);
        }
        let (services, handle, version, name) = (
            self.services.clone(),
            self.handle.clone(),
            slot.version,
            spec.name.clone(),
        );
        let update = move |change: SlotChange| {
            let name = name.clone();
            handle.tell(move |host| {
                if let Some(slot) = host
                    .slots
                    .get_mut(&name)
                    .filter(|slot| slot.version == version)
                {
                    change(slot, &name, host.starting);
                }
            });
        };
        let task = tokio::spawn(async move {
            let waiting = |why: &str| {
                let why = why.to_owned();
                update(Box::new(|slot, _, _| {
                    if let Some(Upcoming::Preparing { waits_for, .. }) = &mut slot.upcoming {
                        *waits_for = Some(why);
                    }
                }));
            };
            let plan = prepare(spec, &services, waiting).await;
            update(Box::new(|slot, name, starting| match plan {
                Ok(plan) => slot.upcoming = Some(Upcoming::Listing(Box::new(plan))),
                Err(errors) => slot.refuse(name, errors, starting),
            }));
        });
        slot.upcoming = Some(Upcoming::Preparing {
            task: Task(task),
            waits_for: None,
        });
    }

    /// Starts whatever has become ready.
    pub(super) fn advance(&mut self) -> Result<(), Diagnostics> {
        if self.starting {
            if self.slots.values().any(|slot| {
                matches!(
                    slot.upcoming,
                    Some(Upcoming::Preparing {
                        waits_for: None,
                        ..
                    })
                )
            }) {
                return Ok(());
            }
            // Whoever can drop a file must not be able to keep the host from starting.
            let fatal = self
                .slots
                .values()
                .filter(|slot| !slot.dropped)
                .filter_map(|slot| slot.refusal.clone());
            Diagnostics(fatal.flat_map(|errors| errors.0).collect()).or(())?;
            self.starting = false;
        }
        let mut ready = Vec::new();
        self.slots
            .values()
            .filter_map(Slot::listing)
            .for_each(|plan| self.feeds.open(plan));
        for (name, slot) in &mut self.slots {
            if slot.running.is_none() && slot.upcoming.is_none() {
                self.services.xds.release(name);
            }
            if slot
                .listing()
                .is_some_and(|plan| self.feeds.unlisted(plan).next().is_none())
                && let Some(Upcoming::Listing(plan)) = slot.upcoming.take()
            {
                let series = slot
                    .running
                    .as_ref()
                    .map(|running| running.effects.series.clone())
                    .unwrap_or_default();
                // All are assembled before any runs, so that each has claimed the files that it owns.
                ready.push((self.services.assemble(&plan, series), *plan));
            }
        }
        for (assembled, plan) in ready {
            let name = plan.spec().name.clone();
            let mut slot = self.slots.remove(&name).unwrap_or_default();
            if let Err(error) =
                assembled.and_then(|assembled| self.start(&mut slot, plan, assembled))
            {
                slot.refuse(&name, error.into(), false);
            }
            self.slots.insert(name, slot);
        }
        let plans = self.slots.values().flat_map(|slot| {
            slot.running
                .iter()
                .map(|running| &running.plan)
                .chain(slot.listing())
        });
        self.feeds.keep_only(plans);
        Ok(())
    }

    fn start(
        &self,
        slot: &mut Slot,
        plan: Plan,
        Assembled { parts, effects }: Assembled,
    ) -> Result<(), Diagnostic> {
        let (name, inbox) = (plan.spec().name.clone(), parts.inbox.clone());
        let elected =
            plan.spec().config.run_on == Some(RunOn::Leader) && self.services.performs.requests;
        match (&slot.election, elected) {
            (None, true) => slot.election = Some(self.stand_for_election(&name)),
            (Some(_), false) => slot
                .election
                .take()
                .into_iter()
                .for_each(|election| drop(tokio::spawn(election.resign()))),
            _ => {}
        }
        let standby = slot
            .election
            .as_ref()
            .is_some_and(|election| !election.guard(&effects.gate));
        let begin = move |mut pipeline: Pipeline| {
            if standby {
                pipeline.pause(State::Standby);
            }
            pipeline
        };

        slot.running
            .iter()
            .for_each(|old| self.feeds.unsubscribe(&old.plan, &old.inbox));
        let listed = self.feeds.subscribe(&plan, &inbox);
        let thread = match slot.running.take() {
            Some(Running { thread, .. }) => {
                thread.replace(move |old| {
                    let new = begin(old.succeed(parts, listed));
                    info!(pipeline = name, "pipeline replaced");
                    new
                });
                thread
            }
            None => {
                info!(pipeline = name, plugin = %plan.spec().handler.source, "pipeline started");
                let spawned =
                    PipelineThread::spawn(&name, move || begin(Pipeline::new(parts, listed)));
                spawned
                    .inspect_err(|_| self.feeds.unsubscribe(&plan, &inbox))
                    .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?
            }
        };
        slot.running = Some(Running {
            plan,
            thread,
            inbox,
            effects,
            suspended: false,
        });
        Ok(())
    }

    /// Commits the work in hand.
    pub(super) async fn stop(mut self) -> Result<(), RunFailure> {
        info!("stopping");
        let deadline = Instant::now() + DRAIN;
        let feeds = &self.feeds;
        let stops = std::mem::take(&mut self.slots)
            .into_iter()
            .map(|(name, slot)| async move {
                let running = slot.running?;
                feeds.unsubscribe(&running.plan, &running.inbox);
                let committed = matches!(
                    tokio::time::timeout(DRAIN + GRACE, running.thread.stop(deadline)).await,
                    Ok(Ok(true))
                );
                running.effects.gate.close_at(Instant::now());
                if let Some(election) = slot.election {
                    election.resign().await;
                }
                (!committed).then_some(name)
            });
        let failed: Vec<_> = futures_util::future::join_all(stops)
            .await
            .into_iter()
            .flatten()
            .collect();
        if failed.is_empty() {
            Ok(())
        } else {
            Err(RunFailure(format!(
                "these pipelines could not commit their work: {}",
                failed.join(", ")
            )))
        }
    }
}
