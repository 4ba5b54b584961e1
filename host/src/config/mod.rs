//! Reads the `-c` file and the `--plugin-dir` folder into a checked spec per pipeline.

pub mod conform;
mod diagnostic;
mod drop_ins;
mod spec;
mod types;
pub mod units;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use diagnostic::{Diagnostic, Diagnostics, Origin};
use serde_json::Value;
pub use spec::{PluginUse, Setting, Spec};
pub use types::*;

use crate::source::is_dns_name;
use crate::{limits, text, yaml};
use conform::typed;

/// Where the pipelines are defined.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    pub plugin_dir: Option<PathBuf>,
    /// Each dropped plugin is granted a folder in this one.
    pub out: Option<PathBuf>,
    /// The command sends no request, so URLs and credentials need not be readable.
    pub sends_nothing: bool,
}

pub struct Entry {
    pub spec: Result<Spec, Diagnostics>,
    /// Known even if the rest is broken, since a withdrawn grant goes at once.
    pub allow: Allow,
    pub dropped: bool,
}

#[derive(Default)]
pub struct Config {
    pub pipelines: BTreeMap<String, Entry>,
    pub xds: Option<Xds>,
    pub lease: Lease,
    /// Every plugin file that is named, whether or not it could be read.
    pub plugin_files: Vec<PathBuf>,
}

/// Reads a regular file, or a pipe, of at most `limit` bytes.
pub fn read_limited(path: &Path, limit: usize, what: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() > limit {
        return Err(format!(
            "{} is over the limit of {} for {what}",
            path.display(),
            text::size(limit)
        ));
    }
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<String, String> {
    yaml::decode(read_limited(path, limits::CONFIG_BYTES, "configuration")?)
        .map_err(|error| format!("{}: {}", path.display(), error.message))
}

/// The one document of a file, if it is not empty.
fn read_document(path: &Path) -> Result<Origin, Diagnostic> {
    let name = path.display().to_string();
    let file = Origin::new(Some(&name), None);
    let bytes =
        read_limited(path, limits::CONFIG_BYTES, "configuration").map_err(Diagnostic::new)?;
    let mut documents = yaml::decode(bytes)
        .and_then(|text| yaml::parse(&text))
        .map_err(|error| file.error_at(error.at, error.message))?;
    if let Some(second) = documents.get(1) {
        return Err(file.error_at(
            second.at,
            "a configuration is one document, and this is a second",
        ));
    }
    Ok(Origin::new(Some(&name), documents.pop()))
}

pub fn schema() -> Value {
    schemars::schema_for!(ConfigFile<Pipeline, DropIn>).to_value()
}

impl Allow {
    /// The keys that can be read. One that cannot grants nothing.
    fn salvage(origin: &Origin) -> Self {
        let read = |entries: Vec<yaml::Entry>| {
            let (at, content) = (yaml::Position::default(), yaml::Content::Map(entries));
            typed::<Self>(&origin.with_node(yaml::Node { at, content })).ok()
        };
        let entries = origin.node.iter().flat_map(|node| node.entries()).cloned();
        let (good, bad): (Vec<_>, Vec<_>) =
            entries.partition(|entry| read(vec![entry.clone()]).is_some());
        let mut allow = read(good).unwrap_or_default();
        // This one key grants less when it is there.
        if bad.iter().any(|entry| entry.key == "watch") {
            allow.watch = Some(Vec::new());
        }
        allow
    }

    fn anchor(&mut self, folder: &Path) {
        self.dir = self.dir.take().map(|dir| folder.join(dir));
        self.http
            .values_mut()
            .flat_map(HttpGrant::texts)
            .for_each(|text| drop(text.anchor(folder)));
    }
}

/// An absolute path, so that anchoring twice is harmless.
fn folder_of(file: &Path) -> PathBuf {
    std::path::absolute(file)
        .ok()
        .and_then(|file| file.parent().map(Path::to_owned))
        .unwrap_or_default()
}

impl Config {
    /// An error in one pipeline is in its entry; an error here is in the file as a whole.
    pub fn load(sources: &Sources) -> Result<Self, Diagnostics> {
        let mut config = Self::default();
        let root = sources
            .file
            .as_deref()
            .map(read_document)
            .transpose()?
            .unwrap_or_default();
        let folder = sources.file.as_deref().map(folder_of).unwrap_or_default();
        let file: ConfigFile<Value, Value> = typed(&root)?;
        // An editor that truncates before it writes must not take every grant away.
        if sources.file.is_some()
            && (root.node.is_none() || sources.plugin_dir.is_none() && file.pipelines.is_none())
        {
            return Err(root.error("the configuration has no `pipelines`").into());
        }
        if !(file.lease.namespace == "." || is_dns_name(&file.lease.namespace))
            || !is_dns_name(&file.lease.prefix)
        {
            return Err(root
                .get("lease")
                .error("`lease.namespace` and `lease.prefix` must be Kubernetes names")
                .into());
        }
        (config.xds, config.lease) = (file.xds, file.lease);

        for name in file.pipelines.iter().flat_map(BTreeMap::keys) {
            let origin = root.get("pipelines").get(name);
            let mut allow = Allow::salvage(&origin.get("allow"));
            allow.anchor(&folder);
            let spec = typed::<Pipeline>(&origin).and_then(|mut pipeline| {
                pipeline.allow.anchor(&folder);
                config.note_plugins(&pipeline, &folder);
                Spec::new(
                    name,
                    pipeline,
                    origin.clone(),
                    &origin,
                    &Setting {
                        folder: &folder,
                        grant_folder: &folder,
                        dropped: false,
                        sends_nothing: sources.sends_nothing,
                    },
                )
            });
            config.pipelines.insert(
                name.clone(),
                Entry {
                    spec,
                    allow,
                    dropped: false,
                },
            );
        }

        let mut errors = Diagnostics::default();
        for name in file.drop_ins.iter().flat_map(BTreeMap::keys) {
            errors.take(typed::<DropIn>(&root.get("dropIns").get(name)));
        }
        if let Some(dir) = &sources.plugin_dir {
            let dropped = drop_ins::DropIns {
                dir,
                grants: root.get("dropIns"),
                grant_folder: &folder,
                out: sources.out.as_deref(),
                sends_nothing: sources.sends_nothing,
            };
            dropped.add_to(&mut config)?;
        }
        if config.pipelines.values().all(|entry| entry.spec.is_ok()) {
            errors.or(config)
        } else {
            Ok(config)
        }
    }

    fn note_plugins(&mut self, pipeline: &Pipeline, folder: &Path) {
        let names = [&pipeline.plugin]
            .into_iter()
            .chain(pipeline.filters.iter().map(|filter| &filter.plugin));
        self.plugin_files.extend(
            names
                .filter(|name| crate::wasm::PluginSource::is_path(name))
                .map(|name| folder.join(name)),
        );
    }

    /// Those of all its pipelines.
    pub fn errors(&self) -> Diagnostics {
        Diagnostics(
            self.pipelines
                .values()
                .filter_map(|entry| entry.spec.as_ref().err())
                .flat_map(|errors| errors.0.clone())
                .collect(),
        )
    }

    pub fn of_one(spec: Spec) -> Self {
        let entry = Entry {
            allow: spec.config.allow.clone(),
            spec: Ok(spec.clone()),
            dropped: false,
        };
        let plugin_files = spec
            .handler
            .source
            .path()
            .map(Path::to_owned)
            .into_iter()
            .collect();
        Self {
            pipelines: [(spec.name, entry)].into(),
            plugin_files,
            ..Self::default()
        }
    }
}
