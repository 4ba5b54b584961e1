//! Runs the real jq.

use std::ffi::OsString;
use std::io::{Seek, Write};
use std::process::Command;
use std::sync::LazyLock;

/// jq's exit code for an expression that it refuses.
const REFUSED: i32 = 3;

/// The `jq` on `PATH` is not used, since it is often an older one.
static PROGRAM: LazyLock<OsString> = LazyLock::new(|| {
    let program = std::env::var_os("INFORMLET_JQ")
        .expect("set INFORMLET_JQ to the path of jq 1.8, as scripts/test does");
    let output = Command::new(&program).arg("--version").output();
    let version = String::from_utf8(output.expect("INFORMLET_JQ cannot be run").stdout).unwrap();
    assert!(version.starts_with("jq-1.8"), "INFORMLET_JQ is {version}");
    program
});

/// The outputs of `code` for each JSON value in `inputs`, as compact JSON. An input for which it
/// fails has no more outputs. `None` means that jq refuses the code.
pub fn jq(code: &str, inputs: &str) -> Option<Vec<String>> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(inputs.as_bytes()).unwrap();
    stdin.rewind().unwrap();
    let output = Command::new(&*PROGRAM)
        .env_clear()
        .env("TZ", "UTC")
        .args(["--compact-output", "--", code])
        .stdin(stdin)
        .output()
        .unwrap();
    let exit_code = output.status.code();
    assert!(exit_code.is_some(), "jq crashed on {code}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    (exit_code != Some(REFUSED)).then(|| stdout.lines().map(String::from).collect())
}
