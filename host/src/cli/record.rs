//! `record`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::cluster::ClusterArgs;
use super::pipelines::PipelineArgs;
use crate::base::units;
use crate::engine::RunMode;
use crate::offline::record;
use crate::plugin::Loader;

#[derive(clap::Args)]
pub struct RecordArgs {
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Stop this long after the objects were listed [default: run until SIGINT or SIGTERM]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    duration: Option<Duration>,
    #[command(flatten)]
    pipelines: PipelineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: RecordArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let scope = &args.pipelines.scope;
    let names_only_kinds = args.pipelines.plugin.is_none() && !scope.kind.is_empty();
    let setup = if names_only_kinds {
        None
    } else {
        Some(args.pipelines.load(RunMode::PLAN)?)
    };
    let cluster = args.cluster.connect().await?;
    let namespace = args.pipelines.namespace_or(cluster.namespace());
    let watches = match setup {
        Some(setup) => {
            let planner = args.pipelines.planner(loader, RunMode::PLAN, &namespace);
            record::watches_of_pipelines(setup, &planner, &cluster).await?
        }
        None => record::watches_of_kinds(&scope.to_scope(), &cluster).await?,
    };
    let options = record::Options {
        output: args.output,
        duration: args.duration,
        namespace,
    };
    record::run(watches, cluster, options).await
}
