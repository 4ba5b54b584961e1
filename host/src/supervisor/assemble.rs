//! Builds a pipeline's parts from its plan.

use std::sync::Arc;
use std::time::Duration;

use super::store::{keep_saving, uses_state};
use super::workers::WorkerThreads;
use crate::base::clock::Clock;
use crate::base::diagnostic::Diagnostics;
use crate::base::meter::{Charge, Part};
use crate::base::seeds::Seeds;
use crate::base::{limits, text};
use crate::config::Delivery;
use crate::effect::files::{Consumer, FileCheck, ReloadError, Reloader};
use crate::effect::metrics::{GaugePreview, Metrics, Series, SeriesLimit};
use crate::effect::{Backends, Effects, Gate, Output};
use crate::engine::RunMode;
use crate::engine::pipeline::{
    FilterStage, GrantName, Parts, Routes, Settings, Shared, View, Workers,
};
use crate::plan::Plan;
use crate::plugin::{Launch, WasmFilter, WasmHandler};

const DEFAULT_RETRIES: u32 = 15;

pub struct Assembled {
    pub parts: Parts,
    pub effects: Arc<Effects>,
    pub gate: Arc<Gate>,
    pub series: Arc<Series>,
    pub reload_error: ReloadError,
}

/// A run that reads files has no workers, and one that only prints its requests waits for none.
fn routes(plan: &Plan, mode: RunMode) -> Routes {
    let http = plan.grants.http.keys().cloned().map(GrantName::Http);
    let nats = plan.grants.nats.keys().cloned().map(GrantName::Nats);
    let grants = Vec::from_iter(http.chain(nats));
    if plan.calls.routes && grants.len() > 1 && mode.sends_requests() && !mode.reads_files() {
        let mut routes = Routes::new(grants);
        routes.delay_sync = plan.grants.files.is_some() || plan.grants.xds;
        routes
    } else {
        Routes::default()
    }
}

fn settings(plan: &Plan, backends: &Backends) -> Settings {
    let (config, mode) = (&plan.spec().config, backends.mode);
    // A plugin that sends requests gets one event at a time, so that a failure or a trap repeats the
    // requests of no other event.
    // A simulation grants every plugin `apply`, so there that grant does not show that it sends any.
    let may_write = config.allow.writes_to_cluster() && !mode.is_simulation();
    let may_send = may_write || !plan.grants.http.is_empty() || !plan.grants.nats.is_empty();
    // Calls can overlap only if one does not take all that waits.
    let is_concurrent = plan.calls.concurrency > 1;
    let default_batch = if may_send || is_concurrent {
        1
    } else {
        limits::BATCH_EVENTS
    };
    let mut settings = Settings {
        mode,
        resync: None,
        debounce: Duration::ZERO,
        backlog: match plan.delivery {
            Delivery::Every => Some(config.backlog.unwrap_or(limits::DEFAULT_BACKLOG)),
            Delivery::Latest => None,
        },
        routes: routes(plan, mode),
        batch: plan.calls.batch.unwrap_or(default_batch),
        batch_bytes: match plan.calls.batch {
            Some(_) => limits::LARGEST_BATCH_BYTES,
            None => limits::BATCH_BYTES,
        },
        replays: plan.calls.replays,
        reconciles: plan.calls.reconciles,
        tracks_reads: plan.calls.tracks_reads,
        retries: config.retries.unwrap_or(DEFAULT_RETRIES),
        held_bytes: limits::held_bytes(plan.handler.budget.memory),
        seed: backends
            .seeds
            .as_ref()
            .map_or_else(|| fastrand::u64(..), Seeds::take),
    };
    if mode.is_live() {
        settings.resync = config
            .resync
            .map(|span| span.0)
            .filter(|period| !period.is_zero());
        settings.debounce = config.debounce.map_or(Duration::ZERO, |span| span.0);
    }
    settings
}

fn metrics(plan: &Plan, backends: &Backends, view: &View, series: Arc<Series>) -> Metrics {
    let limit = match plan.spec().config.limits.series {
        Some(count) => SeriesLimit::Count(count),
        None if plan.meter().is_some() => SeriesLimit::OfTenant(view.clone()),
        None => SeriesLimit::Growing {
            view: view.clone(),
            memory: plan.handler.budget.memory,
        },
    };
    let preview = GaugePreview::new(&plan.grants, backends).filter(|_| plan.calls.prints_gauges);
    Metrics::new(
        series,
        limit,
        preview,
        Charge::new(plan.meter(), Part::Series, 0),
    )
}

/// Claims the files that the pipeline owns, and starts nothing. `series` are those of the pipeline
/// that this one replaces, or new ones.
pub fn assemble(
    plan: &Plan,
    backends: &Backends,
    clock: Clock,
    series: Arc<Series>,
) -> Result<Assembled, Diagnostics> {
    let spec = plan.spec();
    plan.warnings.log_as_warnings(Some(&spec.name));
    let gate = Arc::new(Gate::new(clock.clone()));
    let shared = Shared::new(
        &spec.name,
        plan.engine_watches(),
        settings(plan, backends),
        clock,
    );
    *shared.charge.lock() = Charge::new(plan.meter(), Part::Notes, 0);
    if !plan.grants.nats.is_empty() {
        // A stream drops a message whose id it has. With other settings the same change is another message.
        let launch = &plan.handler;
        let settings = text::without_secrets(&launch.config, &launch.secrets);
        shared.mix_into_event_ids(&text::short_digest(settings));
    }
    keep_saving(plan, backends.mode, &shared)
        .map_err(|error| spec.origin.error(format!("cannot start a thread: {error}")))?;

    let view = View::of(&shared);
    let has_routes = view.routes().count() > 1;
    let metrics = Arc::new(metrics(plan, backends, &view, series.clone()));
    let effects = Effects::new(
        &plan.grants,
        &spec.secrets,
        &plan.replica_group,
        backends,
        &gate,
        view,
    );
    let effects = Arc::new(effects);
    let reload_error = ReloadError::default();
    let folder = effects.files.folder();
    let checker = folder.zip(spec.check.as_ref()).map(|(folder, program)| {
        FileCheck::new(
            program,
            folder,
            &plan.grants,
            &spec.secrets,
            backends,
            &gate,
        )
    });
    let reloader = folder
        .and_then(|folder| Consumer::of(spec, folder))
        .map(|consumer| Reloader::new(consumer, &plan.grants, backends, &reload_error));

    let seeded = |launch: &Launch| Launch {
        seeds: backends.seeds.clone(),
        ..launch.clone()
    };
    let mut filters = Vec::new();
    for (filter, written) in plan.filters.iter().zip(&spec.config.filters) {
        let plugin = WasmFilter::new(
            seeded(&filter.launch),
            &shared,
            filter.fields.clone(),
            metrics.clone(),
        );
        filters.push(FilterStage {
            name: written.plugin.clone(),
            applies: filter.applies.clone(),
            fields: filter.fields.clone(),
            plugin: Box::new(plugin),
        });
    }
    let handler = WasmHandler::new(
        seeded(&plan.handler),
        &shared,
        effects.clone(),
        metrics,
        plan.calls.replays,
    );
    let mut workers: Option<Box<dyn Workers>> = None;
    let concurrency = plan.calls.concurrency;
    if (concurrency > 1 || has_routes) && !backends.mode.reads_files() {
        let (sibling, inbox) = (handler.sibling(), shared.inbox.clone());
        workers = Some(Box::new(WorkerThreads::new(
            &spec.name,
            concurrency,
            sibling,
            inbox,
        )));
    }
    let parts = Parts {
        shared,
        filters,
        handler: Box::new(handler),
        workers,
        finalizers: Some(effects.finalizers.clone()),
        sink: Box::new(Output::new(
            effects.clone(),
            gate.clone(),
            checker,
            reloader,
            uses_state(plan, backends.mode),
            plan.meter().cloned(),
        )),
        store: None,
    };
    Ok(Assembled {
        parts,
        effects,
        gate,
        series,
        reload_error,
    })
}
