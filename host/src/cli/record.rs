//! `record`: saves a watch stream that `--from` replays.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use tracing::{info, warn};

use super::pipelines::PipelineArgs;
use crate::cache::Inbox;
use crate::config::{Diagnostic, Diagnostics, units};
use crate::effect::Console;
use crate::plan::Services;
use crate::projection::Fields;
use crate::run::once::{PROGRESS_INTERVAL, hopeless};
use crate::run::{Feeds, RunFailure, blocking, prepare, shutdown};
use crate::source::recording::{Header, event_line};
use crate::source::{
    Cluster, ClusterArgs, Feed, KindRef, Lookup, Selectors, discover, is_dns_name,
};

const WRITE_INTERVAL: Duration = Duration::from_millis(50);
/// How many changes may wait for a slow disk.
const BACKLOG: usize = 100_000;

#[derive(clap::Args)]
pub struct RecordArgs {
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Stop this long after the list [default: at SIGINT or SIGTERM]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    pipelines: PipelineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

async fn feeds_of_kinds(args: &PipelineArgs, cluster: &Cluster) -> anyhow::Result<Vec<Feed>> {
    let scope = &args.scope;
    let namespace = Some(scope.namespace.as_ref().unwrap_or(&cluster.namespace))
        .filter(|_| !scope.all_namespaces);
    anyhow::ensure!(
        namespace.is_none_or(|namespace| is_dns_name(namespace)),
        "-n takes the name of a namespace"
    );
    let mut selectors = Selectors::default();
    selectors
        .add_labels(scope.selector.as_deref().unwrap_or(""))
        .map_err(|why| anyhow!(why))?;
    let mut feeds = Vec::new();
    for kind in scope.kind.iter().flat_map(|kinds| kinds.split(',')) {
        match discover(
            cluster,
            &KindRef {
                api_version: None,
                kind: kind.to_owned(),
            },
        )
        .await
        {
            Lookup::Found(resource) => {
                let namespace = namespace.filter(|_| resource.namespaced).cloned();
                feeds.push(Feed {
                    resource,
                    namespace,
                    selectors: selectors.clone(),
                    redacted: false,
                });
            }
            Lookup::Later(why) => bail!(RunFailure(why)),
            Lookup::Unknown { message, help } => {
                bail!(Diagnostics::from(Diagnostic::new(message).help(help)))
            }
        }
    }
    Ok(feeds)
}

/// Widens feeds until no object is in two, so that the recording has each change once.
fn disjoint(feeds: &[Feed]) -> BTreeSet<Feed> {
    let widened = feeds.iter().map(|feed| {
        let of_kind = || feeds.iter().filter(|other| other.resource == feed.resource);
        let namespace = feed
            .namespace
            .clone()
            .filter(|_| of_kind().all(|other| other.namespace.is_some()));
        let agreed = of_kind()
            .filter(|other| namespace.is_none() || other.namespace == namespace)
            .all(|other| other.selectors == feed.selectors);
        let selectors = if agreed {
            feed.selectors.clone()
        } else {
            Selectors::default()
        };
        Feed {
            resource: feed.resource.clone(),
            namespace,
            selectors,
            redacted: feed.resource.is_secret(),
        }
    });
    widened.collect()
}

pub async fn run(mut args: RecordArgs, mut services: Services) -> anyhow::Result<()> {
    args.pipelines.sends_nothing = true;
    let pipelines = &args.pipelines;
    let by_kind = pipelines.plugin.is_none() && !pipelines.scope.kind.is_empty();
    let config = (!by_kind).then(|| pipelines.load(false)).transpose()?;
    let cluster = args.cluster.connect().await?;
    let namespace = pipelines
        .scope
        .namespace
        .clone()
        .unwrap_or_else(|| cluster.namespace.clone());
    let (mut wanted, mut fields) = (Vec::new(), Fields::whole());
    if let Some(config) = config {
        services.guard(&pipelines.sources(), &config);
        (services.namespace, services.cluster) = (namespace.clone(), Some(cluster.clone()));
        let services = Arc::new(services);
        for entry in config.pipelines.into_values() {
            for watch in prepare(entry.spec?, &services, |_| {}).await?.watches {
                fields = fields.union(&watch.cached);
                wanted.extend(watch.feeds);
            }
        }
    } else {
        wanted = feeds_of_kinds(pipelines, &cluster).await?;
    }

    let mut stopped = std::pin::pin!(shutdown()?);
    let (mut feeds, fields) = (Feeds::new(cluster, true), Arc::new(fields));
    disjoint(&wanted)
        .iter()
        .for_each(|feed| feeds.open_feed(feed, &fields));
    while !feeds.all().all(|informer| informer.has_listed(&fields)) {
        tokio::select! {
            () = feeds.changed.notified() => feeds.all().find_map(hopeless).map_or(Ok(()), |why| Err(RunFailure(why)))?,
            () = tokio::time::sleep(PROGRESS_INTERVAL) => feeds.log_progress(),
            () = &mut stopped => bail!(RunFailure("stopped before the list was whole; nothing is recorded".to_owned())),
        }
    }

    let create = |path: &PathBuf| {
        let file = std::fs::OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path);
        file.map(Arc::new)
            .with_context(|| format!("cannot write {}", path.display()))
    };
    let file = args
        .output
        .as_ref()
        .filter(|path| path.as_os_str() != "-")
        .map(create)
        .transpose()?;
    let write = |text: String| {
        let file = file.clone();
        blocking(move || match file {
            Some(file) => (&*file)
                .write_all(text.as_bytes())
                .map_err(|error| RunFailure(format!("cannot write the recording: {error}"))),
            None => Console::Stdout
                .write(&mut text.into_bytes())
                .map_err(RunFailure),
        })
    };

    let (inbox, started) = (Inbox::new(BACKLOG), Instant::now());
    let resources: BTreeSet<_> = wanted.into_iter().map(|feed| feed.resource).collect();
    let mut text =
        serde_json::to_string(&Header::new(&namespace, resources.into_iter().collect()))? + "\n";
    for informer in feeds.all() {
        let mut objects = informer.progress.lock().cache.subscribe(&inbox, 0);
        objects.sort_unstable_by(|a, b| a.key().cmp(b.key()));
        text.extend(objects.iter().flat_map(|object| [object.json(), "\n"]));
    }
    write(text).await?;
    info!("recording");
    loop {
        let ends = tokio::select! {
            () = tokio::time::sleep(WRITE_INTERVAL) => args.duration.is_some_and(|duration| started.elapsed() >= duration),
            () = &mut stopped => true,
        };
        let (changes, skipped) = inbox.take();
        if skipped > 0 {
            warn!(
                skipped,
                "the output is too slow, so intermediate states were left out"
            );
        }
        if !changes.is_empty() {
            write(
                changes
                    .iter()
                    .map(|change| event_line(change, started.elapsed().as_secs_f64()))
                    .collect(),
            )
            .await?;
        }
        if ends {
            return Ok(());
        }
    }
}
