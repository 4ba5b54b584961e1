//! `manifests`: what to apply to a cluster to run a plugin as a Pipeline.

use super::print;
use crate::config::pipeline_crd;

#[derive(clap::Args)]
pub struct ManifestsArgs {
    /// Print only the CustomResourceDefinition of the kind Pipeline
    #[arg(long, required = true)]
    crd: bool,
}

pub fn run(_: &ManifestsArgs) -> anyhow::Result<()> {
    print(serde_saphyr::to_string(&pipeline_crd())?)
}
