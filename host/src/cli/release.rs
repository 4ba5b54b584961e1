//! `release`: removes a pipeline's finalizers from every object, for an uninstall.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use serde_json::Value;
use tracing::{error, info, warn};

use super::cluster::ClusterArgs;
use super::print;
use crate::base::diagnostic::Diagnostics;
use crate::base::text;
use crate::cluster::finalizers::{self, HeldObject, Holder};
use crate::cluster::lease::Group;
use crate::cluster::{Cluster, Informers};
use crate::config::{Lease, Sources, is_in_a_release};
use crate::engine::RunMode;
use crate::grant::watch::DropInScope;
use crate::model::{Feed, id_of};
use crate::plan::{Plan, Planner, Setup};
use crate::plugin::Loader;
use crate::supervisor::RunFailure;

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The pipeline's name. Stop the pipeline first, or it puts its finalizers back
    pipeline: String,
    /// The configuration file that the pipeline ran with
    #[arg(short, long, value_name = "FILE")]
    config: PathBuf,
    /// The host's --plugin-dir, if the pipeline comes from there
    #[arg(long, value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
    /// The namespace that the host ran in [default: the current one]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Give this if the host ran with -A beside --plugin-dir
    #[arg(short = 'A', long, requires = "plugin_dir")]
    all_namespaces: bool,
    /// List the objects, and change none of them
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

async fn plan(args: &ReleaseArgs, loader: Arc<Loader>, cluster: &Cluster) -> anyhow::Result<Plan> {
    let sources = Sources {
        file: Some(args.config.clone()),
        plugin_dir: args.plugin_dir.clone(),
        ..Sources::default()
    };
    let mut setup = Setup::load(&sources, RunMode::PLAN)?;
    let name = &args.pipeline;
    let Some(definition) = setup.definitions.remove(name) else {
        let known = Vec::from_iter(setup.definitions.into_keys()).join(", ");
        bail!("the configuration has no pipeline {name:?}; it has: {known}");
    };
    let namespace = args.namespace.as_deref().unwrap_or(cluster.namespace());
    warn_if_held(name, &setup.config.lease, namespace, cluster).await;
    let planner = Planner::new(loader, RunMode::PLAN, namespace.to_owned());
    let mut planner = planner.for_config(&setup.config);
    if args.all_namespaces {
        planner.drop_in_scope = DropInScope::All;
    }
    let definition = definition?;
    let pulls = planner.pull(&definition).await.map_err(Diagnostics::from)?;
    let planning = planner.plan_online(definition, pulls, cluster, &[], |_| ());
    match tokio::time::timeout(cluster.timeout, planning).await {
        Ok(plan) => Ok(plan?),
        Err(_) => bail!(RunFailure(
            "the pipeline's kinds were not found in time (--request-timeout)".to_owned()
        )),
    }
}

/// A release beside a running pipeline is no error, since it frees the objects that the pipeline has ceased
/// to watch. Nor does it need the right to read Leases.
async fn warn_if_held(pipeline: &str, lease: &Lease, namespace: &str, cluster: &Cluster) {
    let group = Group::new(
        cluster.clone(),
        lease.namespace(namespace),
        &lease.group(),
        true,
    );
    let plain = lease.name(pipeline);
    let name = group.find_name(&plain, false).await.unwrap_or(plain);
    if let Ok(Some(holder)) = group.holder_of(&name).await {
        warn!(
            pipeline,
            "{holder} holds the pipeline, and while it runs it puts the finalizer back on each object that it watches"
        );
    }
}

/// Only `INFORMLET_RELEASE` can say which of several pipelines of one name is meant.
fn is_held_by_another(object: &Value, finalizer: &str, ours: &Holder, feed: &Feed) -> bool {
    Holder::of(object, finalizer).is_some_and(|holder| {
        holder.pipeline != ours.pipeline
            || (is_in_a_release() && holder.keeps_from(ours, feed.matches(object)))
    })
}

pub async fn run(args: ReleaseArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let cluster = args.cluster.connect().await?;
    let plan = plan(&args, loader, &cluster).await?;
    let mut informers = Informers::new(cluster.clone(), RunMode::PLAN);
    let mut feeds = Vec::new();
    for (watch, cache) in plan.watches.iter().zip(&plan.caches) {
        if let Some(finalizer) = &watch.finalizer {
            let present = informers.present_feeds(cache).await.map_err(RunFailure)?;
            feeds.extend(present.into_iter().map(|feed| (feed, finalizer)));
        }
    }
    if plan.watches.iter().all(|watch| watch.finalizer.is_none()) {
        bail!("pipeline {:?} has no watch with a `finalizer`", plan.name());
    }

    let verb = if args.dry_run {
        "would release"
    } else {
        "released"
    };
    let (mut released, mut failed) = (0, 0);
    for (feed, finalizer) in &feeds {
        let ours = Holder::new(plan.name(), &plan.replica_group, &feed.selectors);
        let held = finalizers::list_held(&cluster, feed, finalizer, Some).await;
        let kinds = feed.resource.qualified();
        let namespace = feed.namespace.as_deref().unwrap_or("*");
        info!(finalizer, kinds, namespace, "looking for held objects");
        for object in held.map_err(|why| RunFailure(format!("cannot list {kinds}: {why}")))? {
            let (kind, key) = id_of(&object);
            let name = text::message(&format!("{kind} {key}"));
            if is_held_by_another(&object, finalizer, &ours, feed) {
                print(format!("left {name}: another pipeline holds it\n"))?;
            } else if !args.dry_run
                && let Err(error) = HeldObject::of(&object)
                    .release(&cluster, &feed.resource, finalizer, &ours)
                    .await
            {
                error!(%error, "cannot release {name}");
                failed += 1;
            } else {
                print(format!("{verb} {name}\n"))?;
                released += 1;
            }
        }
    }
    if failed > 0 {
        bail!(RunFailure(format!(
            "{failed} of the objects are still held"
        )));
    }
    let noun = if released == 1 { "object" } else { "objects" };
    print(format!("{verb} {released} {noun} in all\n"))
}
