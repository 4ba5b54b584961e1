//! Where a plugin's bytes are: in the binary, in a file, or in a registry.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Digest;
use super::registry::Pulled;
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::embedded::Embedded;
use crate::base::meter::CodeCharge;
use crate::base::{limits, paths, text};
use crate::config::{PluginRef, PluginUse, Reference, RegistryPlugin};

static BUNDLED: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

pub fn bundled_names() -> impl Iterator<Item = &'static str> {
    BUNDLED.iter().map(|file| file.name)
}

/// A plugin that was found. Two files are equal only if their bytes were. Two plugins in a registry
/// are equal if they are named and checked alike, so a tag that moves is no change.
#[derive(Clone, Debug, PartialEq)]
pub enum PluginSource {
    /// With its index among the bundled plugins.
    Bundled(usize),
    File {
        path: PathBuf,
        digest: Digest,
    },
    Registry(Box<RegistryPlugin>),
}

/// What was pulled for one pipeline. It is held only until it is compiled.
#[derive(Default)]
pub struct Pulls(pub Vec<Pull>);

pub struct Pull {
    pub pulled: Pulled,
    pub content: PulledContent,
}

pub enum PulledContent {
    Bytes(Vec<u8>),
    /// A tenant's plugin comes compiled. `_in_use` keeps it so until the loader is asked for it.
    Loaded {
        digest: Digest,
        /// For its code.
        charge: Arc<CodeCharge>,
        _in_use: Arc<dyn Send + Sync>,
    },
}

impl Pulls {
    pub fn get(&self, reference: &Reference) -> Option<&Pull> {
        let name = reference.to_string();
        self.0.iter().find(|it| it.pulled.reference == name)
    }

    pub fn charges(&self) -> Vec<Arc<CodeCharge>> {
        let charge = |pull: &Pull| match &pull.content {
            PulledContent::Bytes(_) => None,
            PulledContent::Loaded { charge, .. } => Some(charge.clone()),
        };
        self.0.iter().filter_map(charge).collect()
    }

    pub fn summaries(&self) -> Vec<Pulled> {
        self.0.iter().map(|it| it.pulled.clone()).collect()
    }
}

/// A bundled plugin is decompressed only if it must be compiled.
pub(super) enum Content<'a> {
    Bundled(&'static Embedded),
    Bytes(Cow<'a, [u8]>),
}

impl Content<'_> {
    pub fn size(&self) -> usize {
        match self {
            Self::Bundled(file) => file.size,
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Bundled(file) => file.bytes().into(),
            Self::Bytes(bytes) => Cow::Borrowed(bytes),
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    paths::read_limited(path, limits::PLUGIN_BYTES, "a plugin file")
}

pub fn read_plugin_file(path: &Path) -> Result<(Vec<u8>, PluginSource), String> {
    let bytes = read_file(path)?;
    let (path, digest) = (path.to_owned(), Digest::of(&bytes));
    Ok((bytes, PluginSource::File { path, digest }))
}

fn help_for_unknown(name: &str, origin: &Origin) -> String {
    let other = match origin.is_in_object() {
        true => "any other is given as oci://HOST/REPOSITORY:TAG".to_owned(),
        false => format!("a file is given as ./{name}.wasm"),
    };
    match text::nearest(name, bundled_names().map(|name| name as &str)) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!(
            "the bundled plugins are {}; {other}",
            Vec::from_iter(bundled_names()).join(", ")
        ),
    }
}

/// A reference that lacks its scheme reads as a path.
fn help_for_missing(usage: &PluginUse) -> Option<String> {
    let reference = Reference::parse(usage.origin.node.as_deref()?.text()?).ok()?;
    Some(format!("for a plugin in a registry, write {reference}"))
}

impl PluginSource {
    pub fn find(usage: &PluginUse) -> Result<Self, Diagnostic> {
        match &usage.plugin {
            PluginRef::File(path) => match read_plugin_file(path) {
                Ok((_, source)) => Ok(source),
                Err(why) => Err(usage.origin.error(why).help(help_for_missing(usage))),
            },
            PluginRef::Registry(plugin) => Ok(Self::Registry(plugin.clone())),
            PluginRef::Bundled(name) => match bundled_names().position(|known| known == name) {
                Some(index) => Ok(Self::Bundled(index)),
                None => {
                    let error = usage.origin.error(format!("unknown plugin {name:?}"));
                    Err(error.help(help_for_unknown(name, &usage.origin)))
                }
            },
        }
    }

    /// Its content as it is now, and the digest of that.
    pub(super) fn read<'a>(&self, pulls: &'a Pulls) -> Result<(Content<'a>, Digest), String> {
        match self {
            Self::Bundled(index) => {
                let file = &BUNDLED[*index];
                Ok((Content::Bundled(file), Digest(file.sha256.to_owned())))
            }
            Self::File { path, .. } => {
                let bytes = read_file(path)?;
                let digest = Digest::of(&bytes);
                Ok((Content::Bytes(bytes.into()), digest))
            }
            Self::Registry(plugin) => {
                let pull = pulls.get(&plugin.reference);
                match &pull.expect("it is pulled before it is loaded").content {
                    PulledContent::Bytes(bytes) => {
                        Ok((Content::Bytes(bytes.into()), Digest::of(bytes)))
                    }
                    PulledContent::Loaded { digest, .. } => {
                        Ok((Content::Bytes(Cow::default()), digest.clone()))
                    }
                }
            }
        }
    }
}

impl std::fmt::Display for PluginSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bundled(index) => f.write_str(BUNDLED[*index].name),
            Self::File { path, .. } => path.display().fmt(f),
            Self::Registry(plugin) => plugin.reference.fmt(f),
        }
    }
}
