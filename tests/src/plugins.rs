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
    const PREAMBLE: usize = 8;
    const CUSTOM: u8 = 0;
    let mut found = Vec::new();
    // A section is an id, a size and its content. That of a custom one starts with its name.
    let mut sections = &module[PREAMBLE..];
    while let [id, after_id @ ..] = sections {
        let (size, content) = split_length(after_id);
        let header = sections.len() - content.len();
        let (section, later) = sections.split_at(header + size);
        if *id == CUSTOM {
            let (_, name) = split_length(content);
            if name.starts_with(b"component-type") {
                found.extend_from_slice(section);
            }
        }
        sections = later;
    }
    assert!(!found.is_empty(), "the module names no world");
    found
}

/// The LEB128 length at the start of `bytes`, and the bytes after it.
fn split_length(bytes: &[u8]) -> (usize, &[u8]) {
    let mut length = 0;
    for (index, byte) in bytes.iter().enumerate() {
        length |= usize::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return (length, &bytes[index + 1..]);
        }
    }
    panic!("the module ends inside a length")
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
