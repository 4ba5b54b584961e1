//! `--version`, `completions` and `schema`.

use informlet_tests::prelude::*;

#[test]
fn the_version_is_the_crates() {
    let printed = Workdir::new().run("--version").exits(0).stdout;
    assert_eq!(
        printed,
        format!("informlet {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let dir = Workdir::new();
    dir.write("completions", dir.run("completions bash").exits(0).stdout);
    let script = r#"source ./completions
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _informlet informlet "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, completed) in [("redr", "redrive\n"), ("run --plugin-d", "--plugin-dir\n")] {
        let bash = dir
            .program("bash")
            .args(["-c", script, "bash", "informlet"]);
        assert_eq!(bash.args(typed.split(' ')).finish().stdout, completed);
    }
    for shell in ["zsh", "fish"] {
        let script = dir.run(&format!("completions {shell}")).exits(0);
        script.prints(&["redrive", "plugin-dir"]);
    }
    dir.run("completions teletype")
        .exits(2)
        .complains(&["teletype", "bash"]);
}

#[test]
fn an_outside_validator_accepts_the_examples_by_the_schema_and_finds_errors() {
    let dir = Workdir::new();
    dir.write("schema.json", dir.run("schema").exits(0).stdout);
    let check = || {
        dir.program("check-jsonschema")
            .args(["--schemafile", "schema.json"])
    };
    let jobs = repository("examples").read_dir().unwrap();
    let files = jobs.map(|job| job.unwrap().path().join("informlet.yaml"));
    let files = Vec::from_iter(files.filter(|file| file.exists()));
    assert!(files.len() > 3, "{files:?}");
    check().args(files).finish().exits(0);

    let errors = "{plugin: hosts, alow: {}, runOn: somewhere, retries: many}";
    dir.write("bad.yaml", format!("pipelines: {{dns: {errors}}}"));
    check()
        .args(["bad.yaml"])
        .finish()
        .exits(1)
        .prints(&["alow", "runOn", "retries"]);
}
