//! One pipeline's configuration, checked as far as that can be done without its plugins.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::conform::typed;
use super::{Diagnostics, HttpGrant, Origin, Pipeline, Text};
use crate::effect::{ReloadTarget, check_http_grant};
use crate::wasm::PluginSource;
use crate::yaml::{Content, Node};

/// A plugin, and the settings that it is given.
#[derive(Clone, Debug)]
pub struct PluginUse {
    pub source: PluginSource,
    /// Where the plugin is named.
    pub origin: Origin,
    /// With `fromEnv` and `fromFile` filled in.
    pub settings: Origin,
}

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    pub config: Pipeline,
    pub origin: Origin,
    pub handler: PluginUse,
    pub filters: Vec<PluginUse>,
    pub reload: Option<ReloadTarget>,
    /// It came from `--plugin-dir`.
    pub dropped: bool,
    /// The one-pipeline form with no `--dir`.
    pub prints_files: bool,
    /// `-n` and `-l` with no `--kind`: they narrow every watch that the plugin asks for.
    pub narrowing: (Option<String>, Option<String>),
    /// `-A`.
    pub all_namespaces: bool,
    /// Files that the host reads for it, and that no plugin may therefore write.
    pub inputs: Vec<PathBuf>,
    /// What `fromEnv` and `fromFile` gave: kept out of errors.
    pub secrets: Vec<String>,
}

/// Equal if a running pipeline need not be replaced. Moving it within its file is no change.
impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        fn plugins(spec: &Spec) -> Vec<(&PluginSource, Option<Value>)> {
            let all = [&spec.handler].into_iter().chain(&spec.filters);
            all.map(|plugin| {
                (
                    &plugin.source,
                    plugin.settings.node.as_deref().map(Node::to_value),
                )
            })
            .collect()
        }
        self.config == other.config
            && self.reload == other.reload
            && plugins(self) == plugins(other)
    }
}

/// Where a pipeline's keys were read, and what they may refer to.
pub struct Setting<'a> {
    /// Paths in its own keys are relative to this.
    pub folder: &'a Path,
    /// Paths in `allow` and `reload` are relative to this.
    pub grant_folder: &'a Path,
    pub dropped: bool,
    pub sends_nothing: bool,
}

/// A pipeline's name is part of file names, a label and a Lease.
fn is_valid_name(name: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(edge)
        && name.ends_with(edge)
        && name.chars().all(|c| edge(c) || "-_.".contains(c))
}

struct Builder<'a> {
    setting: &'a Setting<'a>,
    errors: Diagnostics,
    inputs: Vec<PathBuf>,
    secrets: Vec<String>,
}

impl Builder<'_> {
    fn fill_in(&mut self, origin: &Origin, node: &mut Node) {
        let reference = node
            .entries()
            .iter()
            .find(|entry| ["fromEnv", "fromFile"].contains(&entry.key.as_str()));
        if let Some(entry) = reference.filter(|_| node.entries().len() == 1) {
            if self.setting.dropped {
                let message = format!(
                    "`{}` is refused in a dropped file, which cannot grant itself anything",
                    entry.key
                );
                return self.errors.push(origin.error_at(entry.at, message));
            }
            let Some(mut text) = self
                .errors
                .take(typed::<Text>(&origin.with_node(node.clone())))
            else {
                return;
            };
            self.inputs.extend(text.anchor(self.setting.folder));
            if let Some(text) = self
                .errors
                .take(text.read().map_err(|why| origin.error_at(entry.at, why)))
            {
                self.secrets.push(text.clone());
                node.content = Content::Scalar { text, plain: false };
            }
            return;
        }
        match &mut node.content {
            Content::Map(entries) => entries
                .iter_mut()
                .for_each(|entry| self.fill_in(origin, &mut entry.value)),
            Content::List(items) => items.iter_mut().for_each(|item| self.fill_in(origin, item)),
            Content::Scalar { .. } => {}
        }
    }

    fn plugin(&mut self, name: &str, parent: &Origin) -> Option<PluginUse> {
        let (origin, mut settings) = (parent.get("plugin"), parent.get("config"));
        if let Some(mut node) = settings.node.as_deref().cloned() {
            self.fill_in(&settings, &mut node);
            settings = settings.with_node(node);
        }
        let found = PluginSource::find(name, self.setting.folder, self.setting.dropped);
        let source = self
            .errors
            .take(found.map_err(|(message, help)| origin.error(message).help(help)))?;
        Some(PluginUse {
            source,
            origin,
            settings,
        })
    }

    fn grant(&mut self, grant: &mut HttpGrant) -> Result<(), String> {
        self.inputs.extend(
            grant
                .texts()
                .filter_map(|text| text.anchor(self.setting.grant_folder)),
        );
        let is_plain = grant.texts().all(|text| matches!(text, Text::Plain(_)));
        if self.setting.sends_nothing && !is_plain {
            return Ok(());
        }
        check_http_grant(grant)
    }
}

impl Spec {
    /// `grants` is where `allow`, `reload` and `limits` were written.
    pub fn new(
        name: &str,
        mut config: Pipeline,
        origin: Origin,
        grants: &Origin,
        setting: &Setting<'_>,
    ) -> Result<Self, Diagnostics> {
        let mut builder = Builder {
            setting,
            errors: Diagnostics::default(),
            inputs: Vec::new(),
            secrets: Vec::new(),
        };
        if !is_valid_name(name) {
            let help = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end".to_owned();
            builder.errors.push(
                origin
                    .error(format!("{name:?} cannot be the name of a pipeline"))
                    .help(help),
            );
        }
        let dir = grants.get("allow").get("dir");
        if (dir.node.as_deref().and_then(Node::text)).is_some_and(|text| text.starts_with("~/")) {
            builder
                .errors
                .push(dir.error("`~` is not expanded here; write the whole path"));
        }
        let handler = builder.plugin(&config.plugin, &origin);
        let filters = config
            .filters
            .iter()
            .enumerate()
            .filter_map(|(index, filter)| {
                builder.plugin(&filter.plugin, &origin.get("filters").get(index))
            });
        let filters = filters.collect();

        for (name, grant) in &mut config.allow.http {
            let checked = builder.grant(grant);
            builder.errors.take(checked.map_err(|why| {
                grants
                    .get("allow")
                    .get("http")
                    .get(name)
                    .error(format!("the http grant {name:?}: {why}"))
            }));
        }
        let reload = config.reload.as_ref().and_then(|reload| {
            let target = ReloadTarget::new(reload, setting.grant_folder).and_then(|mut target| {
                match &mut target {
                    ReloadTarget::Request { grant, .. } => builder.grant(grant)?,
                    ReloadTarget::Signal { pid_file, .. } => builder.inputs.push(pid_file.clone()),
                }
                config.allow.dir.as_ref().map(|_| target).ok_or_else(|| {
                    "it follows changes to files, so it needs `allow.dir`".to_owned()
                })
            });
            builder
                .errors
                .take(target.map_err(|why| grants.get("reload").error(format!("`reload`: {why}"))))
        });
        if config
            .limits
            .timeout
            .is_some_and(|timeout| timeout.0.is_zero())
        {
            builder.errors.push(
                grants
                    .get("limits")
                    .get("timeout")
                    .error("`limits.timeout` must be more than zero"),
            );
        }

        let Builder {
            errors,
            inputs,
            secrets,
            ..
        } = builder;
        let Some(handler) = handler else {
            return Err(errors);
        };
        let (name, dropped) = (name.to_owned(), setting.dropped);
        errors.or(Self {
            name,
            config,
            origin,
            handler,
            filters,
            reload,
            dropped,
            prints_files: false,
            narrowing: (None, None),
            all_namespaces: false,
            inputs,
            secrets,
        })
    }

    /// The text that grants `allow`, for a denial to print.
    pub fn grant_line(&self, allow: &str) -> String {
        if self.dropped {
            let flag = if allow.starts_with("dir:") {
                ", or give `--dir OUT`"
            } else {
                ""
            };
            format!(
                "add `dropIns: {{ {}: {{ allow: {{ {allow} }} }} }}` to the -c file{flag}",
                self.name
            )
        } else if self.origin.is_in_a_file() {
            format!("add `allow: {{ {allow} }}`")
        } else {
            format!("put the pipeline in a -c file, and add `allow: {{ {allow} }}`")
        }
    }
}
