//! A private folder of files that can be made again. It keeps to a size by dropping those that were
//! used longest ago.
//!
//! Its content is trusted, so it must be one that only this user, or root, can write.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The length of a SHA-256 in hex.
const DIGEST_LENGTH: usize = 64;

#[derive(Clone)]
pub struct CacheFolder {
    path: PathBuf,
    limit: usize,
}

fn check_private(metadata: &Metadata) -> io::Result<()> {
    let owner = metadata.uid();
    let owner_is_trusted = owner == 0 || owner == rustix::process::geteuid().as_raw();
    let others_can_write = metadata.mode() & 0o022 != 0;
    if !owner_is_trusted || others_can_write {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(())
}

/// The user chooses the folder, so it may hold files that are not the cache's to drop.
fn is_ours(name: &str) -> bool {
    let Some((digest, rest)) = name.split_at_checked(DIGEST_LENGTH) else {
        return false;
    };
    let extensions = [".cwasm", ".layer", ".pulled", ".partial"];
    digest.bytes().all(|byte| byte.is_ascii_hexdigit())
        && extensions.iter().any(|it| rest.ends_with(it))
}

impl CacheFolder {
    pub fn new(path: PathBuf, limit: usize) -> Self {
        Self { path, limit }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// It counts as a use of the file.
    pub fn open(&self, name: &str) -> io::Result<File> {
        check_private(&fs::metadata(&self.path)?)?;
        let file = File::open(self.path.join(name))?;
        check_private(&file.metadata()?)?;
        // This fails in a read-only folder, where nothing is dropped either.
        let _ = file.set_modified(SystemTime::now());
        Ok(file)
    }

    /// Writes `parts` as one file, in one step. `name` is a digest and one of the known extensions.
    pub fn store(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        debug_assert!(is_ours(name));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path)?;
        check_private(&fs::metadata(&self.path)?)?;
        self.make_room(parts.iter().map(|part| part.len() as u64).sum())?;
        // It has the mode 0600, and is removed if a step fails.
        let mut file = tempfile::Builder::new()
            .prefix(name)
            .suffix(".partial")
            .tempfile_in(&self.path)?;
        for part in parts {
            file.write_all(part)?;
        }
        file.persist(self.path.join(name))?;
        Ok(())
    }

    /// A host that has a dropped file open or mapped can go on using it.
    fn make_room(&self, wanted: u64) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            if is_ours(&entry.file_name().to_string_lossy())
                && let Ok(metadata) = entry.metadata()
            {
                files.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        files.sort();
        let mut total = wanted;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > self.limit as u64 {
                // Another host may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
