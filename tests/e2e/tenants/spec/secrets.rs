//! `fromSecret`.

use super::*;

fn from_secret(name: &str) -> Value {
    json!({"fromSecret": {"name": name, "key": "value"}})
}

/// All that the host and the cluster show of the team's Pipeline `name`.
fn all_that_is_shown(host: &Host, team: &Team, name: &str) -> String {
    let of_cluster = json!([team.pipeline(name), team.events(name)]);
    let of_host = json!([
        host.logs_with(&[]),
        host.status(),
        host.get("/metrics").body
    ]);
    format!("{of_cluster}{of_host}")
}

#[test]
fn a_secret_fills_a_url_a_header_a_login_and_a_setting() {
    let (install, receiver) = (Install::new(), Receiver::start());
    let _host = install.start(&format!("urls: ['{}']", receiver.url()), "");
    let team = install.reading_team();
    team.allow("get", "secrets");
    for (name, value) in [
        ("url", &*format!("{}/hook\n", receiver.url())),
        ("header", "on-one-line\r\n"),
        ("password", "open-sesame\n"),
        ("setting", "two\nlines\n"),
    ] {
        team.create(secret(name, value));
    }
    let grant = json!({
        "url": from_secret("url"),
        "headers": {"X-Token": from_secret("header")},
        "basicAuth": {"username": "me", "password": from_secret("password")},
    });
    let config =
        json!({"webhook": "chat", "body": "$vars", "vars": {"deep": [from_secret("setting")]}});
    let spec = json!({
        "plugin": "changes", "watch": [{"kind": "ConfigMap"}],
        "config": config, "allow": {"http": {"chat": grant}},
    });
    team.apply("poster", spec);
    team.create(config_map("a", "1"));

    let request = wait_for("a request", || receiver.requests().pop());
    assert_eq!(request.path, "/hook");
    assert_eq!(request.header("x-token"), "on-one-line");
    let login = format!("Basic {}", base64("me:open-sesame"));
    assert_eq!(request.header("authorization"), login);
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    assert_eq!(body, json!({"deep": ["two\nlines\n"]}));
}

#[test]
fn a_secret_logs_in_to_nats() {
    let install = Install::new();
    let nats = Nats::with_login("authorization { token: open-sesame }", || {
        async_nats::ConnectOptions::with_token("open-sesame".to_owned())
    });
    nats.create_stream("teams", &["teams.>"]);
    let _host = install.start(&format!("urls: ['{}/teams']", nats.url()), "");
    let team = install.reading_team();
    team.allow("get", "secrets");
    team.create(secret("url", &nats.url()));
    team.create(secret("token", "open-sesame\n"));
    team.create(config_map("a", "1"));
    let grant =
        json!({"url": from_secret("url"), "token": from_secret("token"), "subjects": ["teams.a"]});
    let config = "{nats: bus, subject: teams.a}";
    team.apply(
        "bus",
        format!("{{{CHANGES}, config: {config}, allow: {{nats: {{bus: {grant}}}}}}}"),
    );
    nats.wait_for_messages("teams", 1);
}

#[test]
fn a_value_that_a_server_or_an_error_repeats_is_shown_nowhere() {
    let (install, receiver) = (Install::new(), Receiver::start());
    let host = install.start(&format!("urls: ['{}']", receiver.url()), "");
    let team = install.reading_team();
    team.allow("get", "secrets");
    team.create(secret(
        "url",
        &format!("{}/sesame1path/echo", receiver.url()),
    ));
    team.create(secret("token", "Bearer sesame2token"));
    team.create(secret("setting", "sesame3setting"));
    team.create(config_map("a", "1"));
    let (token, setting) = (from_secret("token"), from_secret("setting"));
    let grant = json!({"url": from_secret("url"), "headers": {"Authorization": token}});
    let config = json!({"webhook": "chat", "body": "$vars", "vars": {"a": setting}});
    let allow = json!({"http": {"chat": grant}});
    team.apply(
        "echoed",
        format!("{{{CHANGES}, config: {config}, allow: {allow}}}"),
    );
    team.apply(
        "misplaced",
        format!("{{{CHANGES}, config: {{types: [{setting}]}}}}"),
    );

    team.wait_not_ready("misplaced", &["spec.config.types[0]", "(hidden)"]);
    host.wait_log(&[&team.key("echoed"), "refused:", "(hidden)"]);
    for name in ["echoed", "misplaced"] {
        let shown = all_that_is_shown(&host, &team, name);
        assert!(!shown.contains("sesame"), "{shown}");
    }
}

#[test]
fn a_value_that_the_plugin_logs_or_crashes_with_is_shown_nowhere() {
    let (install, probe) = (Install::new(), Published::fixture("probe"));
    let (host, team) = (install.start("", &probe.registries), install.reading_team());
    team.allow("get", "secrets");
    team.create(secret("setting", "open-sesame"));
    // The probe's last words end in the object's key, and here those are the secret.
    let last_words = format!("told to panic by {}", team.key("b"));
    team.create(secret("last-words", &last_words));
    let config = json!({"unused": [from_secret("setting"), from_secret("last-words")]});
    team.apply(
        "probe",
        format!("{{plugin: {}, config: {config}}}", probe.plugin),
    );

    team.create(config_map("a", "log my setting is open-sesame"));
    host.wait_log(&["my setting is (hidden)"]);
    team.create(config_map("b", "panic"));
    host.wait_log(&["probe was (hidden)", "unreachable"]);
    team.wait_event("probe", &["/b is being retried", "probe was (hidden)"]);
    team.kubectl("describe pipeline probe")
        .prints(&["unreachable"]);
    let shown = all_that_is_shown(&host, &team, "probe");
    assert!(
        !shown.contains("sesame") && !shown.contains(&last_words),
        "{shown}"
    );
}

#[test]
fn only_a_secret_of_its_own_namespace_can_be_named() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.reading_team());
    let neighbour = install.team();
    neighbour.create(secret("theirs", "open-sesame"));
    team.allow_in("*", "get", "secrets");
    team.create(secret("ours", "open-sesame"));
    let naming = |name: &str, key: &str| {
        let reference = json!({"fromSecret": {"name": name, "key": key}});
        format!("{CHANGES}, config: {{vars: {{a: {reference}}}}}")
    };
    let climbing = format!("../../{}/secrets/theirs", neighbour.namespace);
    let cases = [
        (
            naming("theirs", "value"),
            vec!["theirs", "spec.config.vars.a"],
        ),
        (
            naming(&neighbour.key("theirs"), "value"),
            vec!["not the name of a Secret"],
        ),
        (naming(&climbing, "value"), vec!["not the name of a Secret"]),
        (naming("ours", "absent"), vec!["ours", "absent"]),
    ];
    assert_each_refused(&team, &cases);
}

#[test]
fn a_grant_in_the_hosts_file_cannot_take_a_secret() {
    let dir = Workdir::new();
    let allow = json!({"http": {"chat": {"url": from_secret("chat")}}});
    dir.write(
        "informlet.yaml",
        format!("pipelines: {{own: {{{CHANGES}, allow: {allow}}}}}"),
    );
    let refused = dir.run("validate -c informlet.yaml").exits(2);
    refused.complains(&["fromSecret", "fromEnv"]);
}
