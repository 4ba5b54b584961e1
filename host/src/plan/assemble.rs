//! Builds a pipeline's parts from its plan and from what the whole run shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Plan;
use crate::clock::Clock;
use crate::config::{Config, Delivery, Diagnostic, Secrets, Sources, Spec};
use crate::effect::{
    self, Applier, Claims, Console, Effects, Endpoint, Files, Folder, Output, Performs, Reloader,
    Series, xds,
};
use crate::limits;
use crate::pipeline::{Parts, Settings, Shared, Stage};
use crate::queue::{Queue, Retries, Watch};
use crate::source::Cluster;
use crate::wasm::{Engine, WasmFilter, WasmHandler};

const DEFAULT_RETRIES: u32 = 15;

/// How often a run that ends tries anything.
const FINITE_TRIES: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Live,
    /// It ends when the work does: three tries each, and no timers.
    Finite,
    /// As `Finite`, but timers run, on a fake clock.
    Simulated,
}

/// What all pipelines of a run share.
pub struct Services {
    pub engine: Arc<Engine>,
    pub runtime: tokio::runtime::Handle,
    pub mode: Mode,
    pub performs: Performs,
    pub namespace: String,
    pub cluster: Option<Cluster>,
    pub console: Console,
    pub clock: Clock,
    pub claims: Arc<Claims>,
    pub xds: Arc<xds::Registry>,
    /// Files named on the command line, which no plugin may write.
    pub inputs: Vec<PathBuf>,
    guarded: Mutex<Guarded>,
}

#[derive(Default)]
struct Guarded {
    /// What no granted folder may hold, and what to call each.
    apart: Vec<(PathBuf, &'static str)>,
    has_xds_address: bool,
}

pub struct Assembled {
    pub parts: Parts,
    pub effects: Arc<Effects>,
}

impl Services {
    /// For a run that performs nothing and has no cluster; callers change what differs.
    pub fn new(engine: Arc<Engine>, runtime: tokio::runtime::Handle) -> Self {
        Self {
            engine,
            runtime,
            mode: Mode::Finite,
            performs: Performs {
                files: false,
                requests: false,
                reloads: false,
            },
            namespace: "default".to_owned(),
            cluster: None,
            console: Console::Stdout,
            clock: Clock::real(),
            claims: Arc::default(),
            xds: Arc::new(xds::Registry::new(xds::Use::Previewed)),
            inputs: Vec::new(),
            guarded: Mutex::default(),
        }
    }

    /// Notes what the host reads for `config`, and whose files are whose, before any pipeline runs.
    pub fn guard(&self, sources: &Sources, config: &Config) {
        let mut apart: Vec<_> = sources
            .file
            .iter()
            .map(|file| (file.clone(), "the configuration"))
            .collect();
        apart.extend(
            sources
                .plugin_dir
                .iter()
                .chain(&config.plugin_files)
                .map(|path| (path.clone(), "the plugins")),
        );
        apart.extend(
            self.engine
                .cache_folder()
                .map(|folder| (folder.to_owned(), "the compile cache")),
        );
        let specs = config
            .pipelines
            .values()
            .filter_map(|entry| entry.spec.as_ref().ok());
        let inputs = specs.flat_map(|spec| &spec.inputs);
        self.claims.protect(inputs.chain(&self.inputs));
        for (name, entry) in &config.pipelines {
            if let Some(dir) = entry
                .allow
                .dir
                .as_ref()
                .filter(|_| !self.claims.knows(name))
            {
                // A list that cannot be read refuses its pipeline, in `check`.
                let _ = self.claims.load(name, dir);
            }
        }
        *self.guarded.lock() = Guarded {
            apart,
            has_xds_address: config.xds.is_some(),
        };
    }

    pub(super) fn check(&self, spec: &Spec) -> Result<(), Diagnostic> {
        let guarded = self.guarded.lock();
        let allow = spec.origin.get("allow");
        if spec.config.allow.xds && !guarded.has_xds_address && self.mode != Mode::Simulated {
            let message = format!(
                "pipeline {:?} may publish address sets, but no xDS server is configured",
                spec.name
            );
            return Err(allow
                .get("xds")
                .error(message)
                .help("add `xds: { listen: 127.0.0.1:18000 }` at the top level".to_owned()));
        }
        let Some(dir) = &spec.config.allow.dir else {
            return Ok(());
        };
        let root = effect::resolved(dir);
        // A link inside the folder could be replaced as well as a file.
        let is_inside = |path: &PathBuf| {
            [
                effect::resolved(path),
                effect::resolved(&path.with_file_name("-")),
            ]
            .iter()
            .any(|real| real.starts_with(&root))
        };
        if let Some((_, what)) = guarded.apart.iter().find(|(path, _)| is_inside(path)) {
            let message = format!(
                "the folder {} holds {what}, so pipeline {:?} may not write there",
                root.display(),
                spec.name
            );
            return Err(allow
                .get("dir")
                .error(message)
                .help("grant a folder of its own, such as ./out".to_owned()));
        }
        Folder::new(&spec.name, dir, Arc::default())
            .map(drop)
            .map_err(|why| allow.get("dir").error(why))
    }

    fn settings(&self, plan: &Plan) -> Settings {
        let config = &plan.spec().config;
        let live = self.mode == Mode::Live;
        let every = config.delivery.or(plan.draft.wants.delivery) == Some(Delivery::Every);
        Settings {
            resync: config
                .resync
                .map(|span| span.0)
                .filter(|period| live && !period.is_zero()),
            debounce: config
                .debounce
                .filter(|_| live)
                .map_or(Duration::ZERO, |span| span.0),
            backlog: every.then(|| config.backlog.unwrap_or(limits::DEFAULT_BACKLOG)),
            batch: if config.allow.http.is_empty()
                && (plan.apply.is_empty() || self.mode == Mode::Simulated)
            {
                limits::BATCH_EVENTS
            } else {
                1
            },
            timers: self.mode != Mode::Finite,
            tries: (!live).then_some(FINITE_TRIES),
        }
    }

    /// `series` are those of the pipeline that this one replaces, if any.
    pub fn assemble(&self, plan: &Plan, series: Arc<Series>) -> Result<Assembled, Diagnostic> {
        let (spec, settings) = (plan.spec(), self.settings(plan));
        let allow = &spec.config.allow;
        let retries = spec
            .config
            .retries
            .unwrap_or(DEFAULT_RETRIES)
            .min(settings.tries.map_or(u32::MAX, |tries| tries - 1));
        let retries = Retries::new(retries, settings.tries.is_some(), fastrand::u64(..));
        let watches = plan.watches.iter().map(|watch| Watch {
            name: watch.name.clone(),
            kind: watch.resource.path(None),
            fields: watch.fields.clone(),
        });
        let queue = Queue::new(
            &spec.name,
            watches.collect(),
            settings.backlog,
            retries,
            self.clock.now(),
        );
        let shared = Arc::new(Shared::new(&spec.name, queue));

        let files = match &allow.dir {
            Some(dir) => {
                let folder = Folder::new(&spec.name, dir, self.claims.clone());
                Files::Folder(Arc::new(folder.map_err(|why| spec.origin.error(why))?))
            }
            None if spec.prints_files => Files::Printed,
            None => Files::Denied,
        };
        let effects = Arc::new(Effects {
            pipeline: shared.clone(),
            files,
            xds: allow.xds.then(|| self.xds.clone()),
            http: allow
                .http
                .iter()
                .map(|(name, grant)| (name.clone(), Endpoint::new(grant.clone())))
                .collect(),
            apply: Applier {
                grants: plan.apply.clone(),
                cluster: self.cluster.clone(),
            },
            series,
            performs: self.performs,
            sensitive: allow.secrets == Some(Secrets::Values) && self.mode != Mode::Simulated,
            console: self.console.clone(),
            shadow: Arc::default(),
            gate: Arc::default(),
            grant_line: spec.grant_line("{}"),
        });

        let filters = plan
            .draft
            .filters
            .iter()
            .enumerate()
            .map(|(index, (launch, fields))| Stage {
                name: spec.config.filters[index].plugin.clone(),
                watches: plan.filtered[index].clone(),
                fields: fields.clone(),
                plugin: Box::new(WasmFilter::new(launch.clone(), fields.clone(), &effects)),
            });
        let reloader = spec
            .reload
            .clone()
            .map(|target| Reloader::new(target, &effects, &self.runtime));
        let parts = Parts {
            shared,
            inbox: settings.inbox(),
            settings,
            filters: filters.collect(),
            handler: Box::new(WasmHandler::new(
                plan.draft.handler.clone(),
                effects.clone(),
            )),
            sink: Box::new(Output::new(effects.clone(), reloader)),
            clock: self.clock.clone(),
        };
        Ok(Assembled { parts, effects })
    }
}
