//! `plugin new` and `plugin build`, outside the repository and with only the binary.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use informlet_tests::prelude::*;
use informlet_tests::workdir::Invocation;

use crate::common::*;

/// Gives a command the user's own cargo set-up, a Rust with the Wasm target, and a target folder
/// that outlives the test.
pub fn with_rust(mut command: Invocation, project: PathBuf) -> Invocation {
    let setting =
        |name| env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: run scripts/test"));
    command
        .0
        .envs(env::vars_os())
        .env_remove("RUSTC")
        .env_remove("CARGO");
    command
        .env("PATH", setting("INFORMLET_WASM_PATH"))
        .env("CARGO_TARGET_DIR", setting("WASM_TARGET_DIR"))
        .current_dir(project)
        .patience(Duration::from_secs(900))
}

/// Makes, tests and builds a project, as its README tells a new author to.
#[track_caller]
fn build_new(dir: &Workdir, name: &str, flags: &str) {
    dir.run(&format!("plugin new {name} {flags}")).exits(0);
    let manifest = dir.read(&format!("{name}/Cargo.toml")).unwrap();
    assert!(
        !manifest.contains(repository("").to_str().unwrap()),
        "{manifest}"
    );

    let tests = with_rust(dir.program("cargo").args(["test"]), dir.path(name))
        .finish()
        .exits(0);
    assert!(
        tests
            .stdout
            .lines()
            .any(|line| line.starts_with("test ") && line.ends_with("... ok")),
        "{tests}"
    );
    with_rust(dir.informlet("plugin build"), dir.path(name))
        .finish()
        .exits(0);
    let size = dir
        .path(format!("{name}/{name}.wasm"))
        .metadata()
        .unwrap()
        .len();
    assert!(size < 250_000, "{size} bytes");
}

#[test]
fn a_new_handler_and_a_new_filter_pass_their_tests_build_and_run() {
    let dir = Workdir::new();
    build_new(&dir, "my-handler", "");
    let args = "my-handler/my-handler.wasm --from my-handler/sample.yaml";
    assert_ne!(dir.run(&format!("run {args}")).exits(0).stdout, "");
    dir.run(&format!("plugin test {args} --update")).exits(0);

    build_new(&dir, "my-filter", "--filter");
    dir.run("plugin inspect my-filter/my-filter.wasm")
        .exits(0)
        .prints(&["my-filter", "filter"]);
    dir.write(
        "informlet.yaml",
        FEED.replace("ConfigMap", "Pod") + "    filters: [{plugin: ./my-filter/my-filter.wasm}]\n",
    );
    let kept = dir
        .run("run -c informlet.yaml --from my-filter/sample.yaml")
        .exits(0)
        .records();
    assert_eq!(
        summaries(&kept, &["type", "name"]),
        ["added web", "updated web"]
    );
}

#[test]
fn new_overwrites_nothing_and_takes_no_odd_name() {
    let dir = Workdir::new();
    dir.write("taken/Cargo.toml", "mine");
    dir.run("plugin new taken").exits(2).complains(&["taken"]);
    dir.informlet("plugin new")
        .args(["two \"words\""])
        .finish()
        .exits(2)
        .complains(&["cannot be the name"]);
    assert_eq!(dir.read("taken/Cargo.toml").unwrap(), "mine");
    assert_eq!(dir.list("."), ["home", "taken"]);
}

#[test]
fn build_outside_a_project_says_so() {
    let dir = Workdir::new();
    with_rust(dir.informlet("plugin build"), dir.path(""))
        .finish()
        .exits(2)
        .complains(&["Cargo.toml"]);
}

#[test]
fn a_missing_wasm_target_gets_the_command_that_adds_it() {
    let dir = Workdir::new();
    dir.run("plugin new lacking").exits(0);
    // The real compiler, with an empty sysroot when it builds for Wasm.
    let rustc = format!(
        "#!/bin/sh\nPATH=$INFORMLET_WASM_PATH\ncase \"$*\" in *wasm32*) set -- --sysroot {} \"$@\";; esac\nexec rustc \"$@\"\n",
        dir.path("home").display()
    );
    dir.write("bin/rustc", rustc);
    fs::set_permissions(dir.path("bin/rustc"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        dir.path("bin").display(),
        env::var("INFORMLET_WASM_PATH").unwrap()
    );
    let build = with_rust(dir.informlet("plugin build"), dir.path("lacking"))
        .env("PATH", path)
        .env("RUSTC", dir.path("bin/rustc"))
        .env("CARGO_TARGET_DIR", dir.path("target"));
    let failed = build
        .finish()
        .complains(&["rustup target add wasm32-unknown-unknown"]);
    assert_ne!(failed.code, Some(0));
}
