//! `registries`: how a registry is reached, and what may be taken from it.

mod keys;

use std::path::{Path, PathBuf};

pub use keys::Keys;

use super::Registry;
use super::reference::{OCI_SCHEME, Reference, check_repository, parse_host};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::engine::RunMode;
use crate::grant::DefinedIn;
use crate::grant::route::Tls;

/// A plugin in a registry, with what `registries` says of it.
#[derive(Clone, Debug, PartialEq)]
pub struct RegistryPlugin {
    pub reference: Reference,
    /// If there are any, it must be signed with one of them.
    pub keys: Option<Keys>,
    /// `None` leaves it to the address: only loopback is plain HTTP.
    pub plain_http: Option<bool>,
    pub tls: Tls,
    /// A Pipeline object names it, so no error may show the host's files, logins or proxy.
    pub is_for_tenant: bool,
}

/// The file that has the logins, whether or not it exists.
pub fn docker_config_file() -> Option<PathBuf> {
    let folder = match std::env::var_os("DOCKER_CONFIG") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => std::env::home_dir()?.join(".docker"),
    };
    Some(folder.join("config.json"))
}

#[derive(Clone)]
struct Entry {
    /// It ends with a slash, so that `acme` does not cover `acme-labs`.
    prefix: String,
    settings: Registry,
    /// What the file that `key` names held, if there is that setting.
    keys: Option<Result<Keys, Diagnostic>>,
    origin: Origin,
}

#[derive(Clone, Default)]
pub struct Registries {
    /// The longest prefix comes first.
    entries: Vec<Entry>,
}

fn parse_prefix(prefix: &str) -> Result<String, String> {
    let prefix = prefix.strip_prefix(OCI_SCHEME).unwrap_or(prefix);
    let prefix = prefix.trim_end_matches('/');
    let Some((host, repository)) = prefix.split_once('/') else {
        return Ok(format!("{}/", parse_host(prefix)?));
    };
    let host = parse_host(host)?;
    check_repository(repository)?;
    Ok(format!("{host}/{repository}/"))
}

impl Entry {
    /// Its key file, if that is missing and the run passes over what is.
    fn key_to_skip(&self, mode: RunMode) -> Option<&PathBuf> {
        let file = self.settings.key.as_ref();
        file.filter(|file| mode.skips_missing_values() && !file.exists())
    }
}

/// The line to add to `registries` so that `setting` holds for the repository of `reference`.
fn help_to_set(setting: &str, reference: &Reference) -> String {
    let Reference {
        host, repository, ..
    } = reference;
    format!("add `registries: [{{ prefix: {host}/{repository}, {setting}: true }}]` to the -c file")
}

/// It does not say why, since that would name the host's files.
fn no_key_for_tenant(reference: &Reference, origin: &Origin) -> Diagnostic {
    let message = format!("the host has no key to verify {reference} with");
    let help = "ask the host's administrator to check the `key` in `registries`";
    origin.error(message).help(help.to_owned())
}

impl Registries {
    /// `origin` is the list, and paths in it are relative to `folder`.
    pub(super) fn new(
        list: Vec<Registry>,
        origin: &Origin,
        folder: &Path,
    ) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let mut entries: Vec<Entry> = Vec::new();
        for (index, mut settings) in list.into_iter().enumerate() {
            let origin = origin.get(index);
            let prefix = parse_prefix(&settings.prefix)
                .map_err(|why| origin.get("prefix").error(format!("`prefix`: {why}")));
            let Some(prefix) = errors.collect(prefix) else {
                continue;
            };
            if entries.iter().any(|other| other.prefix == prefix) {
                errors.push(origin.error(format!("another entry has the prefix {prefix}")));
            }
            if settings.plain_http == Some(true) && settings.tls.is_some() {
                errors.push(origin.error("an entry has `plainHttp` or `tls`, and not both"));
            }
            if settings.unsigned == Some(true) && settings.key.is_some() {
                errors.push(origin.error("an entry has `key` or `unsigned`, and not both"));
            }
            let key = settings.key.as_deref().unwrap_or(Path::new(""));
            // An empty `key:` would otherwise turn the check off.
            let is_given = origin.node.iter().any(|node| node.entry("key").is_some());
            if is_given && key.as_os_str().is_empty() {
                errors.push(origin.error("`key` is empty; name a file, or leave it out"));
            }
            if key.to_string_lossy().contains("-----BEGIN") {
                errors.push(origin.error("`key` takes the name of a file, and not the key itself"));
            }
            // Collecting the components drops each `./` in the middle.
            settings.key = settings
                .key
                .map(|key| folder.join(key).components().collect());
            if let Some(tls) = &mut settings.tls {
                tls.anchor(folder);
            }
            entries.push(Entry {
                prefix,
                settings,
                keys: None,
                origin,
            });
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.prefix.len()));
        let mut registries = errors.into_result(Self { entries })?;
        registries.read_keys();
        Ok(registries)
    }

    /// Reads each key file as it is now.
    pub fn read_keys(&mut self) {
        for entry in &mut self.entries {
            let read = |file| Keys::read(file).map_err(|why| entry.origin.get("key").error(why));
            entry.keys = entry.settings.key.as_deref().map(read);
        }
    }

    /// The key files that cannot be used, whether or not a plugin needs them.
    pub(super) fn key_errors(&self, mode: RunMode) -> Diagnostics {
        let mut errors = Diagnostics::default();
        for entry in &self.entries {
            if let (Some(Err(error)), None) = (&entry.keys, entry.key_to_skip(mode)) {
                errors.push(error.clone());
            }
        }
        errors
    }

    /// The files that pulling reads, and that no plugin may therefore write.
    pub(super) fn files(&self, has_plugin_to_pull: bool) -> Vec<PathBuf> {
        let may_pull = has_plugin_to_pull || !self.entries.is_empty();
        let mut files = Vec::from_iter(docker_config_file().filter(|_| may_pull));
        for Entry { settings, .. } in &self.entries {
            files.extend(settings.key.clone());
            files.extend(settings.tls.iter().flat_map(Tls::files).cloned());
        }
        files
    }

    fn covering(&self, reference: &Reference) -> Vec<&Entry> {
        let path = reference.as_prefix();
        let entries = self.entries.iter();
        entries.filter(|it| path.starts_with(&it.prefix)).collect()
    }

    /// The entry whose key must have signed the plugin, or `None` if it may be unsigned. Fails if
    /// the plugin may not run at all. `origin` is where it is named.
    fn guard(
        &self,
        reference: &Reference,
        origin: &Origin,
        defined_in: DefinedIn,
    ) -> Result<Option<&Entry>, Diagnostic> {
        let covering = self.covering(reference);
        let drop_ins = covering.iter().find_map(|it| it.settings.drop_ins);
        if defined_in == DefinedIn::DropIn && drop_ins != Some(true) {
            let message = format!("a dropped file may not name {reference}");
            return Err(origin
                .error(message)
                .help(help_to_set("dropIns", reference)));
        }
        let tenants = covering.iter().find_map(|it| it.settings.tenants);
        if defined_in == DefinedIn::Object && tenants != Some(true) {
            let message = format!("{reference} is not in a registry that is open to tenants");
            let help =
                "ask the host's administrator for an entry in `registries` with `tenants: true`";
            return Err(origin.error(message).help(help.to_owned()));
        }
        // A key says as much as `unsigned: false`.
        let unsigned = covering.iter().find_map(|it| match it.keys {
            Some(_) => Some(false),
            None => it.settings.unsigned,
        });
        if unsigned.unwrap_or(self.entries.iter().all(|it| it.keys.is_none())) {
            return Ok(None);
        }
        match covering.into_iter().find(|it| it.keys.is_some()) {
            Some(entry) => Ok(Some(entry)),
            None if defined_in == DefinedIn::Object => Err(no_key_for_tenant(reference, origin)),
            None => {
                let message = format!("no `key` in `registries` covers {reference}");
                let help = format!(
                    "give it a `key` or mend that `prefix`; or, to run it with no signature, {}",
                    help_to_set("unsigned", reference)
                );
                Err(origin.error(message).help(help))
            }
        }
    }

    /// The keys that must have signed the plugin, if any must. Fails if it may not run at all.
    pub fn keys_for(
        &self,
        reference: &Reference,
        origin: &Origin,
        defined_in: DefinedIn,
    ) -> Result<Option<Keys>, Diagnostic> {
        let guard = self.guard(reference, origin, defined_in)?;
        match guard.and_then(|entry| entry.keys.clone()).transpose() {
            Err(_) if defined_in == DefinedIn::Object => Err(no_key_for_tenant(reference, origin)),
            keys => keys,
        }
    }

    /// Each setting comes from the longest prefix that has it. So an entry for a part of a registry
    /// does not drop the key of the whole. The name of a key that is passed over is added to `missing`.
    pub(super) fn resolve(
        &self,
        name: &str,
        origin: &Origin,
        defined_in: DefinedIn,
        mode: RunMode,
        missing: &mut Vec<String>,
    ) -> Result<RegistryPlugin, Diagnostic> {
        let reference = Reference::parse(name).map_err(|why| origin.error(why))?;
        let guard = self.guard(&reference, origin, defined_in)?;
        let keys = match guard.and_then(|entry| entry.key_to_skip(mode)) {
            Some(file) => {
                missing.push(file.display().to_string());
                None
            }
            None => self.keys_for(&reference, origin, defined_in)?,
        };
        let covering = self.covering(&reference);
        let mut settings = covering.iter().map(|entry| &entry.settings);
        let route = settings.find(|it| it.plain_http.is_some() || it.tls.is_some());
        Ok(RegistryPlugin {
            reference,
            keys,
            // An entry with `tls` means HTTPS, on loopback too.
            plain_http: route.map(|it| it.plain_http == Some(true)),
            tls: route.and_then(|it| it.tls.clone()).unwrap_or_default(),
            is_for_tenant: defined_in == DefinedIn::Object,
        })
    }
}
