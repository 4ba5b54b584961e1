//! Native code kept between runs.
//!
//! Loaded code is run without being validated, so the folder must be one that only this user, or root,
//! can write. Whatever goes wrong here, the plugin is compiled again.
//!
//! Each file holds the code, and then a checksum of it.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use wasmtime::component::Component;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

const CHECKSUM_BYTES: usize = size_of::<u128>();

pub fn default_folder() -> Option<PathBuf> {
    let cache = match std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => path,
        _ => std::env::home_dir()?.join(".cache"),
    };
    Some(cache.join("informlet/compiled"))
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

/// Reads the file in chunks, so that the code is never held in memory beside its mapping.
fn verify_checksum(mut file: &File, file_len: u64) -> anyhow::Result<()> {
    let mut code = file.take(file_len.saturating_sub(CHECKSUM_BYTES as u64));
    let mut hash = Xxh3Default::new();
    let mut chunk = vec![0; 64 * 1024];
    loop {
        let len = code.read(&mut chunk)?;
        if len == 0 {
            break;
        }
        hash.update(&chunk[..len]);
    }
    let mut checksum = [0; CHECKSUM_BYTES];
    file.read_exact(&mut checksum)?;
    anyhow::ensure!(u128::from_le_bytes(checksum) == hash.digest128(), "corrupt");
    Ok(())
}

pub fn load(engine: &wasmtime::Engine, folder: &Path, name: &str) -> anyhow::Result<Component> {
    check_private(&fs::metadata(folder)?)?;
    let path = folder.join(name);
    let file = File::open(&path)?;
    let metadata = file.metadata()?;
    check_private(&metadata)?;
    verify_checksum(&file, metadata.len())?;
    // SAFETY: only we can write the file, the checksum shows it to be what `store` wrote, and
    // `store` replaces files without changing them.
    Ok(unsafe { Component::deserialize_file(engine, &path) }?)
}

pub fn store(folder: &Path, name: &str, code: &[u8]) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    check_private(&fs::metadata(folder)?)?;
    let temporary = folder.join(format!(".{:016x}", fastrand::u64(..)));
    let write = || {
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&temporary)?;
        file.write_all(code)?;
        file.write_all(&xxh3_128(code).to_le_bytes())?;
        fs::rename(&temporary, folder.join(name))
    };
    let written = write();
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written
}
