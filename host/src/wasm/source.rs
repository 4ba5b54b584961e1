//! Where a plugin's bytes are: in the binary, or in a file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::config::read_limited;
use crate::{limits, text};

/// Name, bytes and SHA-256.
pub static BUNDLED: &[(&str, &[u8], &str)] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

#[derive(Clone, Debug, PartialEq)]
pub enum PluginSource {
    Bundled(usize),
    /// `content` tells a replaced file from one that was only touched or moved.
    File {
        path: PathBuf,
        content: u128,
    },
}

/// Refuses a path that leads out of `folder`, or to anything but a regular file. It says the same
/// whether or not the target exists.
pub fn confined(path: &Path, folder: &Path) -> Result<(), String> {
    if !crate::effect::resolved(path).starts_with(crate::effect::resolved(folder)) {
        return Err(format!(
            "{} is outside the plugin folder, which a dropped file may not name",
            path.display()
        ));
    }
    if path.exists() && !path.is_file() {
        Err(format!("{} is not a regular file", path.display()))
    } else {
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    read_limited(path, limits::PLUGIN_BYTES, "a plugin file")
}

impl PluginSource {
    pub fn is_path(name: &str) -> bool {
        name.contains(['/', '.'])
    }

    /// An error comes with its help, if there is any.
    pub fn find(
        name: &str,
        folder: &Path,
        confine: bool,
    ) -> Result<Self, (String, Option<String>)> {
        if name.starts_with("oci://") {
            return Err((
                "oci:// plugins are reserved, and not supported yet".to_owned(),
                Some("pull the .wasm file and give its path".to_owned()),
            ));
        }
        if Self::is_path(name) {
            let path: PathBuf = folder.join(name).components().collect();
            let bytes = if confine {
                confined(&path, folder)
            } else {
                Ok(())
            }
            .and_then(|()| read(&path))
            .map_err(|why| (why, None))?;
            return Ok(Self::File {
                path,
                content: xxhash_rust::xxh3::xxh3_128(&bytes),
            });
        }
        let names = || BUNDLED.iter().map(|(name, ..)| *name);
        names()
            .position(|bundled| bundled == name)
            .map(Self::Bundled)
            .ok_or_else(|| {
                let help = match text::nearest(name, names()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!(
                        "the bundled plugins are {}; a file is given as ./{name}.wasm",
                        names().collect::<Vec<_>>().join(", ")
                    ),
                };
                (format!("unknown plugin {name:?}"), Some(help))
            })
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File { path, .. } = self {
            Some(path)
        } else {
            None
        }
    }

    /// Its bytes and their SHA-256. Those of a bundled plugin stay unread unless it must be compiled.
    pub(super) fn content(&self) -> Result<(Cow<'static, [u8]>, String), String> {
        match self {
            Self::Bundled(index) => Ok((BUNDLED[*index].1.into(), BUNDLED[*index].2.to_owned())),
            Self::File { path, .. } => {
                let bytes = read(path)?;
                let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
                Ok((bytes.into(), text::hex(digest.as_ref())))
            }
        }
    }
}

impl std::fmt::Display for PluginSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bundled(index) => f.write_str(BUNDLED[*index].0),
            Self::File { path, .. } => path.display().fmt(f),
        }
    }
}
