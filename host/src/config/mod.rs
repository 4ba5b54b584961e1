//! Reads a `-c` file, a `--plugin-dir` folder or flags into a checked [`Spec`] per pipeline.
//!
//! The result is plain data. No plugin is read here, and no request is sent.

mod checker;
pub mod conform;
mod drop_in_grants;
mod drop_ins;
mod entry;
mod flags;
mod lease;
mod object;
mod place;
mod program;
mod reference;
mod registries;
mod reload;
mod spec;
mod tenant_urls;
mod tenants;
mod types;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use conform::typed;
pub use entry::PipelineEntry;
pub use flags::OnePipeline;
pub use lease::{Lease, is_in_a_release};
pub use object::{
    Pipeline, PipelineStatus, SecretKey, SecretValues, pipeline_crd, read_spec, secrets_named,
};
use place::Place;
pub use program::Program;
pub use reference::{OCI_SCHEME, Reference, is_digest};
pub use registries::{Keys, Registries, RegistryPlugin, docker_config_file};
pub use reload::ReloadTarget;
use serde_json::Value;
pub use spec::{PluginRef, PluginUse, Scope, Spec};
pub use tenants::{Tenancy, TenantLimits, Tenants};
pub use types::*;

use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::{limits, paths, yaml};
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn};
use crate::model::is_dns_name;

/// Where the pipelines are defined.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub plugin_dir: Option<PathBuf>,
    /// Each dropped plugin is granted a folder in this one.
    pub out: Option<PathBuf>,
    /// Every pipeline is granted `adoptFiles`.
    pub adopt_files: bool,
}

#[derive(Default)]
pub struct Config {
    pub sources: Sources,
    pub pipelines: BTreeMap<String, PipelineEntry>,
    pub xds: Option<Xds>,
    pub lease: Lease,
    pub registries: Registries,
    pub tenants: Option<Tenants>,
    /// The errors in the entries of `dropIns` and `registries`, whether or not a pipeline uses them.
    pub entry_errors: Diagnostics,
    /// Those that belong to no pipeline.
    pub warnings: Diagnostics,
}

pub fn schema() -> Value {
    schemars::schema_for!(ConfigFile<PipelineConfig, DropIn>).to_value()
}

/// The one document of a file. Its node is `None` if the file is empty. `what` is the kind of file.
pub fn read_document(path: &Path, what: &str) -> Result<Origin, Diagnostic> {
    let name = path.display().to_string();
    let file = Origin::new(Some(&name), None);
    let bytes = paths::read_limited(path, limits::CONFIG_BYTES, what).map_err(Diagnostic::new)?;
    let mut documents = yaml::decode(bytes)
        .and_then(|text| yaml::parse(&text))
        .map_err(|error| file.error_at(error.at, error.message))?;
    if let Some(second) = documents.get(1) {
        let message = format!("a {what} is one document, and this is a second");
        return Err(file.error_at(second.at, message));
    }
    Ok(Origin::new(Some(&name), documents.pop()))
}

/// Reads `allow` key by key, so that what is still granted is known even if the pipeline has errors.
/// A key that cannot be read grants nothing. Paths are made relative to `folder`.
fn readable_grants(origin: &Origin, folder: &Path) -> Allow {
    let read = |entries: Vec<yaml::Entry>| {
        let node = yaml::Node {
            at: yaml::Position::default(),
            content: yaml::Content::Map(entries),
        };
        typed::<Allow>(&origin.with_node(node)).ok()
    };
    let entries = origin.node.iter().flat_map(|node| node.entries()).cloned();
    let (good, bad): (Vec<_>, Vec<_>) =
        entries.partition(|entry| read(vec![entry.clone()]).is_some());
    let mut allow = read(good).unwrap_or_default();
    // Leaving out `watch` would grant every kind.
    if bad.iter().any(|entry| entry.key == "watch") {
        allow.watch = Some(Vec::new());
    }
    allow.anchor(folder);
    allow
}

/// The folder that holds `file`. It is absolute, so anchoring a path in it twice is harmless.
fn folder_of(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_default();
    file.parent().map(Path::to_owned).unwrap_or_default()
}

/// Checks the keys that belong to no pipeline.
fn check_top_level(
    file: &ConfigFile<Value, Value>,
    root: &Origin,
    sources: &Sources,
) -> Result<(), Diagnostic> {
    // An editor that truncates before it writes must not take every grant away.
    let is_empty = root.node.is_none();
    let defines_nothing =
        file.pipelines.is_none() && file.tenants.is_none() && sources.plugin_dir.is_none();
    if sources.file.is_some() && (is_empty || defines_nothing) {
        let has_drop_ins = root.get("dropIns").node.is_some();
        let help =
            has_drop_ins.then(|| "give the dropped files' folder with --plugin-dir".to_owned());
        return Err(root
            .error("the configuration has no `pipelines`")
            .help(help));
    }
    let (namespace, prefix) = (&file.lease.namespace, file.lease.prefix());
    for (key, is_valid) in [
        ("namespace", namespace == "." || is_dns_name(namespace)),
        ("prefix", is_dns_name(prefix)),
    ] {
        if !is_valid {
            let message = format!("`lease.{key}` must be a Kubernetes name");
            let help = "use lowercase letters, digits and `-`, as in my-app".to_owned();
            return Err(root.get("lease").get(key).error(message).help(help));
        }
    }
    Ok(())
}

fn read_pipeline(
    name: &str,
    origin: Origin,
    folder: &Path,
    registries: &Registries,
    mode: RunMode,
) -> PipelineEntry {
    let allow = readable_grants(&origin.get("allow"), folder);
    let pipeline = match typed::<PipelineConfig>(&origin) {
        Ok(pipeline) => PipelineConfig { allow, ..pipeline },
        Err(errors) => return PipelineEntry::unreadable(errors, allow, DefinedIn::ConfigFile),
    };
    let place = Place {
        defined_in: DefinedIn::ConfigFile,
        origin: origin.clone(),
        folder,
        grant_origin: origin,
        grant_folder: folder,
        registries,
    };
    PipelineEntry::new(name, pipeline, &place, mode)
}

impl Config {
    /// An error in one pipeline is in its entry; an error here is in the file as a whole.
    pub fn load(sources: &Sources, mode: RunMode) -> Result<Self, Diagnostics> {
        let (root, folder) = match &sources.file {
            Some(file) => (read_document(file, "configuration")?, folder_of(file)),
            None => (Origin::default(), PathBuf::new()),
        };
        let file: ConfigFile<Value, Value> = typed(&root)?;
        check_top_level(&file, &root, sources)?;
        if let Some(tenants) = &file.tenants {
            tenants.check(&root.get("tenants"))?;
        }
        let entries = file.registries.unwrap_or_default();
        let registries = Registries::new(entries, &root.get("registries"), &folder)?;

        let mut pipelines = BTreeMap::new();
        for name in file.pipelines.iter().flat_map(BTreeMap::keys) {
            let origin = root.get("pipelines").get(name);
            let entry = read_pipeline(name, origin, &folder, &registries, mode);
            pipelines.insert(name.clone(), entry);
        }
        if let Some(dir) = &sources.plugin_dir {
            let drop_ins = drop_ins::DropIns {
                dir,
                grants: root.get("dropIns"),
                grant_folder: &folder,
                registries: &registries,
                out: sources.out.as_deref(),
                mode,
            };
            drop_ins.add_to(&mut pipelines)?;
        }
        if sources.adopt_files {
            for entry in pipelines.values_mut() {
                entry.allow.adopt_files = true;
                if let Ok(spec) = &mut entry.spec {
                    spec.config.allow.adopt_files = true;
                }
            }
        }

        let mut entry_errors = Diagnostics::default();
        for name in file.drop_ins.iter().flat_map(BTreeMap::keys) {
            entry_errors.collect(typed::<DropIn>(&root.get("dropIns").get(name)));
        }
        let plugin_dir = sources.plugin_dir.as_deref();
        let unused = drop_in_grants::unused_keys(&root.get("dropIns"), &pipelines, plugin_dir);
        let mut warnings = Diagnostics::default();
        if !mode.validates() {
            // Files come and go under a host, and taking one away must not stop its next start.
            warnings = unused.names;
            warnings.extend(unused.patterns);
        } else if plugin_dir.is_some() {
            entry_errors.extend(unused.names);
            warnings = unused.patterns;
        }
        entry_errors.extend(registries.key_errors(mode));
        Ok(Self {
            entry_errors,
            warnings,
            sources: sources.clone(),
            pipelines,
            xds: file.xds,
            lease: file.lease,
            registries,
            tenants: file.tenants,
        })
    }

    pub fn of_one(name: String, entry: PipelineEntry) -> Self {
        Self {
            pipelines: [(name, entry)].into(),
            ..Self::default()
        }
    }

    /// The files that the host reads for the pipelines, and that no plugin may therefore write.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let mut usages = self.pipelines.values().flat_map(|entry| &entry.plugins);
        let has_plugin_to_pull = usages.any(|it| matches!(it.plugin, PluginRef::Registry(_)));
        let mut files = self.registries.files(has_plugin_to_pull);
        files.extend(self.specs().flat_map(|spec| spec.inputs.clone()));
        files
    }

    /// The pipelines that have no error.
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.pipelines
            .values()
            .filter_map(|entry| entry.spec.as_ref().ok())
    }
}
