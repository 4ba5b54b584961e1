//! The stored form of the list of owned files.
//!
//! A consumer may load every file in its folder, as Prometheus does with `rules/*`. So each line is
//! a comment, `# KEY VALUE`, and all of it is printable ASCII. A path is a JSON string.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use serde::Deserialize;

use super::RESERVED_PREFIX;
use super::owned::{Owned, Source};
use crate::base::text;

const VERSION: u64 = 2;
const FIRST_WORDS: &str = "# informlet list of owned files, version ";

/// The name of the list. It is hidden, and never ends like a JSON or YAML file, so that a program
/// that loads all such files from the folder does not load this one.
pub fn file_name(pipeline: &str) -> String {
    let name = format!("{RESERVED_PREFIX}owned.{pipeline}");
    let looks_like_data = [".json", ".yaml", ".yml"]
        .iter()
        .any(|extension| name.ends_with(extension));
    if looks_like_data { name + "~" } else { name }
}

/// The pipelines that have a list in `folder`, which need not exist.
pub fn pipelines_in(folder: &Path) -> Result<BTreeSet<String>, String> {
    let cannot_read = |error| format!("cannot read {}: {error}", folder.display());
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeSet::new()),
        entries => entries.map_err(cannot_read)?,
    };
    let prefix = file_name("");
    let mut pipelines = BTreeSet::new();
    for entry in entries {
        let name = entry.map_err(cannot_read)?.file_name();
        if let Some(pipeline) = name.to_string_lossy().strip_prefix(&prefix) {
            pipelines.insert(pipeline.trim_end_matches('~').to_owned());
        }
    }
    Ok(pipelines)
}

/// Reads the list of `pipeline` in `folder`. A list that does not exist is empty.
pub fn read(folder: &Path, pipeline: &str) -> Result<Owned, String> {
    let path = folder.join(file_name(pipeline));
    match std::fs::read_to_string(&path) {
        Ok(stored) => parse(&stored).map_err(|why| {
            format!(
                "{} is not a list of owned files that this informlet can read: {why}; \
                 to start afresh, delete it and give --adopt-files once",
                path.display()
            )
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Owned::default()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

fn parse(stored: &str) -> Result<Owned, String> {
    let Some(rest) = stored.strip_prefix(FIRST_WORDS) else {
        return parse_version_1(stored);
    };
    let mut lines = rest.lines();
    let version = lines.next().unwrap_or_default();
    if version.parse() != Ok(VERSION) {
        return Err(format!("it has version {}", text::message(version)));
    }
    let mut owned = Owned::default();
    for (number, line) in (2..).zip(lines) {
        add_line(&mut owned, line).ok_or_else(|| format!("line {number} is no entry"))?;
    }
    Ok(owned)
}

fn add_line(owned: &mut Owned, line: &str) -> Option<()> {
    let (key, value) = line.strip_prefix("# ")?.split_once(' ')?;
    let add_path = |paths: &mut BTreeSet<String>| {
        paths.insert(serde_json::from_str(value).ok()?);
        Some(())
    };
    match (key, value) {
        ("reload", "owed" | "done") => owned.reload_pending = value == "owed",
        ("source", "cluster") => owned.source = Some(Source::Cluster),
        ("source", "files") => owned.source = Some(Source::Files),
        ("file", _) => add_path(&mut owned.files)?,
        ("adopted", _) => add_path(&mut owned.adopted)?,
        ("folder", _) => add_path(&mut owned.folders)?,
        ("block", _) => add_path(&mut owned.blocks)?,
        _ => return None,
    }
    Some(())
}

/// Version 1 is one JSON object, and has no source.
fn parse_version_1(stored: &str) -> Result<Owned, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version1 {
        version: u64,
        files: BTreeSet<String>,
        #[serde(default)]
        reload_pending: bool,
        #[serde(default)]
        taken_over: BTreeSet<String>,
        #[serde(default)]
        folders: BTreeSet<String>,
        #[serde(default)]
        blocks: BTreeSet<String>,
    }

    let list: Version1 = serde_json::from_str(stored).map_err(|error| error.to_string())?;
    if list.version != 1 {
        return Err(format!("it has version {}", list.version));
    }
    Ok(Owned {
        source: None,
        reload_pending: list.reload_pending,
        files: list.files,
        adopted: list.taken_over,
        folders: list.folders,
        blocks: list.blocks,
    })
}

/// The first two lines. They have the same length either way.
fn head(reload_pending: bool) -> String {
    let reload = if reload_pending { "owed" } else { "done" };
    format!("{FIRST_WORDS}{VERSION}\n# reload {reload}\n")
}

pub fn to_bytes(owned: &Owned) -> Vec<u8> {
    let mut stored = head(owned.reload_pending);
    let mut add = |key: &str, value: &str| stored.extend(["# ", key, " ", value, "\n"]);
    match owned.source {
        None => {}
        Some(Source::Files) => add("source", "files"),
        Some(Source::Cluster) => add("source", "cluster"),
    }
    for (key, paths) in [
        ("file", &owned.files),
        ("adopted", &owned.adopted),
        ("folder", &owned.folders),
        ("block", &owned.blocks),
    ] {
        for path in paths {
            add(key, &quoted(path));
        }
    }
    stored.into_bytes()
}

/// A JSON string in ASCII, since YAML refuses some other characters even in a comment.
fn quoted(text: &str) -> String {
    let mut ascii = String::new();
    for unit in serde_json::Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}").expect("a string takes any text"),
        }
    }
    ascii
}

/// Changes `owed` to `done` in place. A temporary file would come and go just while the consumer,
/// which has been told to reload, lists the folder.
pub fn mark_reloaded(dir: &Dir, pipeline: &str) -> io::Result<()> {
    let list = dir.open_with(
        file_name(pipeline),
        OpenOptions::new().read(true).write(true),
    )?;
    let list = list.into_std();
    let owed = head(true).into_bytes();
    let mut found = vec![0; owed.len()];
    list.read_exact_at(&mut found, 0)?;
    if found != owed {
        return Err(io::ErrorKind::InvalidData.into());
    }
    list.write_all_at(head(false).as_bytes(), 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_read_back_from_one_comment_line_in_ascii() {
        let names = ["a \"b\" \\", "x\ngroups: 1", "\u{85}\u{ffff}\u{7f}é😀"];
        let owned = Owned {
            source: Some(Source::Cluster),
            reload_pending: true,
            files: names.map(str::to_owned).into(),
            adopted: [names[0].to_owned()].into(),
            folders: [names[1].to_owned()].into(),
            blocks: [names[2].to_owned()].into(),
        };
        let stored = String::from_utf8(to_bytes(&owned)).unwrap();
        assert!(stored.is_ascii());
        assert!(stored.lines().all(|line| line.starts_with("# ")));
        assert_eq!(parse(&stored), Ok(owned));
    }

    #[test]
    fn a_list_that_is_damaged_is_an_error_and_not_an_empty_one() {
        let cut = head(false) + "# file \"a";
        assert_eq!(parse(&cut), Err("line 3 is no entry".to_owned()));
        assert!(parse("").is_err());
    }
}
