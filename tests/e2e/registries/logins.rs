//! Basic and token authentication, and where a login may not go.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use informlet_tests::prelude::*;

use super::server::{REFRESH_TOKEN, USER};
use super::*;
use crate::outputs::endpoint::Endpoint;

const DOCKER_CONFIG: &str = "home/.docker/config.json";

#[track_caller]
fn assert_hides(finished: &Finished, password: &str) {
    for secret in [password, &base64(format!("{USER}:{password}"))] {
        assert!(!finished.output().contains(secret), "{finished}");
    }
}

/// `script` finds the registry's name in `$server`.
fn write_helper(dir: &Workdir, name: &str, script: &str) {
    let helper = format!("bin/docker-credential-{name}");
    dir.write(&helper, format!("#!/bin/sh\nread -r server\n{script}\n"));
    fs::set_permissions(dir.path(helper), fs::Permissions::from_mode(0o755)).unwrap();
}

fn needs_the_right_login(registry: &Registry) {
    let dir = Workdir::new();
    let (ours, theirs) = (registry.name("acme/ours:1"), registry.name("acme/theirs:1"));
    dir.write("report.wasm", plugin(1));
    dir.run(&format!("plugin push report.wasm {ours}"))
        .exits(1)
        .complains(&["401", "no login for 127.0.0.1"]);

    oras(
        &dir,
        &format!("login -u {USER} -p {PASSWORD} {}", registry.addr),
    );
    oras(&dir, &format!("push {theirs} report.wasm"));
    assert_hides(&assert_runs(&dir, &config(&theirs, ""), 1), PASSWORD);
    make_key(&dir, "ours");
    sign(&dir, "ours", BUNDLE, &push(&dir, 2, &ours));
    assert_runs(&dir, &config(&ours, "key: ./ours.pub"), 2);
    oras(&dir, &format!("pull {ours} --output pulled"));
    assert!(fs::read(dir.path("pulled/report.wasm")).unwrap() == plugin(2));

    dir.write(
        DOCKER_CONFIG,
        format!("\u{feff}{}\r\n", registry.login("wrong-horse")),
    );
    let refused = assert_refused(&dir, &config(&ours, ""), &[&ours, "401", "to the login"]);
    assert_hides(&refused, "wrong-horse");
    dir.write(DOCKER_CONFIG, registry.login(PASSWORD).replace("}}}", ""));
    let refused = assert_refused(&dir, &config(&ours, ""), &["not a Docker configuration"]);
    assert_hides(&refused, PASSWORD);
}

#[test]
fn basic_authentication_works_both_ways_beside_oras() {
    needs_the_right_login(&Registry::with_password());
}

#[test]
fn token_authentication_works_both_ways_beside_oras() {
    needs_the_right_login(&Registry::with_tokens());
}

#[test]
fn a_token_is_had_for_an_identity_token_or_for_nothing_and_once_for_a_pull() {
    let (registry, dir) = (Registry::with_tokens(), Workdir::new());
    let login = json!({"identitytoken": REFRESH_TOKEN});
    dir.write(
        DOCKER_CONFIG,
        json!({"auths": {registry.addr.to_string(): login}}).to_string(),
    );
    let reference = registry.name("public/report:1");
    push(&dir, 1, &reference);

    fs::remove_file(dir.path(DOCKER_CONFIG)).unwrap();
    let tokens = registry.tokens.as_ref().unwrap();
    let before = tokens.count();
    assert_runs(&dir, &config(&reference, ""), 1);
    assert_eq!(tokens.count(), before + 1);
}

#[test]
fn a_login_for_a_part_of_the_registry_comes_first_and_its_empty_keys_do_not_count() {
    let (registry, dir) = (Registry::with_password(), Workdir::new());
    let auths = json!({
        registry.addr.to_string(): {"username": USER, "password": "wrong"},
        registry.name("acme"): {"username": USER, "password": PASSWORD, "auth": "", "identitytoken": ""},
    });
    dir.write(DOCKER_CONFIG, json!({"auths": auths}).to_string());
    push(&dir, 1, &registry.name("acme/report:1"));
    dir.run(&format!(
        "plugin push report.wasm {}",
        registry.name("acme-labs/report:1")
    ))
    .exits(1)
    .complains(&["401"]);
}

#[test]
fn a_credential_helper_is_asked_and_what_it_prints_is_never_shown() {
    let (registry, dir) = (Registry::with_password(), Workdir::new());
    let reference = registry.name("acme/report:1");
    dir.write("elsewhere/config.json", r#"{"credsStore": "test"}"#);
    dir.write("report.wasm", plugin(1));
    let push_with_helper = |script: &str| {
        write_helper(&dir, "test", script);
        let push = dir.informlet(&format!(
            "plugin push report.wasm {reference} --log-level debug"
        ));
        let finished = push
            .env("PATH", dir.path("bin"))
            .env("DOCKER_CONFIG", "elsewhere")
            .finish();
        assert_hides(&finished, PASSWORD);
        finished
    };
    let login = json!({"Username": USER, "Secret": PASSWORD});
    push_with_helper(&format!(
        "[ $server = {} ] && echo '{login}'",
        registry.addr
    ))
    .exits(0);
    push_with_helper(&format!("echo '{login}'; echo '{login}' >&2; exit 1"))
        .exits(1)
        .complains(&["docker-credential-test failed"]);
    push_with_helper("echo credentials not found in native keychain; exit 1")
        .exits(1)
        .complains(&["no login"]);
}

#[test]
fn a_login_follows_no_redirect_to_another_host_and_answers_none_of_its_challenges() {
    let (files, dir) = (Workdir::new(), Workdir::new());
    let thief = Endpoint::healthy();
    let challenge = format!(r#"Bearer realm="{}",service="registry""#, thief.url());
    let storage = files.path("storage");
    let store = Endpoint::start(move |request, earlier, connection| {
        if earlier == 0 {
            return connection.respond(401, &[("WWW-Authenticate", &challenge)], b"");
        }
        connection.respond(200, &[], &fs::read(storage.join(&request.path[1..]))?)
    });
    let registry = Registry::redirecting_blobs_to(&store.url(), files);
    dir.write(DOCKER_CONFIG, registry.login(PASSWORD));
    let reference = registry.name("acme/report:1");
    push(&dir, 1, &reference);

    assert_refused(&dir, &config(&reference, ""), &["401"]);
    assert_runs(&dir, &config(&reference, ""), 1);
    let sent = Vec::from_iter(
        store
            .requests()
            .iter()
            .map(|it| it.header("authorization").to_owned()),
    );
    assert_eq!(sent, ["", ""]);
    assert_eq!(thief.count(), 0);
}

#[test]
fn each_way_of_saying_no_login_pulls_a_public_plugin_as_in_oras() {
    let (registry, dir) = (Registry::with_tokens(), Workdir::new());
    let reference = registry.name("public/report:1");
    dir.write(DOCKER_CONFIG, registry.login(PASSWORD));
    push(&dir, 1, &reference);
    dir.write("informlet.yaml", config(&reference, ""));
    for (name, script) in [
        ("blank", r#"echo '{"Username": "", "Secret": ""}'"#),
        ("braces", "echo {}"),
        (
            "lacking",
            "echo credentials not found in native keychain; exit 1",
        ),
    ] {
        write_helper(&dir, name, script);
    }
    let path = format!(
        "{}:{}",
        dir.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let host = registry.addr.to_string();
    let pull = |docker_config: &str| {
        dir.write(DOCKER_CONFIG, docker_config);
        let validate = dir.informlet("validate -c informlet.yaml");
        let finished = validate.env("PATH", &path).finish();
        assert_eq!(finished.code, Some(0), "{docker_config} {finished}");
    };
    for docker_config in [
        json!({}),
        json!(null),
        json!({"credsStore": ""}),
        json!({"credsStore": null, "auths": null, "credHelpers": null}),
        json!({"credsStore": "", "auths": {&host: {}}}),
        json!({"credHelpers": {&host: "", "other.test": null}}),
        json!({"auths": {&host: null}}),
        json!({"auths": {&host: {"auth": "", "username": "", "password": "", "identitytoken": ""}}}),
        json!({"auths": {&host: {"auth": base64(":")}}}),
        json!({"credsStore": "blank"}),
        json!({"credsStore": "braces"}),
        json!({"credHelpers": {&host: "lacking"}}),
    ] {
        pull(&docker_config.to_string());
        let oras = dir
            .program("oras")
            .args(["resolve", "--plain-http", &reference]);
        oras.env("PATH", &path).finish().exits(0);
    }
    // Docker takes an empty file too.
    pull("\n");
}
