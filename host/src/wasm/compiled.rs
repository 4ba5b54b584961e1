//! Native code kept between runs.
//!
//! Loading it is running it, so the folder must be one that only this user, or root, can write.
//! Whatever goes wrong here, the plugin is compiled again.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use wasmtime::component::Component;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

pub fn default_folder() -> Option<PathBuf> {
    let from_env = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        from_env
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
            .join("informlet/compiled"),
    )
}

fn check_private(metadata: &Metadata) -> io::Result<()> {
    let trusted = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid())
        && metadata.mode() & 0o022 == 0;
    if trusted {
        Ok(())
    } else {
        Err(io::Error::other("other users can write to it"))
    }
}

/// A file is the code, then a checksum of it.
pub fn load(engine: &wasmtime::Engine, folder: &Path, name: &str) -> anyhow::Result<Component> {
    check_private(&fs::metadata(folder)?)?;
    let path = folder.join(name);
    let mut file = File::open(&path)?;
    let metadata = file.metadata()?;
    check_private(&metadata)?;
    let (mut hash, mut chunk) = (Xxh3Default::new(), vec![0; 64 * 1024]);
    let mut code = (&file).take(metadata.len().saturating_sub(16));
    while let len @ 1.. = code.read(&mut chunk)? {
        hash.update(&chunk[..len]);
    }
    let mut checksum = [0; 16];
    file.read_exact(&mut checksum)?;
    anyhow::ensure!(u128::from_le_bytes(checksum) == hash.digest128(), "corrupt");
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
    write().inspect_err(|_| drop(fs::remove_file(&temporary)))
}
