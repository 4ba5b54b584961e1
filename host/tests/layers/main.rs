//! Each folder of `src` imports only from the folders before it in `docs/architecture.md`.

mod cycles;
mod source;

use std::path::{Path, PathBuf};

use source::{files_in, paths_at, tokens};

const LAYERS: [&str; 15] = [
    "base",
    "model",
    "engine",
    "grant",
    "config",
    "cluster",
    "state",
    "effect",
    "plugin",
    "plan",
    "supervisor",
    "offline",
    "admin",
    "tenants",
    "cli",
];

/// What the engine may not name, directly or through `base`: a runtime, a cluster, Wasm or the disk.
const NOT_IN_ENGINE: [&str; 10] = [
    "tokio",
    "kube",
    "wasmtime",
    "command",
    "fs",
    "console",
    "http_client",
    "listener",
    "paths",
    "task",
];

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// What `code`, the file at `path` below `src`, takes from the crate's root.
fn names_from_root<'a>(path: &Path, code: &'a str) -> Vec<&'a str> {
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let up_to_root = ["super", "::"].repeat(depth);
    let tokens = tokens(code);
    let first_names = |tokens| paths_at(tokens).into_iter().map(|path| path[0]);
    let mut names = Vec::new();
    for at in 0..tokens.len() {
        if let Some(path) = tokens[at..].strip_prefix(&["crate", "::"]) {
            names.extend(first_names(path));
        } else if let Some(path) = tokens[at..].strip_prefix(&up_to_root[..]) {
            // From an inline module, such as `tests`, as many steps end inside the file's own layer.
            names.extend(first_names(path).filter(|name| LAYERS.contains(name)));
        }
    }
    names
}

fn violations(path: &Path, code: &str) -> Vec<String> {
    let own = LAYERS
        .iter()
        .position(|layer| path.starts_with(layer))
        .unwrap();
    let mut found = names_from_root(path, code);
    found.retain(|name| !LAYERS[..=own].contains(name));
    let tokens = tokens(code);
    if LAYERS[own] == "engine" {
        found.extend(NOT_IN_ENGINE.iter().filter(|name| tokens.contains(name)));
    }
    if !path.starts_with("plugin/wasm") && tokens.contains(&"wasmtime") {
        found.push("wasmtime");
    }
    let message = |name| format!("{} uses {name}", path.display());
    found.into_iter().map(message).collect()
}

#[test]
fn no_folder_imports_against_the_order() {
    let mut found = Vec::new();
    for layer in LAYERS {
        for (path, code) in files_in(&source_folder().join(layer)) {
            found.extend(violations(&Path::new(layer).join(path), &code));
        }
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn every_folder_is_a_layer_and_the_docs_give_the_same_order() {
    for entry in source_folder().read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_known = LAYERS.contains(&name.as_str()) || name == "lib.rs" || name == "main.rs";
        assert!(is_known, "src/{name} is in no layer");
    }
    let docs = std::fs::read_to_string(source_folder().join("../../docs/architecture.md")).unwrap();
    let section = docs
        .split("\n## ")
        .find(|section| section.starts_with("Layers"))
        .unwrap();
    let rows = section
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(Vec::from_iter(rows), LAYERS);
}

#[test]
fn an_import_against_the_order_is_caught_however_it_is_written() {
    for (path, code, name) in [
        ("config/spec.rs", "use crate::plugin::Loader;", "plugin"),
        (
            "config/spec.rs",
            "use crate::{\n base::{text, yaml},\n effect::Gate,\n};",
            "effect",
        ),
        ("config/spec.rs", "fn f() { crate::cli::main(); }", "cli"),
        (
            "config/spec.rs",
            "use super::super::cluster::Cluster;",
            "cluster",
        ),
        ("config/mod.rs", "use super::admin;", "admin"),
        ("config/mod.rs", "use crate::*;", "*"),
        ("engine/role.rs", "use tokio::sync::Notify;", "tokio"),
        ("engine/role.rs", "use crate::base::{paths, text};", "paths"),
        ("plan/mod.rs", "use wasmtime::Store;", "wasmtime"),
    ] {
        assert_eq!(
            violations(Path::new(path), code),
            [format!("{path} uses {name}")]
        );
    }
    let allowed = "// crate::cli\nuse crate::{base::text, config::Spec};\nuse super::flags;";
    assert_eq!(violations(Path::new("config/spec.rs"), allowed), [""; 0]);
}
