//! Finding and reading the files that `--from` names.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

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

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = if is_stdin(path) {
        read_stdin()
    } else {
        std::fs::read(path)
    };
    bytes.with_context(|| format!("cannot read {}", name(path)))
}

fn read_stdin() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}
