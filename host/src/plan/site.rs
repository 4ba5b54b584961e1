//! Where a host runs, which decides what a pipeline gets if it names no `runOn` and no `state`.

use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, access};

use crate::base::text::short_digest;
use crate::config::{Sources, is_in_a_release};

/// The most characters of a path or an address that a folder's name shows.
const LONGEST_NAME: usize = 48;

#[derive(Clone, Debug)]
pub enum Site {
    /// A Pod of the chart, whose replicas are the other Pods of its release.
    Chart,
    /// Any other Pod. It may be a sidecar, or one of a DaemonSet.
    Pod,
    /// Anywhere else, with the folder for this configuration's states, or why there is none.
    Machine(Result<PathBuf, String>),
}

impl Site {
    /// Kubernetes gives every container `KUBERNETES_SERVICE_HOST`, even one that has no token, or
    /// that has a kubeconfig for another cluster.
    pub fn of_this_process(sources: &Sources) -> Self {
        if is_in_a_release() {
            Self::Chart
        } else if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|it| !it.is_empty()) {
            Self::Pod
        } else {
            Self::Machine(folder_of_configuration(sources))
        }
    }
}

fn state_home() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = std::env::home_dir().map(|home| home.join(".local/state"));
    given.into_iter().chain(usual).find(|it| it.is_absolute())
}

/// Links are not followed: a deployment that points one at a new version keeps its state.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

/// The end of `shown`, for people, and a digest of `whole`, which keeps names apart.
fn folder_name(shown: &str, whole: &[u8]) -> String {
    let words = shown.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let plain = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let end = plain[plain.len().saturating_sub(LONGEST_NAME)..].trim_start_matches(['-', '.']);
    format!("{end}-{}", short_digest(whole))
}

/// Like `~/.local/state/informlet/shop-informlet.yaml-1a2b3c4d`, for `/srv/shop/informlet.yaml`.
fn folder_of_configuration(sources: &Sources) -> Result<PathBuf, String> {
    let given = sources.file.as_ref().or(sources.plugin_dir.as_ref());
    let path = given.and_then(|path| std::path::absolute(path).ok());
    let path = without_dots(&path.ok_or("the configuration has no path")?);
    // Two configurations that both came as /dev/stdin would take each other's objects for deleted.
    let descriptors = ["/dev/stdin", "/dev/fd", "/proc"];
    if descriptors.iter().any(|it| path.starts_with(it)) {
        return Err(format!("{} is not a lasting path", path.display()));
    }
    let home = state_home().ok_or("neither XDG_STATE_HOME nor HOME is an absolute path")?;
    let above = path.ancestors().nth(2).unwrap_or(Path::new("/"));
    let shown = path.strip_prefix(above).unwrap_or(&path).to_string_lossy();
    let name = folder_name(&shown, path.as_os_str().as_encoded_bytes());
    Ok(home.join("informlet").join(name))
}

/// The folder for one cluster in that of a configuration. A command that asks no cluster has no
/// `address`, and shows a placeholder.
pub(super) fn folder_of_cluster(configuration: &Path, address: Option<&str>) -> PathBuf {
    let Some(address) = address else {
        return configuration.join("CLUSTER");
    };
    let shown = address.split_once("://").map_or(address, |(_, rest)| rest);
    configuration.join(folder_name(shown, address.as_bytes()))
}

/// Whether `folder` can be written, or else made. It makes nothing.
pub(super) fn check_writable(folder: &Path) -> Result<(), String> {
    let existing = folder.ancestors().find(|it| it.exists()).unwrap_or(folder);
    if !existing.is_dir() {
        return Err(format!("{} is not a folder", existing.display()));
    }
    access(existing, Access::WRITE_OK | Access::EXEC_OK)
        .map_err(|error| format!("cannot write to {}: {error}", existing.display()))
}
