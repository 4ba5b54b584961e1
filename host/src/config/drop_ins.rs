//! `--plugin-dir`: pipelines from files that cannot grant themselves anything.

use std::collections::BTreeSet;
use std::path::Path;

use tracing::warn;

use super::conform::typed;
use super::{
    Allow, Config, Diagnostic, Diagnostics, DropIn, Entry, Origin, Pipeline, Setting, Spec,
    read_document,
};
use crate::yaml::{self, Content, Node};
use crate::{limits, text};

pub struct DropIns<'a> {
    pub dir: &'a Path,
    /// The `dropIns` of the `-c` file.
    pub grants: Origin,
    pub grant_folder: &'a Path,
    pub out: Option<&'a Path>,
    pub sends_nothing: bool,
}

impl DropIns<'_> {
    pub fn add_to(&self, config: &mut Config) -> Result<(), Diagnostic> {
        let unreadable = |error| {
            Diagnostic::new(format!(
                "cannot read the plugin folder {}: {error}",
                self.dir.display()
            ))
        };
        let mut names = BTreeSet::new();
        for entry in std::fs::read_dir(self.dir).map_err(unreadable)? {
            let file = entry.map_err(unreadable)?.file_name();
            // A ConfigMap's `..data` and an editor's or a copy's temporary files are hidden.
            if let Some((name, "wasm" | "yaml" | "yml")) = file
                .to_string_lossy()
                .rsplit_once('.')
                .filter(|(name, _)| !name.starts_with('.'))
            {
                names.insert(name.to_owned());
            }
        }
        let mut entries = Vec::new();
        for name in &names {
            let mut allow = Allow::salvage(&self.grants.get(name).get("allow"));
            allow.anchor(self.grant_folder);
            allow.dir = (allow.dir).or_else(|| std::path::absolute(self.out?.join(name)).ok());
            let grants = typed::<DropIn>(&self.grants.get(name)).map(|grants| DropIn {
                allow: allow.clone(),
                ..grants
            });
            entries.push((
                name,
                Entry {
                    spec: grants.and_then(|grants| self.spec(name, grants)),
                    allow,
                    dropped: true,
                },
            ));
        }

        // A file that is there to be another pipeline's filter is not a pipeline itself.
        let identity = |path: &Path| path.canonicalize().ok();
        let specs = entries
            .iter()
            .map(|(_, entry)| entry)
            .chain(config.pipelines.values())
            .filter_map(|entry| entry.spec.as_ref().ok());
        let filters: BTreeSet<_> = specs
            .flat_map(|spec| &spec.filters)
            .filter_map(|filter| identity(filter.source.path()?))
            .collect();
        for (name, entry) in entries {
            if identity(&self.dir.join(format!("{name}.wasm")))
                .is_some_and(|file| filters.contains(&file))
            {
                continue;
            }
            if config.pipelines.contains_key(name) {
                warn!(
                    pipeline = text::message(name),
                    "a dropped file is ignored: the -c file has a pipeline of that name"
                );
                continue;
            }
            config.pipelines.insert(name.clone(), entry);
        }
        Ok(())
    }

    fn spec(&self, name: &str, grants: DropIn) -> Result<Spec, Diagnostics> {
        let wasm = format!("{name}.wasm");
        let has_wasm = self.dir.join(&wasm).symlink_metadata().is_ok();
        let settings = ["yaml", "yml"]
            .iter()
            .map(|extension| self.dir.join(format!("{name}.{extension}")))
            .find(|path| path.symlink_metadata().is_ok());
        let mut origin = match settings {
            Some(path) => read_document(
                &crate::wasm::confined(&path, self.dir)
                    .map(|()| path)
                    .map_err(Diagnostic::new)?,
            )?,
            None => Origin::new(Some(&self.dir.join(&wasm).display().to_string()), None),
        };

        let mut errors = Diagnostics::default();
        let mut entries = origin
            .node
            .as_deref()
            .map(Node::entries)
            .unwrap_or_default()
            .to_vec();
        for entry in entries
            .iter()
            .filter(|entry| ["allow", "reload", "limits"].contains(&entry.key.as_str()))
        {
            let message = format!(
                "`{}` is refused in a dropped file, which cannot grant itself anything",
                entry.key
            );
            errors.push(origin.error_at(entry.at, message).help(format!(
                "put it in the -c file, under `dropIns: {{ {name}: … }}`"
            )));
        }
        let is_mapping = origin
            .node
            .as_deref()
            .is_none_or(|node| matches!(node.content, Content::Map(_)));
        if has_wasm && is_mapping && origin.get("plugin").node.is_none() {
            let at = origin.node.as_ref().map(|node| node.at).unwrap_or_default();
            entries.push(yaml::Entry {
                key: "plugin".to_owned(),
                at,
                value: Node {
                    at,
                    content: Content::Scalar {
                        text: wasm,
                        plain: false,
                    },
                },
            });
            origin = origin.with_node(Node {
                at,
                content: Content::Map(entries),
            });
        }
        let pipeline = errors.or(()).and_then(|()| typed::<Pipeline>(&origin))?;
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
        let pipeline = Pipeline {
            allow: grants.allow,
            reload: grants.reload,
            limits: grants.limits,
            ..pipeline
        };
        Spec::new(
            name,
            pipeline,
            origin,
            &self.grants.get(name),
            &Setting {
                folder: self.dir,
                grant_folder: self.grant_folder,
                dropped: true,
                sends_nothing: self.sends_nothing,
            },
        )
    }
}
