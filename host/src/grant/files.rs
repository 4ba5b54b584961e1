//! `allow.dir`: files under one folder. `allow.adoptFiles`: also those that someone else wrote there.

use std::path::{Component, Path, PathBuf};

use super::{DefinedIn, Grantee, Grants, Missing};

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

impl Grants {
    pub fn may_adopt_files(&self) -> bool {
        self.written.adopt_files
    }
}

/// How to let the pipeline replace files that it did not write.
pub fn how_to_adopt(grantee: &Grantee) -> String {
    let flag = "give --adopt-files";
    if grantee.defined_in == DefinedIn::Flags {
        return flag.to_owned();
    }
    let missing = Missing::new("adopt files", "adoptFiles: true");
    format!("{flag}, or {}", grantee.help(&missing))
}

pub fn missing() -> Missing {
    Missing {
        drop_in_flag: Some("--dir OUT"),
        is_of_machine: true,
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
