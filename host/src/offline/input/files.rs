//! Reading the files that `--from` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail};

use crate::base::limits::INPUT_BYTES;
use crate::base::text;
use crate::base::yaml::{Error, Position};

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

pub fn place(name: &str, at: Position) -> String {
    format!("{}:{}:{}", text::line(name), at.line, at.column)
}

/// An error in the file at `path`, with its place.
pub fn located(error: &Error, path: &Path) -> anyhow::Error {
    let place = place(&name(path), error.at);
    anyhow!("{}\n  --> {place}", text::message(&error.message))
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
