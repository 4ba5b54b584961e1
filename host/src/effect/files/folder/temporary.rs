//! The temporary file that is renamed over a file to replace it.

use std::io::{self, Write};
use std::os::unix::fs::fchown;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};

use super::adoption::Owner;
use crate::engine::pipeline::File;

/// A consumer may load every file in the folder. So where the file system allows it, the temporary
/// file gets its name only once it is whole.
pub(super) fn write_temporary(
    dir: &Dir,
    temporary: &Path,
    file: &File,
    owner: Option<Owner>,
) -> io::Result<cap_std::fs::File> {
    #[cfg(target_os = "linux")]
    if let Ok(new) = write_unseen(dir, temporary, file, owner) {
        return Ok(new);
    }
    let mut new = dir.open_with(
        temporary,
        OpenOptions::new().write(true).create_new(true).mode(0o600),
    )?;
    fill(&mut new, file, owner)?;
    Ok(new)
}

#[cfg(target_os = "linux")]
fn write_unseen(
    dir: &Dir,
    temporary: &Path,
    file: &File,
    owner: Option<Owner>,
) -> io::Result<cap_std::fs::File> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};

    let parent = temporary.parent().unwrap_or(Path::new(""));
    let folder = dir.open_dir(Path::new(".").join(parent))?;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let nameless = openat(&folder, ".", flags, Mode::RUSR | Mode::WUSR)?;
    let mut new = cap_std::fs::File::from(nameless);
    fill(&mut new, file, owner)?;
    let handle = format!("/proc/self/fd/{}", new.as_raw_fd());
    let name = temporary.file_name().unwrap_or_default();
    linkat(CWD, handle, &folder, name, AtFlags::SYMLINK_FOLLOW)?;
    Ok(new)
}

/// The file is private until it is whole, and then gets its own mode.
fn fill(new: &mut cap_std::fs::File, file: &File, owner: Option<Owner>) -> io::Result<()> {
    new.write_all(&file.content)?;
    new.set_permissions(Permissions::from_mode(file.mode))?;
    if let Some((user, group)) = owner {
        // Only root may give a file away, but anyone may choose among their own groups.
        let _ = fchown(&*new, None, Some(group));
        let _ = fchown(&*new, Some(user), None);
    }
    new.sync_all()
}
