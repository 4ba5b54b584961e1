//! Finding and reading the files that `--from` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::base::limits::INPUT_BYTES;
use crate::base::text;

const FOLDER_DEPTH: usize = 32;

/// In a folder, only files with these extensions are read.
const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "jsonl", "ndjson"];

/// `paths`, with each folder replaced by the input files in and below it, in order of name.
pub fn expand(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            collect_files(path, 0, &mut files)?;
        } else {
            files.push(path.clone());
        }
    }
    Ok(files)
}

fn collect_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    if depth > FOLDER_DEPTH {
        bail!(
            "{}: folders are nested over the limit of {FOLDER_DEPTH} levels",
            folder.display()
        );
    }
    let entries =
        visible_entries(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    for entry in entries {
        if entry.is_dir() {
            collect_files(&entry, depth + 1, files)?;
        } else if has_input_extension(&entry) {
            files.push(entry);
        }
    }
    Ok(())
}

/// The entries of `folder` that are not hidden, sorted.
fn visible_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn has_input_extension(path: &Path) -> bool {
    path.extension()
        .and_then(|extension| extension.to_str())
        .is_some_and(|extension| EXTENSIONS.contains(&extension.to_lowercase().as_str()))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// What errors call the file.
pub fn name(path: &Path) -> String {
    if is_stdin(path) {
        "stdin".to_owned()
    } else {
        path.display().to_string()
    }
}

/// Reads files until together they are over the limit.
#[derive(Default)]
pub struct Allowance {
    used: u64,
}

impl Allowance {
    pub fn read(&mut self, path: &Path) -> anyhow::Result<Vec<u8>> {
        let left = INPUT_BYTES as u64 - self.used;
        let read = read_at_most(path, left).with_context(|| format!("cannot read {}", name(path)));
        let Some(bytes) = read? else {
            bail!(
                "{}: the input is over the limit of {}\n\
                 help: save only the kinds and namespaces that are watched, or read the cluster with --once",
                name(path),
                text::size(INPUT_BYTES)
            );
        };
        self.used += bytes.len() as u64;
        Ok(bytes)
    }
}

/// `None` if there are more bytes than `most`.
fn read_at_most(path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    if is_stdin(path) {
        io::stdin().take(most + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        // A pipe has no length, so this is only the quick way to know.
        if file.metadata()?.len() > most {
            return Ok(None);
        }
        file.take(most + 1).read_to_end(&mut bytes)?;
    }
    Ok((bytes.len() as u64 <= most).then_some(bytes))
}
