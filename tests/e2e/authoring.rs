//! `plugin new`, `plugin build` and `plugin update`, outside the repository and with only the binary.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use informlet_tests::prelude::*;
use informlet_tests::workdir::Invocation;

use crate::common::*;
use crate::languages::compiled;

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

/// Gives a command the user's own set-up of Go and of pip. Go may fetch nothing.
pub fn with_stock_tools(command: Invocation, project: PathBuf) -> Invocation {
    with_rust(command, project)
        .env("GOPROXY", "off")
        .env("GOTOOLCHAIN", "local")
        .env("COMPONENTIZE_PY", "")
}

/// Makes, tests and builds a project, as `plugin new` tells a new author to.
#[track_caller]
fn build_new(dir: &Workdir, name: &str, flags: &str, passed: &str) -> Vec<u8> {
    let made = dir
        .run(&format!("plugin new {name} {flags}"))
        .exits(0)
        .stdout;
    let test_command = made.lines().rev().nth(1).unwrap();
    let [program, args @ ..] = &Vec::from_iter(test_command.split_whitespace())[..] else {
        panic!("{made}");
    };
    let run = |command| with_stock_tools(command, dir.path(name)).finish().exits(0);
    let tests = run(dir.program(program).args(args));
    assert!(tests.output().contains(passed), "{tests}");
    if *program == "go" {
        run(dir.program("go").args(["vet"]));
    }
    let built = run(dir.informlet("plugin build"));
    assert!(!built.stderr.contains("plugin update"), "{built}");
    compiled(fs::read(dir.path(format!("{name}/{name}.wasm"))).unwrap())
}

/// `passed` is what that language's test command prints for a test that has passed.
fn new_projects_pass_their_tests_build_and_run(flags: &str, passed: &str, most_bytes: usize) {
    let dir = Workdir::new();
    let size = build_new(&dir, "my-handler", flags, passed).len();
    assert!(size < most_bytes, "{size} bytes");
    let args = "my-handler/my-handler.wasm --from my-handler/sample.yaml";
    let records = dir
        .run(&format!("run {args} --set selector=team"))
        .exits(0)
        .records();
    assert_eq!(
        summaries(&records, &["pod", "images"]),
        [r#"shop/web ["web:1"]"#, r#"shop/web ["web:2"]"#]
    );
    dir.run(&format!("plugin test {args} --update")).exits(0);

    build_new(&dir, "my-filter", &format!("{flags} --filter"), passed);
    dir.run("plugin inspect my-filter/my-filter.wasm")
        .exits(0)
        .prints(&["my-filter", "a filter"]);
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
fn new_rust_projects_pass_their_tests_build_and_run() {
    new_projects_pass_their_tests_build_and_run("", "1 passed", 250_000);
}

#[test]
fn new_go_projects_pass_their_tests_build_and_run() {
    new_projects_pass_their_tests_build_and_run("--lang go", "PASS", 5_000_000);
}

#[test]
#[ignore = "it takes minutes, so scripts/check-release runs it"]
fn new_python_projects_pass_their_tests_build_and_run() {
    new_projects_pass_their_tests_build_and_run("--lang python", "Ran 1 test", 25_000_000);
}

#[test]
fn a_go_module_that_is_built_as_a_program_is_told_the_flag_it_lacks() {
    let dir = Workdir::new();
    dir.run("plugin new mine --lang go").exits(0);
    let build = with_stock_tools(dir.program("go"), dir.path("mine"));
    let build = build.env("GOOS", "wasip1").env("GOARCH", "wasm");
    build.args(["build", "-o", "mine.wasm"]).finish().exits(0);
    dir.run("plugin inspect mine/mine.wasm")
        .exits(2)
        .complains(&["-buildmode=c-shared"]);
}

#[test]
fn update_replaces_the_sdk_and_nothing_else() {
    for (language, own, sdk_file) in [
        ("rust", "src/lib.rs", "sdk/src/context.rs"),
        ("go", "main.go", "sdk/handler/context.go"),
        ("python", "plugin.py", "informlet/_context.py"),
    ] {
        let dir = Workdir::new();
        dir.run(&format!("plugin new mine --lang {language}"))
            .exits(0);
        let update = || {
            dir.informlet("plugin update")
                .current_dir(dir.path("mine"))
                .finish()
        };
        update().exits(0).prints(&["already"]);

        let [own, sdk_file] = [own, sdk_file].map(|path| format!("mine/{path}"));
        let (current, obsolete) = (dir.read(&sdk_file), format!("{sdk_file}.obsolete"));
        for path in [&own, &sdk_file, &obsolete] {
            dir.write(path, "old");
        }
        update().exits(0).prints(&["replaced"]);
        assert_eq!(dir.read(&sdk_file), current);
        assert_eq!(
            (dir.read(&own).unwrap(), dir.read(&obsolete)),
            ("old".into(), None)
        );
    }

    let dir = Workdir::new();
    dir.write("Cargo.toml", "");
    dir.write("sdk/Cargo.toml", "[package]\nname = \"someone-elses\"\n");
    dir.run("plugin update")
        .exits(2)
        .complains(&["not a copy of the SDK"]);
    assert_eq!(dir.list("sdk"), ["Cargo.toml"]);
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
