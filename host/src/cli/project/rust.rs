//! A project in Rust.

use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::Value;

use super::{Language, run_step, tool};

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str = "install Rust, for example with rustup";

pub const LANGUAGE: Language = Language {
    name: "rust",
    marker: "Cargo.toml",
    code: "src/lib.rs",
    test_command: "cargo test",
    manual_command: "cargo doc -p informlet-sdk --open",
    ignored: "target/\n",
    sdk_folder: "sdk",
    sdk_marker: ("Cargo.toml", "name = \"informlet-sdk\""),
    build,
};

pub fn check_name(name: &str) -> anyhow::Result<()> {
    ensure!(
        ![
            "serde",
            "informlet-sdk",
            "informlet_sdk",
            "informlet-model",
            "informlet_model"
        ]
        .contains(&name),
        "{name:?} cannot be the name of a plugin: a dependency has it"
    );
    Ok(())
}

fn build(output: &str) -> anyhow::Result<String> {
    check_target_is_installed()?;
    let messages = cargo_build()?;
    let manifest = Path::new("Cargo.toml").canonicalize()?;
    let artifact = find_artifact(&messages, &manifest).context(
        "the build made no .wasm file\nhelp: Cargo.toml needs `[lib] crate-type = [\"cdylib\"]`",
    )?;
    std::fs::copy(artifact.wasm_path, output).with_context(|| format!("cannot write {output}"))?;
    Ok(artifact.package.to_owned())
}

fn check_target_is_installed() -> anyhow::Result<()> {
    let mut rustc = tool("RUSTC", "rustc");
    rustc.args(["--print", "target-libdir", "--target", TARGET]);
    ensure!(
        Path::new(&run_step(&mut rustc, INSTALL)?).is_dir(),
        "this Rust toolchain has no {TARGET} target\nhelp: add it with `rustup target add {TARGET}`"
    );
    Ok(())
}

/// Returns Cargo's JSON messages.
fn cargo_build() -> anyhow::Result<Vec<Value>> {
    let mut cargo = tool("CARGO", "cargo");
    cargo
        .args(["build", "--release", "--target", TARGET])
        .args(["--message-format", "json-render-diagnostics"]);
    let printed = run_step(&mut cargo, INSTALL)?;
    let messages = printed.lines().map(serde_json::from_str);
    Ok(messages.filter_map(Result::ok).collect())
}

struct Artifact<'a> {
    package: &'a str,
    wasm_path: &'a str,
}

/// The module that Cargo built for the package of `manifest`, and not for one of its dependencies.
fn find_artifact<'a>(messages: &'a [Value], manifest: &Path) -> Option<Artifact<'a>> {
    messages.iter().find_map(|message| {
        let built_from = Path::new(message["manifest_path"].as_str()?);
        if built_from.canonicalize().ok()? != manifest {
            return None;
        }
        let mut files = message["filenames"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str);
        Some(Artifact {
            wasm_path: files.find(|file| file.ends_with(".wasm"))?,
            package: package_name(message["package_id"].as_str()?)?,
        })
    })
}

/// A package id is `…/folder#name@1.0.0`, or `…/name#1.0.0` where the folder has the package's name.
fn package_name(package_id: &str) -> Option<&str> {
    let (location, fragment) = package_id.rsplit_once('#')?;
    match fragment.split_once('@') {
        Some((name, _version)) => Some(name),
        None => location.rsplit('/').next(),
    }
}
