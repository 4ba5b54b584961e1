//! `plugin new`, `plugin build` and `plugin update`: a plugin's project, in any of the SDK's languages.

mod go;
mod python;
mod rust;
mod sdk;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use tracing::warn;

use super::print;
use crate::base::embedded::Embedded;
use crate::supervisor::RunFailure;

/// The files under `host/templates`. A project gets a copy of the SDK, so it needs no package of ours.
static TEMPLATES: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));

/// A host that watches the folder passes over a hidden file, and so never sees half a plugin.
const PARTIAL_PLUGIN: &str = ".plugin.wasm.new";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Lang {
    Rust,
    Go,
    Python,
}

/// All that differs between the languages.
struct Language {
    /// Of its folders among the templates.
    name: &'static str,
    /// The file by which a project is known to be in this language.
    marker: &'static str,
    code: &'static str,
    test_command: &'static str,
    manual_command: &'static str,
    /// For `.gitignore`.
    ignored: &'static str,
    sdk_folder: &'static str,
    /// A file in that folder, and text in it, that show the folder to be a copy of the SDK.
    sdk_marker: (&'static str, &'static str),
    /// Builds the project in the current folder into that file, and returns the plugin's name.
    build: fn(output: &str) -> anyhow::Result<String>,
}

impl Lang {
    fn language(self) -> &'static Language {
        match self {
            Self::Rust => &rust::LANGUAGE,
            Self::Go => &go::LANGUAGE,
            Self::Python => &python::LANGUAGE,
        }
    }
}

#[derive(clap::Args)]
pub struct NewArgs {
    /// The plugin's name, which is also the folder to create
    name: PathBuf,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Lang,
    /// Create a filter, which decides what another plugin sees
    #[arg(long)]
    filter: bool,
}

/// The path in a project and the content of each template under `folder`.
fn templates_under(folder: &str) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    let prefix = format!("{folder}/");
    TEMPLATES.iter().filter_map(move |file| {
        let path = file.name.strip_prefix(&prefix)?;
        Some((path.strip_suffix(".in").unwrap_or(path), file.bytes()))
    })
}

pub fn new(args: &NewArgs) -> anyhow::Result<()> {
    let (folder, language) = (&args.name, args.lang.language());
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    if matches!(args.lang, Lang::Rust) {
        rust::check_name(&name)?;
    }
    ensure!(
        is_empty_or_missing(folder),
        "{} exists already",
        folder.display()
    );

    let world = if args.filter { "filter" } else { "handler" };
    let of_any_language = templates_under(world).filter(|(path, _)| !path.contains('/'));
    let of_this_language = format!("{world}/{}", language.name);
    for (path, content) in of_any_language.chain(templates_under(&of_this_language)) {
        let text = String::from_utf8(content)?
            .replace("{{name}}", &name)
            .replace("{{code}}", language.code)
            .replace("{{test}}", language.test_command)
            .replace("{{sdk}}", language.sdk_folder)
            .replace("{{manual}}", language.manual_command);
        write_file(&folder.join(path), text.as_bytes())?;
    }
    let ignored = format!("{}*.wasm\ncosign.key\n", language.ignored);
    write_file(&folder.join(".gitignore"), ignored.as_bytes())?;
    sdk::write(language, &folder.join(language.sdk_folder))?;
    print(format!(
        "made {0}; its code is in {0}/{1}. Next:\n\n  cd {0}\n  {2}\n  informlet plugin build\n",
        folder.display(),
        language.code,
        language.test_command
    ))
}

fn check_name(name: &str) -> anyhow::Result<()> {
    let well_formed = name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        well_formed,
        "{name:?} cannot be the name of a plugin\nhelp: use letters, digits, `-` and `_`, starting with a letter"
    );
    Ok(())
}

fn is_empty_or_missing(folder: &Path) -> bool {
    match folder.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => !folder.exists(),
    }
}

/// Creates the file's folder too.
fn write_file(path: &Path, content: &[u8]) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write {}", path.display());
    if let Some(parent) = path.parent() {
        std::fs::create_dir_all(parent).with_context(cannot_write)?;
    }
    std::fs::write(path, content).with_context(cannot_write)
}

/// The language of the project in the current folder.
fn current_language() -> anyhow::Result<&'static Language> {
    let mut languages = [Lang::Rust, Lang::Go, Lang::Python]
        .map(Lang::language)
        .into_iter();
    languages.find(|it| Path::new(it.marker).exists()).context(
        "there is no Cargo.toml, go.mod or plugin.py here\nhelp: run this in a folder that `informlet plugin new` made",
    )
}

pub fn build() -> anyhow::Result<()> {
    let language = current_language()?;
    if sdk::is_copied(language) && !sdk::is_current(language) {
        warn!(
            "{}/ is not the SDK of this informlet; `informlet plugin update` replaces it",
            language.sdk_folder
        );
    }
    let plugin = format!("{}.wasm", (language.build)(PARTIAL_PLUGIN)?);
    let bytes = std::fs::rename(PARTIAL_PLUGIN, &plugin)
        .and_then(|()| Ok(std::fs::metadata(&plugin)?.len()))
        .with_context(|| format!("cannot write {plugin}"))?;
    print(format!("built {plugin} ({} KB)\n", bytes.div_ceil(1000)))
}

pub fn update() -> anyhow::Result<()> {
    let language = current_language()?;
    let (folder, version) = (language.sdk_folder, env!("CARGO_PKG_VERSION"));
    if !sdk::is_copied(language) {
        bail!("{folder}/ is not a copy of the SDK, so there is nothing to replace");
    }
    if sdk::is_current(language) {
        return print(format!(
            "{folder}/ is the SDK of informlet {version} already\n"
        ));
    }
    sdk::replace(language)?;
    print(format!(
        "replaced {folder}/ with the SDK of informlet {version}; any edits there are gone\n"
    ))
}

/// The program that the environment `variable` names, or else `default`.
fn tool(variable: &str, default: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| default.into()))
}

/// Runs a step of a build, and returns its stdout. Its errors go straight to the user. `install` says
/// how to get the program.
fn run_step(command: &mut Command, install: &str) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = match command.stderr(Stdio::inherit()).output() {
        Ok(output) => output,
        Err(error) => bail!("cannot run {program}: {error}\nhelp: {install}"),
    };
    ensure!(
        output.status.success(),
        RunFailure("the build failed".to_owned())
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
