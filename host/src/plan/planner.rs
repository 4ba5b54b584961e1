//! What each pipeline is planned against: this host, and the rest of its configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::placement::Conduct;
use super::tenancy::TenantPlanning;
use super::{InitAnswer, Placement, Placer, Site};
use crate::base::diagnostic::Diagnostic;
use crate::base::paths;
use crate::cluster::Cluster;
use crate::config::{Config, Lease, RunOn, Spec, State};
use crate::effect::files::Folder;
use crate::engine::RunMode;
use crate::grant::watch::{DropInScope, WatchGrant};
use crate::grant::{Allow, DefinedIn};
use crate::plugin::Loader;

#[derive(Clone)]
pub struct Planner {
    pub loader: Arc<Loader>,
    pub tenants: Arc<TenantPlanning>,
    /// The host's own namespace.
    pub namespace: String,
    pub lease: Lease,
    pub drop_in_scope: DropInScope,
    /// With `None`, a pipeline gets only the state that it names.
    pub site: Option<Site>,
    /// The API server's address, in [`Planner::plan_online`].
    address: Option<String>,
    pub(super) mode: RunMode,
    has_xds_server: bool,
    /// What no granted folder may hold, and what to call each in an error.
    off_limits: Vec<(PathBuf, &'static str)>,
    /// Each folder that the `-c` file grants, and to which pipeline.
    granted_folders: Vec<(PathBuf, String)>,
}

/// Whether a pipeline that writes to `root` could replace `path`. That is so for a link inside the
/// folder too, wherever it leads.
fn could_replace(root: &Path, path: &Path) -> bool {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let is_inside = |path: &Path| paths::resolved(path).starts_with(root);
    is_inside(&absolute) || absolute.parent().is_some_and(is_inside)
}

fn state_folder(spec: &Spec) -> Option<&Path> {
    spec.config.state.as_ref().and_then(State::dir)
}

fn may_use_default_folder(spec: &Spec) -> bool {
    let config = &spec.config;
    let may_need_one = match config.state {
        None => config.run_on != Some(RunOn::Leader),
        Some(State::Off(_)) => config.run_on.is_none(),
        Some(State::Cluster(_) | State::Folder { .. }) => false,
    };
    may_need_one && config.allow.may_send()
}

impl Planner {
    pub fn new(loader: Arc<Loader>, mode: RunMode, namespace: String) -> Self {
        Self {
            tenants: Arc::new(TenantPlanning::new(loader.clone())),
            loader,
            namespace,
            mode,
            has_xds_server: false,
            off_limits: Vec::new(),
            granted_folders: Vec::new(),
            lease: Lease::default(),
            drop_in_scope: DropInScope::default(),
            site: None,
            address: None,
        }
    }

    /// A planner that also checks each pipeline against the rest of `config`.
    pub fn for_config(&self, config: &Config) -> Self {
        let mut off_limits = Vec::new();
        if let Some(file) = &config.sources.file {
            off_limits.push((file.clone(), "the configuration"));
        }
        if let Some(dir) = &config.sources.plugin_dir {
            off_limits.push((dir.clone(), "the plugins"));
        }
        let mut granted_folders = Vec::new();
        for (name, entry) in &config.pipelines {
            granted_folders.extend(entry.allow.dir.clone().map(|dir| (dir, name.clone())));
            // The plugins of a dropped file are all in the plugin folder.
            if entry.defined_in == DefinedIn::DropIn {
                continue;
            }
            for file in entry.plugins.iter().filter_map(|plugin| plugin.file()) {
                off_limits.push((file.to_owned(), "the plugins"));
            }
        }
        for dir in config.specs().filter_map(state_folder) {
            off_limits.push((dir.to_owned(), "a pipeline's state"));
        }
        if let Some(Site::Machine(Ok(folder))) = &self.site
            && config.specs().any(may_use_default_folder)
        {
            off_limits.push((folder.clone(), "the default folder for states"));
        }
        if let Some(folder) = self.loader.cache_folder() {
            off_limits.push((folder.to_owned(), "the compile cache"));
        }
        Self {
            has_xds_server: config.xds.is_some(),
            off_limits,
            granted_folders,
            lease: config.lease.clone(),
            ..self.clone()
        }
    }

    pub(super) fn for_cluster(&self, cluster: &Cluster) -> Self {
        Self {
            address: Some(cluster.address().to_owned()),
            ..self.clone()
        }
    }

    /// What `.` stands for in a pipeline. `-n` beside `--plugin-dir` moves it for dropped files alone.
    pub(super) fn current_namespace<'a>(&'a self, spec: &'a Spec) -> &'a str {
        if let Some(tenant) = spec.tenant() {
            return &tenant.namespace;
        }
        match &self.drop_in_scope {
            DropInScope::Namespace(name) if spec.defined_in == DefinedIn::DropIn => name,
            _ => &self.namespace,
        }
    }

    /// What a dropped file may read for want of an `allow.watch`. `None` for any other pipeline.
    pub fn implied_watch_grant(&self, defined_in: DefinedIn, allow: &Allow) -> Option<WatchGrant> {
        let applies = defined_in == DefinedIn::DropIn && allow.watch.is_none();
        applies.then(|| self.drop_in_scope.grant(&self.namespace))
    }

    /// Decides who runs the pipeline and where its state is. `answer` is its handler's.
    pub(super) fn place(&self, spec: &Spec, answer: &InitAnswer) -> Result<Placement, Diagnostic> {
        let placer = Placer {
            site: self.site.as_ref(),
            lease: &self.lease,
            namespace: &self.namespace,
            address: self.address.as_deref(),
            mode: self.mode,
        };
        let placement = placer.place(spec, Conduct::of(&spec.config, answer))?;
        if let Some(folder) = placement.folder() {
            self.check_state_folder(spec, folder)?;
        }
        Ok(placement)
    }

    /// What this host has in common with those that would share its Leases.
    pub(super) fn replica_group(&self) -> String {
        let namespace = self.lease.namespace(&self.namespace);
        format!("{namespace}/{}", self.lease.group())
    }

    /// Checks that this host can carry out what the pipeline is granted.
    pub(super) fn check_grants(&self, spec: &Spec) -> Result<(), Diagnostic> {
        let (name, allow) = (&spec.name, &spec.config.allow);
        let origin = spec.origin.get("allow");
        if allow.xds && !self.has_xds_server && !self.mode.is_simulation() {
            let message = format!(
                "pipeline {name:?} may publish address sets, but no xDS server is configured"
            );
            let help = "add `xds: { listen: 127.0.0.1:18000 }` at the top level";
            return Err(origin.get("xds").error(message).help(help.to_owned()));
        }
        let Some(dir) = &allow.dir else {
            return Ok(());
        };
        let root = paths::resolved(dir);
        if let Some((_, what)) = self
            .off_limits
            .iter()
            .find(|(path, _)| could_replace(&root, path))
        {
            let message = format!(
                "the folder {} holds {what}, so pipeline {name:?} may not write there",
                root.display()
            );
            let help = "grant a folder of its own, such as ./out";
            return Err(origin.get("dir").error(message).help(help.to_owned()));
        }
        Folder::check(name, dir).map_err(|why| origin.get("dir").error(why))
    }

    /// Refuses a state's folder that is no folder, or that another pipeline writes to. That one may be
    /// running already, and is then not checked again.
    fn check_state_folder(&self, spec: &Spec, dir: &Path) -> Result<(), Diagnostic> {
        if dir.exists() && !dir.is_dir() {
            let message = format!("{} is not a folder", dir.display());
            return Err(spec.origin.get("state").error(message));
        }
        let reaches_state = |(granted, pipeline): &&(PathBuf, String)| {
            *pipeline != spec.name && could_replace(&paths::resolved(granted), dir)
        };
        let Some((_, other)) = self.granted_folders.iter().find(reaches_state) else {
            return Ok(());
        };
        let message = format!(
            "pipeline {other:?} may write to {}, so no state may be kept there",
            dir.display()
        );
        let help = "give the state a folder of its own that outlives the host, with `state: { dir: PATH }`";
        Err(spec
            .origin
            .get("state")
            .error(message)
            .help(help.to_owned()))
    }
}
