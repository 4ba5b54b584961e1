//! Plugin files for the tests.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::workdir::repository;

/// The bytes of a bundled plugin: from `INFORMLET_BUNDLED_DIR`, or the committed one.
pub fn bundled(name: &str) -> Vec<u8> {
    let dir =
        env::var_os("INFORMLET_BUNDLED_DIR").map_or(repository("host/bundled"), PathBuf::from);
    read(&dir.join(format!("{name}.wasm")))
}

/// The bytes of a plugin of `tests/plugins`, built into `INFORMLET_FIXTURES`.
pub fn fixture(name: &str) -> Vec<u8> {
    read(&built("INFORMLET_FIXTURES").join(format!("{name}.wasm")))
}

/// The bytes of a plugin of `examples`, built into `INFORMLET_EXAMPLES`.
pub fn example(name: &str) -> Vec<u8> {
    read(&built("INFORMLET_EXAMPLES").join(format!("{name}.wasm")))
}

fn built(variable: &str) -> PathBuf {
    let dir = env::var_os(variable);
    dir.unwrap_or_else(|| {
        panic!("{variable} is not set: run scripts/test, which builds the plugins")
    })
    .into()
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

/// The custom sections of a core module that say which world it implements. Appended to another
/// module, they make it claim the same world.
pub fn world_sections(module: &[u8]) -> Vec<u8> {
    /// A LEB128 length, and the bytes after it.
    fn length(bytes: &[u8]) -> (usize, &[u8]) {
        let (digits, rest) =
            bytes.split_at(1 + bytes.iter().position(|byte| *byte < 0x80).unwrap());
        (
            digits
                .iter()
                .rev()
                .fold(0, |sum, digit| sum << 7 | usize::from(digit & 0x7f)),
            rest,
        )
    }
    let (mut sections, mut found) = (&module[8..], Vec::new());
    while let [id, rest @ ..] = sections {
        let (size, content) = length(rest);
        let (section, later) = sections.split_at(sections.len() - content.len() + size);
        if *id == 0 && length(content).1.starts_with(b"component-type") {
            found.extend_from_slice(section);
        }
        sections = later;
    }
    assert!(!found.is_empty(), "the module names no world");
    found
}

/// `bytes` with each `from` replaced by `to`, which is as long.
pub fn patched(mut bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
    let windows = bytes.windows(from.len()).enumerate();
    let starts = Vec::from_iter(
        windows
            .filter(|(_, window)| *window == from.as_bytes())
            .map(|(at, _)| at),
    );
    assert!(!starts.is_empty(), "{from:?} is not in the plugin");
    for start in starts {
        bytes[start..start + from.len()].copy_from_slice(to.as_bytes());
    }
    bytes
}
