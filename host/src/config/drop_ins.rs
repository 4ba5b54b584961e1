//! `--plugin-dir`: pipelines from files that cannot grant themselves anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tracing::warn;

use super::conform::typed;
use super::place::{check_inside_plugin_folder, refuse_key};
use super::{
    DropIn, PipelineConfig, PipelineEntry, Place, Registries, drop_in_grants, read_document,
    readable_grants,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::yaml::{self, Content, Node};
use crate::base::{limits, text};
use crate::engine::RunMode;
use crate::grant::{Allow, DefinedIn};

/// The keys that only the `-c` file may give, under `dropIns`.
const OPERATOR_KEYS: [&str; 5] = ["allow", "check", "reload", "limits", "state"];

pub(super) struct DropIns<'a> {
    pub dir: &'a Path,
    /// The `dropIns` of the `-c` file.
    pub grants: Origin,
    pub grant_folder: &'a Path,
    pub registries: &'a Registries,
    /// A pipeline with no `allow.dir` is granted a folder of its name in this one.
    pub out: Option<&'a Path>,
    pub mode: RunMode,
}

/// Whether there is anything at `path`, be it only a broken symlink.
fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The real paths of all the files that `entries` use as filters.
fn filter_files<'a>(entries: impl Iterator<Item = &'a PipelineEntry>) -> BTreeSet<PathBuf> {
    entries
        .filter_map(|entry| entry.spec.as_ref().ok())
        .flat_map(|spec| &spec.filters)
        .filter_map(|filter| filter.file()?.canonicalize().ok())
        .collect()
}

/// Gives a mapping that has no `plugin` the key `plugin: FILE`.
fn default_plugin(origin: Origin, file: String) -> Origin {
    let (at, mut entries) = match origin.node.as_deref() {
        None => (yaml::Position::default(), Vec::new()),
        Some(Node {
            at,
            content: Content::Map(entries),
        }) => (*at, entries.clone()),
        // Reading it as a pipeline says what is wrong.
        Some(_) => return origin,
    };
    if entries.iter().any(|entry| entry.key == "plugin") {
        return origin;
    }
    let content = Content::Scalar {
        text: file,
        plain: false,
    };
    entries.push(yaml::Entry {
        key: "plugin".to_owned(),
        at,
        value: Node { at, content },
    });
    origin.with_node(Node {
        at,
        content: Content::Map(entries),
    })
}

impl DropIns<'_> {
    pub fn add_to(
        &self,
        pipelines: &mut BTreeMap<String, PipelineEntry>,
    ) -> Result<(), Diagnostic> {
        let names = self.names().map_err(|error| {
            let dir = self.dir.display();
            Diagnostic::new(format!("cannot read the plugin folder {dir}: {error}"))
        })?;
        let entries: Vec<_> = names.iter().map(|name| self.entry(name)).collect();

        // A file that is there to be another pipeline's filter is not a pipeline itself.
        let filters = filter_files(entries.iter().chain(pipelines.values()));
        for (name, entry) in names.into_iter().zip(entries) {
            let wasm = self.dir.join(format!("{name}.wasm")).canonicalize();
            if wasm.is_ok_and(|file| filters.contains(&file)) {
                continue;
            }
            if pipelines.contains_key(&name) {
                warn!(
                    pipeline = text::message(&name),
                    "a dropped file is ignored: the -c file has a pipeline of that name"
                );
                continue;
            }
            pipelines.insert(name, entry);
        }
        Ok(())
    }

    /// The NAME of each `NAME.wasm` and `NAME.yaml`.
    fn names(&self) -> std::io::Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for entry in std::fs::read_dir(self.dir)? {
            let file = entry?.file_name();
            // A ConfigMap's `..data` and an editor's or a copy's temporary files are hidden.
            if let Some((name, "wasm" | "yaml" | "yml")) = file.to_string_lossy().rsplit_once('.')
                && !name.starts_with('.')
            {
                names.insert(name.to_owned());
            }
        }
        Ok(names)
    }

    fn entry(&self, name: &str) -> PipelineEntry {
        let given = drop_in_grants::for_name(&self.grants, name);
        let mut allow = readable_grants(&given.get("allow"), self.grant_folder);
        if allow.dir.is_none()
            && let Some(out) = self.out
        {
            allow.dir = std::path::absolute(out.join(name)).ok();
        }
        match self.read_pipeline(name, &given, &allow) {
            Ok((pipeline, origin)) => {
                let place = Place {
                    defined_in: DefinedIn::DropIn,
                    origin,
                    folder: self.dir,
                    grant_origin: given,
                    grant_folder: self.grant_folder,
                    registries: self.registries,
                };
                PipelineEntry::new(name, pipeline, &place, self.mode)
            }
            Err(errors) => PipelineEntry::unreadable(errors, allow, DefinedIn::DropIn),
        }
    }

    /// Joins the dropped file's keys with what the operator gives it.
    fn read_pipeline(
        &self,
        name: &str,
        given: &Origin,
        allow: &Allow,
    ) -> Result<(PipelineConfig, Origin), Diagnostics> {
        let given = typed::<DropIn>(given)?;
        let origin = self.read_keys(name)?;

        let mut errors = Diagnostics::default();
        for entry in origin.node.iter().flat_map(|node| node.entries()) {
            if OPERATOR_KEYS.contains(&entry.key.as_str()) {
                let help = format!("put it in the -c file, under `dropIns: {{ {name}: … }}`");
                errors.push(refuse_key(&origin, entry).help(help));
            }
        }
        errors.into_result(())?;

        let mut pipeline = typed::<PipelineConfig>(&origin)?;
        if pipeline
            .backlog
            .is_some_and(|backlog| backlog > limits::DEFAULT_BACKLOG)
        {
            let message = format!(
                "a `backlog` over {} is refused in a dropped file, since it takes the host's memory",
                limits::DEFAULT_BACKLOG
            );
            return Err(origin.get("backlog").error(message).into());
        }
        let allowed = given.concurrency.unwrap_or(1);
        if let Some(wanted) = pipeline.concurrency.filter(|wanted| *wanted > allowed) {
            let message = format!(
                "a `concurrency` over {allowed} is refused in this dropped file, since each call takes the host's memory"
            );
            let help =
                format!("add `dropIns: {{ {name}: {{ concurrency: {wanted} }} }}` to the -c file");
            return Err(origin.get("concurrency").error(message).help(help).into());
        }
        pipeline.allowed_concurrency = Some(allowed);
        pipeline.allow = allow.clone();
        pipeline.check = given.check;
        pipeline.reload = given.reload;
        pipeline.limits = given.limits;
        pipeline.state = given.state;
        Ok((pipeline, origin))
    }

    /// The keys of `NAME.yaml`, if there is one. `plugin` is `NAME.wasm` by default.
    fn read_keys(&self, name: &str) -> Result<Origin, Diagnostic> {
        let wasm = format!("{name}.wasm");
        let wasm_path = self.dir.join(&wasm);
        let candidates =
            ["yaml", "yml"].map(|extension| self.dir.join(format!("{name}.{extension}")));
        let origin = match candidates.iter().find(|path| is_present(path)) {
            Some(path) => {
                check_inside_plugin_folder(path, self.dir).map_err(Diagnostic::new)?;
                read_document(path, "configuration")?
            }
            None => Origin::new(Some(&wasm_path.display().to_string()), None),
        };
        if is_present(&wasm_path) {
            Ok(default_plugin(origin, wasm))
        } else {
            Ok(origin)
        }
    }
}
