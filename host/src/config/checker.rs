//! The checks on each key of one pipeline's configuration.

use std::path::PathBuf;

use super::conform::typed;
use super::place::{check_inside_plugin_folder, refuse_key};
use super::program::FILE_PLACEHOLDER;
use super::{
    Check, OCI_SCHEME, PipelineConfig, Place, PluginRef, PluginUse, Program, Reload, ReloadTarget,
    RunOn, State,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::limits;
use crate::base::yaml::{self, Content, Node};
use crate::engine::RunMode;
use crate::grant::http::HttpGrant;
use crate::grant::nats::NatsGrant;
use crate::grant::{Allow, DefinedIn, STAND_IN, Text};
use crate::model::{Tenant, is_label_word};

const NEEDS_FILES: &str = "it follows changes to files, so it needs `allow.dir`";

/// Collects the errors of one pipeline, and the files and values that it refers to.
pub(super) struct Checker<'a> {
    place: &'a Place<'a>,
    mode: RunMode,
    pub errors: Diagnostics,
    pub inputs: Vec<PathBuf>,
    pub secrets: Vec<String>,
    pub missing: Vec<String>,
}

impl<'a> Checker<'a> {
    pub fn new(place: &'a Place<'a>, mode: RunMode) -> Self {
        Self {
            place,
            mode,
            errors: Diagnostics::default(),
            inputs: Vec::new(),
            secrets: Vec::new(),
            missing: Vec::new(),
        }
    }

    /// A pipeline's name is part of file names, a label and a Lease. That of an object is in none of them.
    pub fn check_name(&mut self, name: &str) {
        if self.place.defined_in != DefinedIn::Object && !is_label_word(name) {
            let error = self
                .place
                .origin
                .error(format!("{name:?} cannot be the name of a pipeline"));
            let help = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
            self.errors.push(error.help(help.to_owned()));
        } else if Tenant::could_have_label(name) {
            let message =
                format!("{name:?} has the form that is kept for the labels of Pipeline objects");
            let help = "choose a name that does not end in `__` and 32 hex digits";
            let error = self.place.origin.error(message);
            self.errors.push(error.help(help.to_owned()));
        }
    }

    /// Also anchors its folder.
    pub fn check_state(&mut self, config: &mut PipelineConfig) {
        let origin = self.place.grant_origin.get("state");
        match &mut config.state {
            Some(State::Folder { dir }) if dir.as_os_str().is_empty() => {
                self.errors
                    .push(origin.get("dir").error("`state.dir` is empty"));
            }
            Some(State::Folder { dir }) => {
                self.check_dir("state");
                // Collecting the components drops each `./` in the middle.
                *dir = self.place.grant_folder.join(&dir).components().collect();
            }
            Some(State::Cluster(_)) if config.run_on == Some(RunOn::All) => {
                let error = origin
                    .error("`state: cluster` has one writer, so it cannot go with `runOn: all`");
                let help = "leave out `runOn`; or, for every replica to run it, leave out `state`";
                self.errors.push(error.help(help.to_owned()));
            }
            Some(State::Cluster(_) | State::Off(_)) | None => {}
        }
    }

    /// `parent` is the key that has a `dir`.
    pub fn check_dir(&mut self, parent: &str) {
        let dir = self.place.grant_origin.get(parent).get("dir");
        let written = dir.node.as_deref().and_then(Node::text);
        if written.is_some_and(|path| path.starts_with("~/")) {
            self.errors
                .push(dir.error("`~` is not expanded here; write the whole path"));
        }
    }

    pub fn check_limits(&mut self, config: &PipelineConfig) {
        for (count, origin) in [
            (config.concurrency, &self.place.origin),
            (config.allowed_concurrency, &self.place.grant_origin),
        ] {
            if count.is_some_and(|count| !(1..=limits::CONCURRENCY).contains(&count)) {
                let message = format!("`concurrency` must be from 1 to {}", limits::CONCURRENCY);
                self.errors.push(origin.get("concurrency").error(message));
            }
        }
        if config
            .limits
            .timeout
            .is_some_and(|timeout| timeout.0.is_zero())
        {
            let origin = self.place.grant_origin.get("limits").get("timeout");
            self.errors
                .push(origin.error("`limits.timeout` must be more than zero"));
        }
    }

    /// `parent` is the mapping with the keys `plugin` and `config`.
    pub fn plugin(&mut self, name: &str, parent: &Origin) -> Option<PluginUse> {
        let origin = parent.get("plugin");
        let mut settings = parent.get("config");
        if let Some(mut node) = settings.node.as_deref().cloned() {
            self.fill_in(&settings, &mut node);
            settings = settings.with_node(node);
        }
        let plugin = self.plugin_ref(name, &origin);
        Some(PluginUse {
            plugin: self.errors.collect(plugin)?,
            origin,
            settings,
        })
    }

    fn plugin_ref(&mut self, name: &str, origin: &Origin) -> Result<PluginRef, Diagnostic> {
        if name.starts_with(OCI_SCHEME) {
            let (registries, defined_in) = (self.place.registries, self.place.defined_in);
            let plugin = registries.resolve(name, origin, defined_in, self.mode, &mut self.missing);
            return Ok(PluginRef::Registry(plugin?.into()));
        }
        if !name.contains(['/', '.']) {
            return Ok(PluginRef::Bundled(name.to_owned()));
        }
        if self.place.defined_in == DefinedIn::Object {
            let error = origin.error("a Pipeline cannot run a file of the host");
            let help = "name a bundled plugin, or one in a registry as oci://HOST/REPOSITORY:TAG";
            return Err(error.help(help.to_owned()));
        }
        // Collecting the components drops each `./` in the middle.
        let path: PathBuf = self.place.folder.join(name).components().collect();
        if self.place.defined_in == DefinedIn::DropIn {
            check_inside_plugin_folder(&path, self.place.folder)
                .map_err(|why| origin.error(why))?;
        }
        Ok(PluginRef::File(path))
    }

    /// Replaces each `{fromEnv: …}` and `{fromFile: …}` in a plugin's settings by its value.
    fn fill_in(&mut self, origin: &Origin, node: &mut Node) {
        if let [entry] = node.entries()
            && ["fromEnv", "fromFile"].contains(&entry.key.as_str())
        {
            let value = self.read_reference(origin, node, entry);
            if let Some(text) = self.errors.collect(value) {
                if text != STAND_IN {
                    self.secrets.push(text.clone());
                }
                node.content = Content::Scalar { text, plain: false };
            }
            return;
        }
        match &mut node.content {
            Content::Map(entries) => {
                for entry in entries {
                    self.fill_in(origin, &mut entry.value);
                }
            }
            Content::List(items) => {
                for item in items {
                    self.fill_in(origin, item);
                }
            }
            Content::Scalar { .. } => {}
        }
    }

    /// `entry` is the one entry of the mapping `node`.
    fn read_reference(
        &mut self,
        origin: &Origin,
        node: &Node,
        entry: &yaml::Entry,
    ) -> Result<String, Diagnostics> {
        if self.place.defined_in == DefinedIn::DropIn {
            return Err(refuse_key(origin, entry).into());
        }
        if self.place.defined_in == DefinedIn::Object {
            let message = format!("`{}` is only for the host's own pipelines", entry.key);
            let help = "put the value in a Secret, and write {fromSecret: {name: NAME, key: KEY}}";
            let error = origin.error_at(entry.at, message);
            return Err(error.help(help.to_owned()).into());
        }
        let mut text = typed::<Text>(&origin.with_node(node.clone()))?;
        text.anchor(self.place.folder);
        self.inputs.extend(text.file());
        if self.mode.skips_missing_values() {
            self.missing.extend(text.pass_over(STAND_IN));
        }
        Ok(text.read().map_err(|why| origin.error_at(entry.at, why))?)
    }

    /// Checks the grants that name a server.
    pub fn check_servers(&mut self, allow: &Allow) {
        for (name, grant) in &allow.http {
            let checked = self.check_http_grant(grant);
            self.note_grant("http", name, checked);
        }
        for (name, grant) in &allow.nats {
            let checked = self.check_nats_grant(grant);
            self.note_grant("nats", name, checked);
        }
    }

    fn note_grant(&mut self, key: &str, name: &str, checked: Result<(), String>) {
        if let Err(why) = checked {
            let origin = self.place.grant_origin.get("allow").get(key).get(name);
            self.errors
                .push(origin.error(format!("the {key} grant {name:?}: {why}")));
        }
    }

    fn check_nats_grant(&mut self, grant: &NatsGrant) -> Result<(), String> {
        self.inputs.extend(grant.files());
        grant.check_keys()?;
        let mut grant = grant.clone();
        if self.mode.skips_missing_values() {
            self.missing.extend(grant.pass_over_missing());
        }
        if grant.is_written_out() || self.mode.sends_requests() || self.mode.validates() {
            grant.settings()?.options()?;
        }
        Ok(())
    }

    fn check_http_grant(&mut self, grant: &HttpGrant) -> Result<(), String> {
        self.inputs.extend(grant.files());
        let mut grant = grant.clone();
        if self.mode.skips_missing_values() {
            self.missing.extend(grant.pass_over_missing());
        }
        if grant.is_written_out() || self.mode.sends_requests() || self.mode.validates() {
            grant.check().map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    pub fn check_program(&mut self, check: &Check, allow: &Allow) -> Option<Program> {
        let origin = self.place.grant_origin.get("check");
        let program = match Program::new(&check.command, check.timeout, self.place.grant_folder) {
            Ok(program) if !program.takes_a_file() => Err(format!(
                "no argument has \"{FILE_PLACEHOLDER}\", so it would check only the old files"
            )),
            Ok(_) if allow.dir.is_none() => Err(NEEDS_FILES.to_owned()),
            other => other,
        };
        let program = program.map_err(|why| origin.error(format!("`check`: {why}")));
        let program = self.errors.collect(program)?;
        self.inputs.extend(program.file());
        Some(program)
    }

    pub fn reload(&mut self, reload: &Reload, allow: &Allow) -> Option<ReloadTarget> {
        let origin = self.place.grant_origin.get("reload");
        let target = self.reload_target(reload, allow);
        self.errors
            .collect(target.map_err(|why| origin.error(format!("`reload`: {why}"))))
    }

    fn reload_target(&mut self, reload: &Reload, allow: &Allow) -> Result<ReloadTarget, String> {
        let mut reload = reload.clone();
        if self.mode.skips_missing_values() {
            for (text, stand_in) in [
                (&mut reload.method, "POST"),
                (&mut reload.pid_file, STAND_IN),
                (&mut reload.signal, "HUP"),
            ] {
                if let Some(text) = text {
                    text.anchor(self.place.grant_folder);
                    self.missing.extend(text.pass_over(stand_in));
                }
            }
        }
        let target = ReloadTarget::new(&reload, self.place.grant_folder)?;
        match &target {
            ReloadTarget::Request { grant, .. } => self.check_http_grant(grant)?,
            ReloadTarget::Signal { pid_file, .. } => self.inputs.push(pid_file.clone()),
            ReloadTarget::Command(program) => self.inputs.extend(program.file()),
        }
        if allow.dir.is_none() {
            return Err(NEEDS_FILES.to_owned());
        }
        Ok(target)
    }
}
