//! The long-running host: starts, replaces and stops pipelines as their configuration changes.
//!
//! One task owns [`Host`]. Everything else sends it a closure.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tracing::{error, info, warn};

use super::once::PROGRESS_INTERVAL;
pub use super::watch_config::ConfigWatch;
use super::{Feeds, RunFailure, prepare};
use crate::cache::Inbox;
use crate::config::{
    Allow, Config, Diagnostic, Diagnostics, Entry, Lease, RunOn, Sources, Spec, Xds,
};
use crate::effect::{Effects, xds};
use crate::pipeline::thread::PipelineThread;
use crate::pipeline::{Pipeline, State};
use crate::plan::{Assembled, Plan, Services};
use crate::source::Cluster;

/// How long a stopping pipeline goes on delivering, and how long its last call may then take.
const DRAIN: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(10);

/// Is given the slot, its name, and whether the host is still starting.
type SlotChange = Box<dyn FnOnce(&mut Slot, &str, bool) + Send>;
type Errand = Box<dyn FnOnce(&mut Host) + Send>;

#[derive(Clone)]
pub struct HostHandle(mpsc::UnboundedSender<Errand>);

impl HostHandle {
    /// Returns false once the host has stopped.
    pub fn tell(&self, errand: impl FnOnce(&mut Host) + Send + 'static) -> bool {
        self.0.send(Box::new(errand)).is_ok()
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Host) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(move |host| drop(answer.send(question(host))));
        answered.await.ok()
    }
}

/// Aborts its task when dropped.
pub struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct Running {
    pub plan: Plan,
    pub thread: PipelineThread,
    pub inbox: Arc<Inbox>,
    pub effects: Arc<Effects>,
    /// A grant was withdrawn: it calls nothing, and queues changes for a replacement.
    pub suspended: bool,
}

/// A version of a pipeline that is on its way.
pub enum Upcoming {
    Preparing {
        task: Task,
        waits_for: Option<String>,
    },
    Listing(Box<Plan>),
}

#[derive(Default)]
pub struct Slot {
    pub running: Option<Running>,
    pub upcoming: Option<Upcoming>,
    /// The newest version that was tried.
    pub wanted: Option<Spec>,
    /// Why that was refused.
    pub refusal: Option<Diagnostics>,
    dropped: bool,
    /// Tells an answer about the newest version from one about an earlier one.
    version: u64,
    pub(super) election: Option<super::lease::Election>,
}

pub struct Host {
    pub services: Arc<Services>,
    pub feeds: Feeds,
    pub slots: BTreeMap<String, Slot>,
    pub(super) handle: HostHandle,
    sources: Sources,
    /// These two are read at the start only.
    xds: Option<Xds>,
    pub(super) lease: Lease,
    /// Nothing runs until every pipeline has been checked once.
    starting: bool,
    versions: u64,
}

impl Host {
    fn configure(&mut self, config: Config) {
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
            allow
                .iter()
                .for_each(|allow| self.enforce(&name, &mut slot, allow));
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
    fn advance(&mut self) -> Result<(), Diagnostics> {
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
    async fn stop(mut self) -> Result<(), RunFailure> {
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

impl Slot {
    pub fn listing(&self) -> Option<&Plan> {
        if let Some(Upcoming::Listing(plan)) = &self.upcoming {
            Some(plan)
        } else {
            None
        }
    }

    fn refuse(&mut self, name: &str, errors: Diagnostics, starting: bool) {
        // At the start, an error in the -c file ends the run and is printed then.
        if self.refusal.as_ref() != Some(&errors) && (self.dropped || !starting) {
            let keeps_running = self
                .running
                .as_ref()
                .is_some_and(|running| !running.suspended);
            let outcome = if keeps_running {
                "the replacement is refused, and the old pipeline keeps running"
            } else {
                "the pipeline is refused"
            };
            error!(
                pipeline = crate::text::message(name),
                error = errors.line(),
                "{outcome}"
            );
        }
        (self.version, self.upcoming, self.refusal) = (0, None, Some(errors));
    }
}

async fn listen(address: SocketAddr, announcement: &str) -> anyhow::Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    // `[::]` takes both families, but a machine may have no IPv6.
    if bound.is_err() && address.ip() == Ipv6Addr::UNSPECIFIED {
        bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    let listener = bound.with_context(|| format!("cannot listen on {address}"))?;
    info!(addr = %listener.local_addr()?, "{announcement}");
    Ok(listener)
}

pub struct Options {
    pub sources: Sources,
    pub watch: ConfigWatch,
    pub listen: Option<SocketAddr>,
}

pub async fn run(
    config: Config,
    services: Arc<Services>,
    cluster: Cluster,
    options: Options,
) -> anyhow::Result<()> {
    let mut shutdown = std::pin::pin!(super::shutdown()?);
    let (sender, mut errands) = mpsc::unbounded_channel();
    let handle = HostHandle(sender);
    if let Some(address) = options.listen {
        tokio::spawn(crate::admin::serve(
            listen(address, "listening").await?,
            handle.clone(),
        ));
    }
    if let Some(server) = config.xds.as_ref().filter(|_| services.xds.is_served()) {
        tokio::spawn(xds::serve(
            listen(server.listen, "xds listening").await?,
            services.xds.clone(),
        ));
    }
    let reconfigured = handle.clone();
    options.watch.spawn(&config, move |loaded| {
        reconfigured.tell(|host| match loaded {
            Ok(config) => host.configure(config),
            Err(errors) => error!(
                error = errors.line(),
                "the new configuration is refused, and the old one stays"
            ),
        })
    })?;

    let (feeds, xds, lease) = (
        Feeds::new(cluster, true),
        config.xds.clone(),
        config.lease.clone(),
    );
    let mut host = Host {
        services,
        feeds,
        slots: BTreeMap::new(),
        handle,
        sources: options.sources,
        xds,
        lease,
        starting: true,
        versions: 0,
    };
    host.configure(config);
    let changed = host.feeds.changed.clone();
    let mut progress = tokio::time::interval_at(
        tokio::time::Instant::now() + PROGRESS_INTERVAL,
        PROGRESS_INTERVAL,
    );
    progress.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        host.advance()?;
        tokio::select! {
            () = &mut shutdown => return Ok(host.stop().await?),
            Some(errand) = errands.recv() => errand(&mut host),
            () = changed.notified() => {}
            _ = progress.tick(), if host.slots.values().any(|slot| slot.listing().is_some()) => host.feeds.log_progress(),
        }
    }
}
