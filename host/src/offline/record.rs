//! `record`: saves a watch stream that `--from` replays.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use tracing::{info, warn};

use super::recording::{Header, event_line};
use crate::base::clock::Clock;
use crate::base::console::Console;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::paths;
use crate::base::task::blocking;
use crate::cluster::{CacheRequest, Cluster, Informers, discover};
use crate::config::Scope;
use crate::engine::RunMode;
use crate::engine::cache::{Arrivals, Inbox};
use crate::engine::pipeline::Listed;
use crate::model::secret::Redaction;
use crate::model::{Feed, Fields, KindRef, Lookup, Selectors, is_dns_name};
use crate::plan::{Planner, Setup};
use crate::supervisor::{RunFailure, Startup, shutdown_signal};

const WRITE_INTERVAL: Duration = Duration::from_millis(50);
/// How many changes may wait for a slow disk.
const BACKLOG: usize = 100_000;

/// What to record: all that the pipelines of `setup` watch, with whole objects.
pub async fn watches_of_pipelines(
    setup: Setup,
    planner: &Planner,
    cluster: &Cluster,
) -> anyhow::Result<CacheRequest> {
    let planner = planner.for_config(&setup.config);
    let mut startup = Startup::of_setup(setup, &planner, cluster.clone(), RunMode::PLAN);
    let mut informers = Informers::new(cluster.clone(), RunMode::PLAN);
    let mut feeds = Vec::new();
    // A plugin may ask for `managedFields`, which a whole object leaves out.
    let mut fields = Fields::whole();
    for plan in startup.take_all_plans().await? {
        for request in &plan.caches {
            let of_objects = informers.present_feeds(request).await;
            for mut feed in of_objects.map_err(RunFailure)? {
                // Also under `secrets: values`, a recording has only the annotations that are named.
                feed.redaction = Some(Redaction::except(&plan.grants.secret_annotations));
                feeds.push(feed);
            }
            feeds.extend(request.namespaces.clone());
            fields = fields.union(&request.fields);
        }
    }
    let fields = Arc::new(fields);
    Ok(CacheRequest::new(feeds, fields))
}

/// What to record: the kinds that `--kind` names.
pub async fn watches_of_kinds(scope: &Scope, cluster: &Cluster) -> anyhow::Result<CacheRequest> {
    let namespace = scope.namespace.as_deref().unwrap_or(cluster.namespace());
    ensure!(
        scope.all_namespaces || is_dns_name(namespace),
        "-n takes the name of a namespace"
    );
    let mut selectors = Selectors::default();
    selectors
        .add_labels(scope.selector.as_deref().unwrap_or(""))
        .map_err(|why| anyhow!(why))?;
    let mut feeds = Vec::new();
    for kind in &scope.kinds {
        let resource = match discover(cluster, &KindRef::new(&None, kind)).await {
            Lookup::Found(resource) => resource,
            Lookup::Later(why) => bail!(RunFailure(why)),
            Lookup::Unknown { message, help } => {
                bail!(Diagnostics::from(Diagnostic::new(message).help(help)))
            }
        };
        feeds.push(Feed {
            namespace: (resource.namespaced && !scope.all_namespaces).then(|| namespace.to_owned()),
            resource,
            selectors: selectors.clone(),
            redaction: None,
            optional: false,
            tenant: None,
        });
    }
    let fields = Arc::new(Fields::whole());
    Ok(CacheRequest::new(feeds, fields))
}

/// Widens feeds until no object is in two, so that the recording has each change once. Secrets are
/// always redacted, except for the annotations that one of their feeds is granted.
fn disjoint(feeds: &[Feed]) -> BTreeSet<Feed> {
    let mut widened = BTreeSet::new();
    for feed in feeds {
        let mut overlapping: Vec<_> = feeds
            .iter()
            .filter(|other| other.resource == feed.resource)
            .collect();
        let mut wide = feed.clone();
        if overlapping.iter().any(|other| other.namespace.is_none()) {
            wide.namespace = None;
        } else {
            overlapping.retain(|other| other.namespace == feed.namespace);
        }
        if overlapping
            .iter()
            .any(|other| other.selectors != feed.selectors)
        {
            wide.selectors = Selectors::default();
        }
        wide.optional = overlapping.iter().all(|other| other.optional);
        let redactions = overlapping.iter().flat_map(|other| &other.redaction);
        let granted = redactions.flat_map(|it| it.plain_annotations.clone());
        let redaction = Redaction::except(&granted.collect());
        wide.redaction = feed.resource.is_secret().then_some(redaction);
        widened.insert(wide);
    }
    widened
}

#[derive(Clone)]
enum Destination {
    Stdout,
    File(Arc<File>),
}

impl Destination {
    fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Ok(Self::Stdout);
        };
        let name = path.display();
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        let file = options
            .open(path)
            .with_context(|| format!("cannot write {name}"))?;
        paths::make_private(&file).with_context(|| format!("cannot give {name} the mode 0600"))?;
        // It is emptied last, so that a file which is refused keeps its content.
        if file.metadata()?.is_file() {
            file.set_len(0)
                .with_context(|| format!("cannot write {name}"))?;
        }
        Ok(Self::File(Arc::new(file)))
    }

    async fn write(&self, text: String) -> Result<(), RunFailure> {
        let destination = self.clone();
        let written = blocking(move || match destination {
            Self::Stdout => Console::Stdout.print(text),
            Self::File(file) => (&*file)
                .write_all(text.as_bytes())
                .map_err(|error| format!("cannot write the recording: {error}")),
        });
        written.await.map_err(RunFailure)
    }
}

pub struct Options {
    /// `None` and `-` are stdout.
    pub output: Option<PathBuf>,
    /// How long to go on after the list. With `None`, until a signal.
    pub duration: Option<Duration>,
    /// What a replay will take for the current namespace.
    pub namespace: String,
}

/// The header, and a line for each listed object.
fn opening(namespace: &str, feeds: &[Feed], listed: Listed) -> anyhow::Result<String> {
    let resources: BTreeSet<_> = feeds.iter().map(|feed| feed.resource.clone()).collect();
    let header = Header::new(namespace, resources.into_iter().collect());
    let mut text = serde_json::to_string(&header)? + "\n";
    for mut objects in listed {
        objects.retain(|object| !object.is_unreadable());
        objects.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        for object in objects {
            text.extend([object.json(), "\n"]);
        }
    }
    Ok(text)
}

pub async fn run(wanted: CacheRequest, cluster: Cluster, options: Options) -> anyhow::Result<()> {
    let mut shutdown = std::pin::pin!(shutdown_signal()?);
    // A request for each feed keeps the objects of one feed together in the recording.
    let request = |feed| CacheRequest::new(vec![feed], wanted.fields.clone());
    let requests: Vec<_> = disjoint(&wanted.feeds).into_iter().map(request).collect();
    let mut informers = Informers::new(cluster, RunMode::LIVE);
    tokio::select! {
        listed = informers.list(&requests) => listed.map_err(RunFailure)?,
        () = &mut shutdown => bail!(RunFailure("stopped before the list was whole; nothing is recorded".to_owned())),
    }

    let destination = Destination::open(options.output.as_deref())?;
    let fields = vec![wanted.fields.clone(); requests.len()];
    let inbox = Inbox::new(Some(BACKLOG), fields, Clock::Real);
    let started = Instant::now();
    let (listed, _subscription) = informers.subscribe(&requests, &inbox);
    destination
        .write(opening(&options.namespace, &wanted.feeds, listed)?)
        .await?;
    info!("recording");
    loop {
        let is_last_write = tokio::select! {
            () = tokio::time::sleep(WRITE_INTERVAL) => options.duration.is_some_and(|limit| started.elapsed() >= limit),
            () = &mut shutdown => true,
        };
        let Arrivals {
            mut changes,
            skipped,
            ..
        } = inbox.take();
        changes.retain(|change| !change.object.is_unreadable());
        if skipped > 0 {
            warn!(
                skipped,
                "the output is too slow, so intermediate states were left out"
            );
        }
        if !changes.is_empty() {
            let at = started.elapsed().as_secs_f64();
            destination
                .write(
                    changes
                        .iter()
                        .map(|change| event_line(change, at))
                        .collect(),
                )
                .await?;
        }
        if is_last_write {
            return Ok(());
        }
    }
}
