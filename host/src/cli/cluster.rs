//! The flags that say which cluster is meant.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::units;
use crate::cluster::{Cluster, Kubeconfig};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or in-cluster credentials]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long the API server may be silent during a list. A watch may be silent at least 2.5 times as long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = units::positive_duration)]
    request_timeout: Duration,
    /// Always ask the API server for whole objects in JSON, instead of protobuf or metadata alone
    #[arg(long)]
    force_json: bool,
}

impl ClusterArgs {
    pub fn kubeconfig(&self) -> Kubeconfig {
        Kubeconfig {
            file: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let mut cluster = Cluster::connect(&self.kubeconfig(), self.request_timeout).await?;
        cluster.forces_json = self.force_json;
        Ok(cluster)
    }
}
