//! `registries`: how a registry is reached, and what may be taken from it.

use std::path::{Path, PathBuf};

use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;

use super::reference::{OCI_SCHEME, Reference, check_repository, parse_host};
use super::{PipelineEntry, PluginRef, Registry};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::paths;
use crate::engine::RunMode;
use crate::grant::DefinedIn;
use crate::grant::route::Tls;

/// The DER that comes before the point in every ECDSA P-256 public key.
const P256_HEADER: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// A plugin in a registry, with what `registries` says of it.
#[derive(Clone, Debug, PartialEq)]
pub struct RegistryPlugin {
    pub reference: Reference,
    /// If there are any, it must be signed with one of them.
    pub keys: Option<Keys>,
    /// `None` leaves it to the address: only loopback is plain HTTP.
    pub plain_http: Option<bool>,
    pub tls: Tls,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Keys {
    pub file: PathBuf,
    /// Uncompressed points on P-256.
    pub points: Vec<Vec<u8>>,
}

impl Keys {
    fn read(file: &Path) -> Result<Self, String> {
        let text = paths::read_text(file)?;
        let point = |key: Result<SubjectPublicKeyInfoDer<'_>, _>| {
            Some(key.ok()?.strip_prefix(P256_HEADER)?.to_vec())
        };
        let points: Option<Vec<_>> = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes())
            .map(point)
            .collect();
        match points {
            Some(points) if !points.is_empty() => Ok(Self {
                file: file.to_owned(),
                points,
            }),
            _ => Err(format!(
                "{} is not an ECDSA P-256 public key in PEM, as cosign.pub is",
                file.display()
            )),
        }
    }
}

/// The file that has the logins, whether or not it exists.
pub fn docker_config_file() -> Option<PathBuf> {
    let folder = match std::env::var_os("DOCKER_CONFIG") {
        Some(folder) if !folder.is_empty() => PathBuf::from(folder),
        _ => std::env::home_dir()?.join(".docker"),
    };
    Some(folder.join("config.json"))
}

struct Entry {
    /// It ends with a slash, so that `acme` does not cover `acme-labs`.
    prefix: String,
    settings: Registry,
    origin: Origin,
}

#[derive(Default)]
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
    /// `None` if it has no key, or if the run passes over one that is missing.
    fn keys(&self, mode: RunMode) -> Option<Result<Keys, Diagnostic>> {
        let file = self.settings.key.as_ref()?;
        if mode.skips_missing_values() && !file.exists() {
            return None;
        }
        Some(Keys::read(file).map_err(|why| self.origin.get("key").error(why)))
    }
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
                origin,
            });
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.prefix.len()));
        errors.into_result(Self { entries })
    }

    /// The files that pulling reads, and that no plugin may therefore write.
    pub(super) fn files<'a>(
        &self,
        pipelines: impl Iterator<Item = &'a PipelineEntry>,
    ) -> Vec<PathBuf> {
        let mut usages = pipelines.flat_map(|entry| &entry.plugins);
        let may_pull = !self.entries.is_empty()
            || usages.any(|it| matches!(it.plugin, PluginRef::Registry(_)));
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

    pub fn allows_drop_ins(&self, reference: &Reference) -> bool {
        let mut covering = self.covering(reference).into_iter();
        covering.find_map(|entry| entry.settings.drop_ins) == Some(true)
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
        if defined_in == DefinedIn::DropIn && !self.allows_drop_ins(&reference) {
            let message = format!("a dropped file may not name {reference}");
            let Reference {
                host, repository, ..
            } = &reference;
            let help = format!(
                "add `registries: [{{ prefix: {host}/{repository}, dropIns: true }}]` to the -c file"
            );
            return Err(origin.error(message).help(help));
        }
        let covering = self.covering(&reference);
        let mut keys = None;
        if let Some(entry) = covering.iter().find(|it| it.settings.key.is_some()) {
            keys = entry.keys(mode).transpose()?;
            if keys.is_none() {
                missing.extend(
                    entry
                        .settings
                        .key
                        .as_ref()
                        .map(|it| it.display().to_string()),
                );
            }
        }
        let mut settings = covering.iter().map(|entry| &entry.settings);
        let route = settings.find(|it| it.plain_http.is_some() || it.tls.is_some());
        Ok(RegistryPlugin {
            reference,
            keys,
            // An entry with `tls` means HTTPS, on loopback too.
            plain_http: route.map(|it| it.plain_http == Some(true)),
            tls: route.and_then(|it| it.tls.clone()).unwrap_or_default(),
        })
    }

    /// Finds keys that cannot be read, and plugins that a misspelt prefix may have left unchecked.
    pub(super) fn check<'a>(
        &self,
        pipelines: impl Iterator<Item = &'a PipelineEntry>,
        mode: RunMode,
        errors: &mut Diagnostics,
        warnings: &mut Diagnostics,
    ) {
        let mut has_keys = false;
        for keys in self.entries.iter().filter_map(|entry| entry.keys(mode)) {
            has_keys |= errors.collect(keys).is_some();
        }
        for usage in pipelines.flat_map(|entry| &entry.plugins) {
            if let PluginRef::Registry(plugin) = &usage.plugin
                && has_keys
                && plugin.keys.is_none()
            {
                warnings.push(usage.origin.error(format!(
                    "no `key` in `registries` covers {}, so it needs no signature",
                    plugin.reference
                )));
            }
        }
    }
}
