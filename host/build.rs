//! Lists the files that the binary embeds: the bundled plugins, and the SDK for `plugin new`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

fn files_in(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files_in(&path, found)?
        } else {
            found.push(path)
        }
    }
    Ok(())
}

/// Writes a Rust array of each file's relative path and bytes.
fn table(folder: &Path, suffix: &str, output: &str) -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let folder = std::path::absolute(folder)?;
    let mut files = Vec::new();
    files_in(&folder, &mut files)?;
    files.sort();
    let mut code = String::from("&[");
    for file in files {
        if let Some(name) = file
            .strip_prefix(&folder)?
            .to_string_lossy()
            .strip_suffix(suffix)
        {
            write!(code, "({name:?}, include_bytes!({file:?})),")?;
        }
    }
    Ok(std::fs::write(
        Path::new(&std::env::var("OUT_DIR")?).join(output),
        code + "]",
    )?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-env=TARGET={}", std::env::var("TARGET")?);
    println!("cargo::rerun-if-env-changed=INFORMLET_BUNDLED_DIR");
    let bundled = std::env::var_os("INFORMLET_BUNDLED_DIR").unwrap_or_else(|| "bundled".into());
    table(Path::new(&bundled), ".wasm", "bundled.rs")?;
    table(Path::new("templates/sdk"), "", "sdk.rs")
}
