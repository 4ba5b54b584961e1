//! `allow.dir`: files under one folder.

use std::path::{Component, Path, PathBuf};

use super::{DefinedIn, Grantee, Missing};

/// Where a pipeline's files go.
#[derive(Clone, Debug)]
pub enum FilesGrant {
    Folder(PathBuf),
    /// They are printed, as for `informlet run PLUGIN` with no `--dir`.
    Stdout,
}

impl FilesGrant {
    /// `None` if the pipeline may write no files.
    pub fn new(dir: Option<&Path>, grantee: &Grantee) -> Option<Self> {
        match dir {
            Some(dir) => Some(Self::Folder(dir.to_owned())),
            None if grantee.defined_in == DefinedIn::Flags => Some(Self::Stdout),
            None => None,
        }
    }
}

pub fn missing() -> Missing {
    Missing {
        drop_in_flag: Some("--dir OUT"),
        ..Missing::new("write files", "dir: ./out")
    }
}

pub(super) fn check_need(dir: Option<&Path>, grantee: &Grantee) -> Result<(), Missing> {
    match FilesGrant::new(dir, grantee) {
        Some(_) => Ok(()),
        None => Err(missing()),
    }
}

/// Whether the folder `now` is `earlier`, or holds it. It goes by the names, and asks no disk.
pub fn keeps(now: Option<&Path>, earlier: Option<&Path>) -> bool {
    let (Some(now), Some(earlier)) = (now, earlier) else {
        return earlier.is_none();
    };
    earlier
        .strip_prefix(now)
        .is_ok_and(|below| below.components().all(|name| name != Component::ParentDir))
}
