//! The flags that say which pipelines are meant: a file, a folder, or one plugin.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use serde_json::json;

use crate::config::{Config, OnePipeline, Scope, Sources};
use crate::engine::RunMode;
use crate::grant::watch::DropInScope;
use crate::model::is_dns_name;
use crate::plan::{Planner, Setup, Site};
use crate::plugin::Loader;

#[derive(Clone, Default, clap::Args)]
pub struct ScopeArgs {
    /// A kind to watch, in any form that kubectl takes. Repeat the flag for more kinds
    #[arg(long, value_name = "KIND")]
    pub kind: Vec<String>,
    /// Watch only this namespace [default: the current one with --kind, or else what the plugin asks for]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<String>,
    /// Watch all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Watch only the objects with these labels, as in `tier=web`
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

#[derive(Clone, Default, clap::Args)]
pub struct SettingArgs {
    /// Give the plugin a setting, as in `types=[deleted]` or `dedupe.for=10m`. Repeat the flag for more
    #[arg(long, value_name = "KEY=YAML")]
    pub set: Vec<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Pipelines")]
pub struct PipelineArgs {
    /// Run this plugin with no configuration file: a bundled name, a path or oci://REF
    #[arg(conflicts_with_all = ["config", "plugin_dir"])]
    pub plugin: Option<String>,
    /// Run the pipelines in this configuration file
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["kind", "selector", "set"])]
    pub config: Option<PathBuf>,
    /// Run each NAME.wasm or NAME.yaml in this folder as a pipeline. With -n or -A they may read other
    /// namespaces
    #[arg(long, value_name = "DIR", conflicts_with_all = ["kind", "selector", "set"])]
    pub plugin_dir: Option<PathBuf>,
    /// The folder for PLUGIN's files. With --plugin-dir, each pipeline gets DIR/NAME [default: PLUGIN's
    /// files are printed]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// Let every pipeline replace files that it did not write, as `allow.adoptFiles` does
    #[arg(long)]
    pub adopt_files: bool,
    /// Remember what PLUGIN was given, in this folder or in the `cluster`, so that the next run delivers
    /// only what changed
    #[arg(long, value_name = "DIR")]
    pub state: Option<String>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub settings: SettingArgs,
}

impl ScopeArgs {
    pub fn to_scope(&self) -> Scope {
        // As in kubectl, one `--kind` may list several.
        let kinds = self.kind.iter().flat_map(|kinds| kinds.split(','));
        Scope {
            kinds: kinds.map(str::to_owned).collect(),
            namespace: self.namespace.clone(),
            all_namespaces: self.all_namespaces,
            selector: self.selector.clone(),
        }
    }

    /// The current namespace: that of `-n`, or else `fallback`.
    pub fn namespace_or(&self, fallback: &str) -> String {
        self.namespace.as_deref().unwrap_or(fallback).to_owned()
    }
}

impl PipelineArgs {
    pub fn sources(&self) -> Sources {
        Sources {
            file: self.config.clone(),
            plugin_dir: self.plugin_dir.clone(),
            out: self.dir.clone(),
            adopt_files: self.adopt_files,
        }
    }

    /// The host's own namespace: that of `-n`, unless that is meant for dropped files, or else `fallback`.
    pub fn namespace_or(&self, fallback: &str) -> String {
        match self.plugin_dir {
            Some(_) => fallback.to_owned(),
            None => self.scope.namespace_or(fallback),
        }
    }

    /// `fallback` is as for [`Self::namespace_or`].
    pub fn planner(&self, loader: Arc<Loader>, mode: RunMode, fallback: &str) -> Planner {
        let mut planner = Planner::new(loader, mode, self.namespace_or(fallback));
        planner.drop_in_scope = match &self.scope.namespace {
            Some(name) => DropInScope::Namespace(name.clone()),
            None if self.scope.all_namespaces => DropInScope::All,
            None => DropInScope::NoOther,
        };
        if mode.is_live() || mode.validates() {
            planner.site = Some(Site::of_this_process(&self.sources()));
        }
        planner
    }

    pub fn load(&self, mode: RunMode) -> anyhow::Result<Setup> {
        if let Some(plugin) = &self.plugin {
            return self.load_one(plugin, mode);
        }
        if self.config.is_none() && self.plugin_dir.is_none() {
            bail!(
                "no pipeline is given\nhelp: name a plugin, as in `informlet run hosts`, or give `-c FILE` or `--plugin-dir DIR`"
            );
        }
        if self.dir.is_some() && self.plugin_dir.is_none() {
            bail!(
                "--dir is for PLUGIN and --plugin-dir\nhelp: in a -c file, use `allow: {{ dir: ./out }}`"
            );
        }
        let namespace = self.scope.namespace.as_deref();
        if (namespace.is_some() || self.scope.all_namespaces) && self.plugin_dir.is_none() {
            bail!(
                "-n and -A are for PLUGIN and --plugin-dir\nhelp: in a -c file, give a watch `namespaces`"
            );
        }
        if let Some(name) = namespace.filter(|name| !is_dns_name(name) || name.contains('.')) {
            bail!("-n: {name:?} is not the name of a namespace");
        }
        if self.state.is_some() {
            bail!("--state is for PLUGIN\nhelp: in a -c file, use `state: {{ dir: ./state }}`");
        }
        Ok(Setup::load(&self.sources(), mode)?)
    }

    fn load_one(&self, plugin: &str, mode: RunMode) -> anyhow::Result<Setup> {
        if plugin.ends_with(".yaml") || plugin.ends_with(".yml") {
            bail!("{plugin} is not a plugin\nhelp: give a configuration file with `-c {plugin}`");
        }
        let pipeline = OnePipeline {
            plugin: plugin.to_owned(),
            scope: self.scope.to_scope(),
            settings: self.settings.set.clone(),
            state: self.state.clone(),
        };
        let dir = self.dir.as_ref().map(|dir| dir.to_string_lossy());
        let allow = json!({ "dir": dir, "adoptFiles": self.adopt_files });
        let setup = Setup::new(Config::of_one(
            pipeline.name(),
            pipeline.entry(&allow, mode)?,
        ));
        setup.check()?;
        Ok(setup)
    }
}
