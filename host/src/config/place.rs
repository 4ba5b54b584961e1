//! Where a pipeline was written, and what it may not name if that is a dropped file.

use std::path::Path;

use super::Registries;
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::{paths, yaml};
use crate::grant::DefinedIn;

/// Where a pipeline's keys were written. The grants of a dropped file stand in the `-c` file.
pub(super) struct Place<'a> {
    pub defined_in: DefinedIn,
    pub origin: Origin,
    /// Paths in the pipeline's own keys are relative to this.
    pub folder: &'a Path,
    /// Where `allow`, `check`, `reload`, `limits` and `state` were written.
    pub grant_origin: Origin,
    /// Paths in `check`, `reload` and `state` are relative to this.
    pub grant_folder: &'a Path,
    pub registries: &'a Registries,
}

/// Refuses a path that leads out of `folder`, or to anything but a regular file. It says the same
/// whether or not a target outside exists.
pub(super) fn check_inside_plugin_folder(path: &Path, folder: &Path) -> Result<(), String> {
    if !paths::resolved(path).starts_with(paths::resolved(folder)) {
        return Err(format!(
            "{} is outside the plugin folder, which a dropped file may not name",
            path.display()
        ));
    }
    if path.exists() && !path.is_file() {
        return Err(format!("{} is not a regular file", path.display()));
    }
    Ok(())
}

pub(super) fn refuse_key(origin: &Origin, entry: &yaml::Entry) -> Diagnostic {
    let key = &entry.key;
    let message =
        format!("`{key}` is refused in a dropped file, which cannot grant itself anything");
    origin.error_at(entry.at, message)
}
