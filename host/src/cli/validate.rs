//! `validate`: loads and plans with no cluster.

use std::sync::Arc;

use super::pipelines::PipelineArgs;
use super::print;
use crate::base::task::blocking;
use crate::engine::RunMode;
use crate::model::DEFAULT_NAMESPACE;
use crate::plan::Planner;
use crate::plugin::Loader;

#[derive(clap::Args)]
pub struct ValidateArgs {
    #[command(flatten)]
    pipelines: PipelineArgs,
}

pub async fn run(args: ValidateArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let setup = args.pipelines.load(RunMode::Validate)?;
    let namespace = args.pipelines.scope.namespace_or(DEFAULT_NAMESPACE);
    let planner = Planner::new(loader, RunMode::Validate, namespace);
    let plans = blocking(move || planner.plan_all_offline(setup, |_| None)).await?;
    for plan in &plans {
        let feeds = plan.caches.iter().flat_map(|cache| &cache.feeds);
        let feeds: Vec<_> = feeds.map(ToString::to_string).collect();
        print(format!(
            "{}: ok; watches {}\n",
            plan.name(),
            feeds.join("; ")
        ))?;
    }
    let noun = if plans.len() == 1 {
        "pipeline"
    } else {
        "pipelines"
    };
    print(format!(
        "the configuration is valid: {} {noun}\n",
        plans.len()
    ))
}
