//! The kind Pipeline, as the API server and kubectl know it.

use super::*;

#[test]
fn kubectl_explains_the_keys_in_the_words_of_the_configuration() {
    let team = Install::new().team();
    wait_until("the schema to be published", || {
        team.kubectl("explain pipeline.spec").code == Some(0)
    });
    let http = team.kubectl("explain pipeline.spec.allow.http").exits(0);
    let http = http.prints(&["basicAuth", "perSecond", "How long one request may take"]);
    assert!(!http.stdout.contains("proxy"), "{}", http.stdout);
    let url = team.kubectl("explain pipeline.spec.allow.http.url");
    url.exits(0).prints(&["A string", "fromSecret"]);
    let status = team.kubectl("explain pipeline.status").exits(0);
    status.prints(&["deadLetters", "conditions"]);
}

#[test]
fn the_definition_offers_nothing_that_only_a_file_has() {
    let definition = Workdir::new().run("manifests --crd").exits(0).stdout;
    for word in [
        "fromEnv", "fromFile", ".wasm", "dropped", "folder", "runOn", "proxy", "caFile", "dir:",
    ] {
        assert!(!definition.contains(word), "{word}");
    }
}

#[test]
fn the_server_refuses_a_misspelt_or_closed_key_at_any_depth() {
    let team = Install::new().team();
    let http = |keys: &str| format!("allow: {{http: {{chat: {{{keys}}}}}}}");
    for (keys, path) in [
        ("resinc: 1h".to_owned(), "spec.resinc"),
        ("runOn: all".to_owned(), "spec.runOn"),
        ("state: {dir: here}".to_owned(), "spec.state"),
        ("state: clutser".to_owned(), "spec.state"),
        ("allow: {dir: here}".to_owned(), "spec.allow.dir"),
        (
            "watch: [{kind: Pod, lables: a}]".to_owned(),
            "spec.watch[0].lables",
        ),
        (
            "allow: {patch: [{kind: Pod, fields: [a], namespace: b}]}".to_owned(),
            "spec.allow.patch[0].namespace",
        ),
        (http("url: a, proxy: env"), "spec.allow.http.chat.proxy"),
        (http("url: {fromEnv: A}"), "spec.allow.http.chat.url"),
        (
            http("url: {fromSecret: {name: a, key: b}, fromFile: c}"),
            "spec.allow.http.chat.url",
        ),
        (
            http("url: {fromSecret: {name: a, key: b, namespace: c}}"),
            "spec.allow.http.chat.url.fromSecret.namespace",
        ),
    ] {
        let object = format!(
            "apiVersion: informlet.dev/v1alpha1\nkind: Pipeline\nmetadata: {{name: a}}\nspec: {{plugin: changes, {keys}}}"
        );
        let refused = team.kubectl_with("apply -f -", &object).exits(1);
        refused.complains(&[path]);
    }
    assert_eq!(team.pipeline("a"), None);
}

#[test]
fn the_server_keeps_any_settings_and_both_forms_of_a_credential() {
    let team = Install::new().team();
    let from_secret = json!({"fromSecret": {"name": "chat", "key": "token"}});
    let spec = json!({
        "plugin": "changes",
        "suspend": true,
        "state": "none",
        "config": {"any": [{"depth": 1.5}], "token": from_secret},
        "filters": [{"plugin": "filter", "config": {"any": true}}],
        "allow": {"http": {"chat": {"url": "text", "headers": {"Authorization": from_secret}}}},
    });
    assert_eq!(team.apply("kept", &spec)["spec"], spec);
}

#[test]
fn a_name_has_up_to_63_characters_and_may_have_dots() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.reading_team());
    let spec = format!("{{{CHANGES}}}");
    let refused = team.try_apply(&"a".repeat(64), &spec);
    assert!(
        mentions(&refused.body, &["metadata.name", "63"]),
        "{refused:?}"
    );

    let longest = format!("1.{}", "a".repeat(61));
    team.apply(&longest, &spec);
    team.wait_ready(&longest);
}
