//! What the effects of all pipelines of a run go through.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::files::Claims;
use super::findings::Findings;
use super::stubs::Stubs;
use super::xds::Registry;
use crate::base::console::Console;
use crate::base::seeds::Seeds;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::engine::RunMode;
use crate::grant::Grants;
use crate::model::mock_cluster::MockCluster;

/// The host's own access, which an effect cannot reach but through [`Backends::cluster_for`].
pub struct HostCluster(Option<Cluster>);

pub struct Backends {
    pub mode: RunMode,
    pub console: Console,
    /// Rewrites the line of each record, which is JSON.
    pub reword: Option<fn(&str) -> String>,
    pub file_claims: Arc<Claims>,
    pub xds: Arc<Registry>,
    /// The host has `--listen`.
    pub serves_metrics: bool,
    pub cluster: HostCluster,
    /// What `plugin test` writes to instead.
    pub simulated: Option<Arc<Mutex<MockCluster>>>,
    /// What answers the requests and messages of `plugin test`.
    pub stubs: Option<Arc<dyn Stubs>>,
    /// What takes the place of chance in `plugin test`.
    pub seeds: Option<Seeds>,
    /// What is wrong with the writes that were only printed.
    pub findings: Findings,
}

impl Backends {
    pub fn new(mode: RunMode, console: Console, cluster: Option<Cluster>) -> Self {
        Self {
            mode,
            console,
            reword: None,
            file_claims: Arc::default(),
            xds: Arc::default(),
            serves_metrics: false,
            cluster: HostCluster(cluster),
            simulated: None,
            stubs: None,
            seeds: None,
            findings: Findings::default(),
        }
    }

    /// Before any pipeline of `config` runs: protects the files that the host reads for it, and
    /// `other_inputs`, and gives each pipeline the files that it owns from earlier runs. It
    /// does not wait for the disk; each pipeline does, before its first call.
    pub fn reserve_files(&self, config: &Config, other_inputs: &[PathBuf]) {
        let inputs = config.inputs();
        self.file_claims.protect(inputs.iter().chain(other_inputs));
        for (name, entry) in &config.pipelines {
            self.file_claims.reserve(name, entry.allow.dir.as_deref());
        }
    }

    /// For the pipeline's writes, under its own identity. Without one, they are printed.
    pub(super) fn cluster_for(&self, grants: &Grants) -> Option<Cluster> {
        Some(
            self.cluster
                .0
                .as_ref()?
                .for_pipeline(grants.grantee.tenant.as_ref()),
        )
    }

    /// Whether what the pipeline writes must be treated as holding Secret values.
    pub(super) fn is_sensitive(&self, grants: &Grants) -> bool {
        grants.sees_secret_values() && !self.mode.is_simulation()
    }

    /// Frees the files and xDS names of a pipeline that was removed.
    pub fn release(&self, pipeline: &str) {
        self.xds.release(pipeline);
        self.file_claims.release(pipeline);
    }
}
