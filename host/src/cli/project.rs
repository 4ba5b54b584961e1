//! `plugin new` and `plugin build`.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::print;
use crate::run::RunFailure;

const TARGET: &str = "wasm32-unknown-unknown";

/// The SDK's manifest, sources and WIT. A project gets a copy, so it needs nothing but crates.
static SDK: &[(&str, &[u8], &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

macro_rules! template {
    ($world:literal) => {
        [
            (
                "Cargo.toml",
                include_str!(concat!("../../templates/", $world, "/Cargo.toml.in")),
            ),
            (
                "src/lib.rs",
                include_str!(concat!("../../templates/", $world, "/lib.rs.in")),
            ),
            (
                "sample.yaml",
                include_str!(concat!("../../templates/", $world, "/sample.yaml")),
            ),
            (
                "README.md",
                include_str!(concat!("../../templates/", $world, "/README.md.in")),
            ),
            (".gitignore", "target/\n*.wasm\n"),
        ]
    };
}

#[derive(clap::Args)]
pub struct NewArgs {
    /// The plugin's name, and its folder
    name: PathBuf,
    /// Make a filter instead of a handler
    #[arg(long)]
    filter: bool,
}

pub fn new(args: &NewArgs) -> anyhow::Result<()> {
    let folder = &args.name;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric());
    if !well_formed
        || name.len() > 63
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    {
        bail!(
            "{name:?} cannot be the name of a plugin\nhelp: use letters, digits, `-` and `_`, starting with a letter"
        );
    }
    ensure!(
        !["serde", "informlet-sdk", "informlet_sdk"].contains(&&*name),
        "{name:?} cannot be the name of a plugin: a dependency has it"
    );
    ensure!(
        folder
            .read_dir()
            .map_or(!folder.exists(), |mut entries| entries.next().is_none()),
        "{} exists already",
        folder.display()
    );

    let write = |path: PathBuf, content: &[u8]| {
        let written = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))
    };
    for (path, text) in if args.filter {
        template!("filter")
    } else {
        template!("handler")
    } {
        write(
            folder.join(path),
            text.replace("{{name}}", &name).as_bytes(),
        )?;
    }
    for (path, content, _) in SDK {
        write(
            folder
                .join("sdk")
                .join(path.strip_suffix(".in").unwrap_or(path)),
            content,
        )?;
    }
    print(format!(
        "made {0}; its code is in {0}/src/lib.rs. Next:\n\n  cd {0}\n  cargo test\n  informlet plugin build\n",
        folder.display()
    ))
}

fn tool(variable: &str, default: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| default.into()))
}

pub fn build() -> anyhow::Result<()> {
    ensure!(
        Path::new("Cargo.toml").exists(),
        "there is no Cargo.toml here\nhelp: run this in a folder that `informlet plugin new` made"
    );
    let no_rust = |program: &str| {
        format!("cannot run {program}\nhelp: install Rust, for example with rustup")
    };
    let libraries = tool("RUSTC", "rustc")
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .with_context(|| no_rust("rustc"))?;
    if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
        bail!(
            "this Rust toolchain has no {TARGET} target\nhelp: add it with `rustup target add {TARGET}`"
        );
    }

    let arguments = [
        "build",
        "--release",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ];
    let built = tool("CARGO", "cargo")
        .args(arguments)
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| no_rust("cargo"))?;
    ensure!(
        built.status.success(),
        RunFailure("the build failed".to_owned())
    );
    let manifest = Path::new("Cargo.toml").canonicalize()?;
    let messages = built
        .stdout
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let mut ours = messages.filter(|message| {
        message["manifest_path"]
            .as_str()
            .and_then(|path| Path::new(path).canonicalize().ok())
            .is_some_and(|path| path == manifest)
    });
    let (module, package) = ours
        .find_map(|message| {
            let module = message["filenames"].as_array()?.iter().filter_map(Value::as_str).find(|file| file.ends_with(".wasm"))?;
            // `…/folder#name@1.0.0`, or `…/name#1.0.0` where the two are the same.
            let (location, fragment) = message["package_id"].as_str()?.rsplit_once('#')?;
            let package = fragment.split_once('@').map_or_else(|| location.rsplit('/').next(), |(name, _)| Some(name))?;
            Some((module.to_owned(), package.to_owned()))
        })
        .context("the build made no .wasm file\nhelp: Cargo.toml needs `[lib] crate-type = [\"cdylib\"]`")?;

    // Renamed into place, since a host may be watching this folder.
    let (temporary, plugin) = (format!(".{package}.wasm.new"), format!("{package}.wasm"));
    let copied = std::fs::copy(&module, &temporary)
        .and_then(|bytes| std::fs::rename(&temporary, &plugin).map(|()| bytes));
    print(format!(
        "built {plugin} ({} KB)\n",
        copied
            .with_context(|| format!("cannot write {plugin}"))?
            .div_ceil(1000)
    ))
}
