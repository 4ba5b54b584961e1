//! One pipeline's configuration, checked as far as that can be done without its plugins.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{PipelineConfig, Program, RegistryPlugin, ReloadTarget, Tenancy};
use crate::base::diagnostic::Origin;
use crate::base::yaml::Node;
use crate::grant::{DefinedIn, Grantee};
use crate::model::Tenant;

/// A plugin as it is named. It may not exist.
#[derive(Clone, Debug, PartialEq)]
pub enum PluginRef {
    Bundled(String),
    File(PathBuf),
    Registry(Box<RegistryPlugin>),
}

/// A plugin, and the settings that it is given.
#[derive(Clone, Debug)]
pub struct PluginUse {
    pub plugin: PluginRef,
    /// Where the plugin is named.
    pub origin: Origin,
    /// With `fromEnv` and `fromFile` filled in.
    pub settings: Origin,
}

impl PluginUse {
    pub fn in_registry(&self) -> Option<&RegistryPlugin> {
        match &self.plugin {
            PluginRef::Registry(plugin) => Some(plugin),
            PluginRef::Bundled(_) | PluginRef::File(_) => None,
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match &self.plugin {
            PluginRef::File(path) => Some(path),
            PluginRef::Bundled(_) | PluginRef::Registry(_) => None,
        }
    }
}

/// `--kind`, `-n`, `-A` and `-l`.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub kinds: Vec<String>,
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub selector: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub defined_in: DefinedIn,
    /// Only a Pipeline object has one.
    pub tenancy: Option<Tenancy>,
    pub config: PipelineConfig,
    pub origin: Origin,
    pub handler: PluginUse,
    pub filters: Vec<PluginUse>,
    pub check: Option<Program>,
    pub reload: Option<ReloadTarget>,
    /// The flags that narrow every watch that the plugin asks for.
    pub narrowing: Scope,
    /// Files that the host reads for it, and that no plugin may therefore write.
    pub inputs: Vec<PathBuf>,
    /// What `fromEnv`, `fromFile` and `fromSecret` gave: kept out of errors.
    pub secrets: Vec<String>,
    /// The variables and files that were passed over, since this machine lacks them.
    pub missing: Vec<String>,
}

impl Spec {
    pub fn tenant(&self) -> Option<&Tenant> {
        self.tenancy.as_ref().map(|it| &it.tenant)
    }

    pub fn grantee(&self) -> Grantee {
        Grantee {
            pipeline: self.name.clone(),
            tenant: self.tenant().cloned(),
            defined_in: self.defined_in,
        }
    }

    fn plugin_settings(&self) -> Vec<Option<Value>> {
        let plugins = std::iter::once(&self.handler).chain(&self.filters);
        plugins
            .map(|plugin| plugin.settings.node.as_deref().map(Node::to_value))
            .collect()
    }
}

/// Equal if a running pipeline need not be replaced. Moving it within its file is no change.
impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.config == other.config
            && self.tenancy == other.tenancy
            && self.reload == other.reload
            && self.plugin_settings() == other.plugin_settings()
    }
}
