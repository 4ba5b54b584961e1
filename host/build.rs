//! Lists the files that the binary embeds (the bundled plugins, and the SDK for `plugin new`), and
//! orders its code.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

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

/// Writes a Rust array of each file's relative path, bytes and SHA-256.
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
            let digest = Sha256::digest(std::fs::read(&file)?);
            write!(
                code,
                "({name:?}, include_bytes!({file:?}), \"{digest:x}\"),"
            )?;
        }
    }
    Ok(std::fs::write(
        Path::new(&std::env::var("OUT_DIR")?).join(output),
        code + "]",
    )?)
}

/// The kernel maps code in large pieces, so the tenth of it that a running host uses would make
/// most of the rest resident too. This puts it side by side; see `scripts/order-code`.
fn order_code() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=hot-code.txt");
    let variable = |name| std::env::var(name).unwrap_or_default();
    // Not every linker that a user might choose reads such a script.
    let has_default_linker = variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if !(has_default_linker
        && variable("PROFILE") == "release"
        && variable("TARGET").ends_with("linux-gnu"))
    {
        return Ok(());
    }
    let mut script = String::from("SECTIONS { .text.used : {\n");
    // All of C, assembly and the standard library, which are small.
    script += "*(.text .text.[a-tv-z]* .text._[!Z]* .text.unlikely._R*)\n";
    for name in std::fs::read_to_string("hot-code.txt")?.lines() {
        writeln!(script, "*(.text._ZN{name}* .text.unlikely._ZN{name}*)")?;
    }
    let path = Path::new(&variable("OUT_DIR")).join("order.ld");
    std::fs::write(&path, script + "} } INSERT BEFORE .text;\n")?;
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rustc-env=TARGET={}", std::env::var("TARGET")?);
    println!("cargo::rerun-if-env-changed=INFORMLET_BUNDLED_DIR");
    order_code()?;
    let bundled = std::env::var_os("INFORMLET_BUNDLED_DIR").unwrap_or_else(|| "bundled".into());
    table(Path::new(&bundled), ".wasm", "bundled.rs")?;
    table(Path::new("templates/sdk"), "", "sdk.rs")
}
