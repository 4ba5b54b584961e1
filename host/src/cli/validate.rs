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
    let remarks = setup.config.remarks.clone();
    let plans = blocking(move || planner.plan_all_offline(setup, |_| None)).await?;
    let mut mistakes = remarks.mistakes.clone();
    for plan in &plans {
        mistakes.extend(plan.remarks.mistakes.clone());
    }
    mistakes.into_result(())?;
    remarks.log(None);
    for plan in &plans {
        plan.remarks.log(Some(plan.name()));
        let feeds = plan.caches.iter().flat_map(|cache| &cache.feeds);
        let feeds: Vec<_> = feeds.map(ToString::to_string).collect();
        let mut line = format!("{}: ok; watches {}", plan.name(), feeds.join("; "));
        if let Some(state) = &plan.state {
            line += &format!("; state in {state}");
        }
        print(line + "\n")?;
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
