//! A Pipeline reaches nothing of the host's machine, and can only lower its limits.

use std::time::Duration;

use informlet_tests::kinds::PIPELINE;

use super::*;

/// An install whose definition of a Pipeline takes anything, as that of another release may.
fn install_that_prunes_nothing() -> Install {
    let cluster = Cluster::start();
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1alpha1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": anything},
    });
    let spec = json!({
        "group": "informlet.dev", "scope": "Namespaced", "versions": [version],
        "names": {"kind": "Pipeline", "plural": "pipelines"},
    });
    cluster
        .apply(&object("CustomResourceDefinition", "pipelines.informlet.dev").with("spec", spec));
    wait_until("Pipelines to be served", || {
        cluster.client().get(&PIPELINE.path("")).unwrap().status == 200
    });
    Install::on(Arc::new(cluster))
}

#[test]
fn the_host_refuses_each_closed_key_whatever_the_server_lets_through() {
    let install = install_that_prunes_nothing();
    let receiver = Receiver::start();
    let (url, nats) = (
        receiver.url(),
        format!("nats://{}", receiver.listener.addr()),
    );
    let _host = install.start(&format!("{MANY}, urls: ['{url}', '{nats}/t']"), "");
    let team = install.reading_team();
    let http = |keys: &str| format!("allow: {{http: {{chat: {{url: '{url}', {keys}}}}}}}");
    let bus = |keys: &str| {
        format!("allow: {{nats: {{bus: {{url: '{nats}', subjects: [t.a], {keys}}}}}}}")
    };
    let mut cases = Vec::new();
    let mut refuse = |keys: &str, words: [&'static str; 2]| {
        cases.push((format!("{CHANGES}, {keys}"), words.to_vec()));
    };
    for (keys, path) in [
        ("allow: {dir: out}", "spec.allow.dir"),
        ("allow: {adoptFiles: true}", "spec.allow.adoptFiles"),
        ("allow: {xds: true}", "spec.allow.xds"),
        ("check: {command: [touch, ran, '{file}']}", "spec.check"),
        ("reload: {command: [touch, ran]}", "spec.reload"),
        ("runOn: all", "spec.runOn"),
        (&http("proxy: env"), "spec.allow.http.chat.proxy"),
        (&http("tls: {caFile: ca}"), "spec.allow.http.chat.tls"),
        (&http("tls: {serverName: a}"), "spec.allow.http.chat.tls"),
        (
            &bus("credentialsFile: a"),
            "spec.allow.nats.bus.credentialsFile",
        ),
        (&bus("tls: {certFile: a}"), "spec.allow.nats.bus.tls"),
    ] {
        refuse(keys, ["only for the host's own", path]);
    }
    for (keys, path) in [
        (
            http("headers: {A: {fromEnv: HOME}}"),
            "spec.allow.http.chat.headers.A",
        ),
        (
            http("basicAuth: {username: a, password: {fromFile: informlet.yaml}}"),
            "spec.allow.http.chat.basicAuth.password",
        ),
        (bus("token: {fromEnv: HOME}"), "spec.allow.nats.bus.token"),
    ] {
        refuse(&keys, ["cannot read the host's variables or files", path]);
    }
    refuse("state: {dir: out}", ["cluster", "spec.state.dir"]);
    refuse("resinc: 1h", ["did you mean `resync`", "spec.resinc"]);
    // These would be read as the keys of a mapping in their order.
    refuse("allow: [out]", ["a list is not expected", "spec.allow"]);
    refuse("state: [out]", ["a list is not expected", "spec.state"]);
    refuse(
        &http("headers: {A: [HOME]}"),
        ["a list is not expected", "headers.A"],
    );
    refuse(
        "config: {vars: {a: {fromSecret: {name: a, key: b, namespace: c}}}}",
        ["`fromSecret` takes", "spec.config.vars.a"],
    );
    let filters = vec!["{plugin: filter}"; 65].join(", ");
    refuse(
        &format!("filters: [{filters}]"),
        ["more than 64", "spec.filters"],
    );
    assert_each_refused(&team, &cases);

    assert!(!install.dir.path("out").exists() && !install.dir.path("ran").exists());
    assert_eq!(receiver.paths(), [""; 0]);
}

#[test]
fn a_pipeline_names_no_file_or_variable_and_its_errors_point_into_its_spec() {
    let install = Install::new();
    install.dir.write("own.wasm", plugins::bundled("changes"));
    let (_host, team) = (install.start(MANY, ""), install.reading_team());
    let cases = [
        (
            "plugin: ./own.wasm".to_owned(),
            vec!["cannot run a file", "spec.plugin"],
        ),
        (
            format!("{CHANGES}, filters: [{{plugin: own.wasm}}]"),
            vec!["cannot run a file", "spec.filters[0].plugin"],
        ),
        (
            format!("{CHANGES}, config: {{vars: {{a: [{{fromEnv: HOME}}]}}}}"),
            vec!["spec.config.vars.a[0].fromEnv", "fromSecret"],
        ),
        (
            format!(
                "{CHANGES}, filters: [{{plugin: filter, config: {{a: {{fromFile: informlet.yaml}}}}}}]"
            ),
            vec!["spec.filters[0].config.a.fromFile", "fromSecret"],
        ),
        (
            "plugin: files, watch: [{kind: ConfigMap}]".to_owned(),
            vec!["needs to", "no Pipeline can"],
        ),
        ("plugin: zzz".to_owned(), vec!["unknown plugin", "oci://"]),
        ("plugin: changes".to_owned(), vec!["no kind to watch"]),
        (
            "plugin: changes, watch: [{kind: ConfigMap}, {kind: ConfigMpa}]".to_owned(),
            vec!["ConfigMpa", "spec.watch[1].kind"],
        ),
        (
            format!("{CHANGES}, config: {{webhok: chat}}"),
            vec!["did you mean `webhook`", "spec.config.webhok"],
        ),
        (
            format!("{CHANGES}, config: {{webhook: chat}}"),
            vec!["allow: { http: { chat", "to the Pipeline's spec"],
        ),
    ];
    let said = assert_each_refused(&team, &cases);
    let folder = install.dir.path("").display().to_string();
    for word in [folder.trim_end_matches('/'), "-c file", "--", ".wasm"] {
        assert!(!said.contains(word), "{word} in {said}");
    }
}

#[test]
fn limits_can_be_lowered_and_not_raised() {
    let install = Install::new();
    let _host = install.start("limits: {memory: 48Mi, concurrency: 2}", "");
    let team = install.reading_team();
    let cases = [
        ("backlog: 10001", ["spec.backlog", "at most 10000"]),
        ("concurrency: 3", ["spec.concurrency", "at most 2"]),
        ("resync: 59s", ["spec.resync", "at least 1m"]),
        ("limits: {memory: 49Mi}", ["spec.limits.memory", "48 MiB"]),
        (
            "limits: {timeout: 6s}",
            ["spec.limits.timeout", "at most 5s"],
        ),
        (
            "limits: {series: 1001}",
            ["spec.limits.series", "at most 1000"],
        ),
    ];
    let cases = cases.map(|(keys, words)| (format!("{CHANGES}, {keys}"), words.to_vec()));
    assert_each_refused(&team, &cases);

    let most = "backlog: 10000, concurrency: 2, resync: 1m, limits: {memory: 48Mi, timeout: 5s, series: 1000}";
    team.apply("most", format!("{{{CHANGES}, {most}}}"));
    team.wait_ready("most");
}

#[test]
fn a_reconciler_gets_no_more_calls_at_once_than_a_tenant_may_have() {
    let (install, probe) = (Install::new(), Published::fixture("probe"));
    // The requests that are open, the most that were, and all so far.
    let counts = Arc::new(Mutex::new((0, 0, 0)));
    let counted = counts.clone();
    let slow = Listener::http(move |_, connection| {
        let change = |by: i32| {
            let (open, most, all) = &mut *counted.lock().unwrap();
            *open += by;
            (*most, *all) = (i32::max(*open, *most), *all + by.max(0));
        };
        change(1);
        std::thread::sleep(Duration::from_millis(100));
        change(-1);
        connection.respond(200, &[], b"")
    });
    let tenants = format!("limits: {{concurrency: 2}}, urls: ['{}']", slow.url());
    let (_host, team) = (
        install.start(&tenants, &probe.registries),
        install.reading_team(),
    );
    for index in 0..12 {
        team.create(config_map(&format!("map-{index}"), "send slow"));
    }
    let answer = "{stateless: true, reconciles: true, watches: [{kind: ConfigMap}]}";
    let allow = format!("{{http: {{slow: {{url: '{}'}}}}}}", slow.url());
    let plugin = &probe.plugin;
    team.apply(
        "probe",
        format!("{{plugin: {plugin}, config: {{answer: {answer}}}, allow: {allow}}}"),
    );

    wait_until("all requests", || counts.lock().unwrap().2 >= 12);
    let (_, most, _) = *counts.lock().unwrap();
    assert!(most <= 2, "{most}");
}

#[test]
fn a_spec_that_is_too_large_or_too_deep_is_refused() {
    let install = Install::new();
    let (_host, team) = (install.start("", ""), install.reading_team());
    let with_vars = |value: String| format!("{CHANGES}, config: {{vars: {{a: {value}}}}}");
    let references = vec!["{fromSecret: {name: a, key: b}}"; 33].join(", ");
    let cases = [
        (with_vars("x".repeat(129 * 1024)), vec!["limit of 128 KiB"]),
        (
            with_vars("[".repeat(64) + &"]".repeat(64)),
            vec!["more than 64 levels"],
        ),
        (with_vars(format!("[{references}]")), vec!["more than 32"]),
    ];
    assert_each_refused(&team, &cases);
}

#[test]
fn a_mistake_under_tenants_is_found_when_the_file_is_read() {
    let dir = Workdir::new();
    let validate = |keys: &str| {
        dir.write("informlet.yaml", format!("tenants:\n  {keys}\n"));
        dir.run("validate -c informlet.yaml")
    };
    for (selector, why) in [("''", "empty"), ("'a in b'", "selector")] {
        let refused = validate(&format!("namespaceSelector: {selector}")).exits(2);
        refused.complains(&["tenants.namespaceSelector", why, "informlet.yaml:2"]);
    }
    for (keys, words) in [
        (
            "urls: [hooks.example.com]",
            ["urls[0]", "starts with http://"],
        ),
        (
            "urls: ['https://me:hunter2@example.com']",
            ["urls[0]", "login"],
        ),
        ("urls: ['https://example.com/?a=b']", ["urls[0]", "query"]),
        ("urls: ['https://*.example.com']", ["urls[0]", "wildcard"]),
        (
            "urls: ['http://hook.NAMESPACE.svc']",
            ["urls[0]", "only in its path"],
        ),
        (
            "urls: ['nats://nats:4222']",
            ["urls[0]", "how subjects begin"],
        ),
        ("urls: ['nats://nats:4222/$JS']", ["urls[0]", "NATS itself"]),
        (
            "urls: ['nats://nats:4222/teams.']",
            ["urls[0]", "empty token"],
        ),
        ("limits: {pipelines: 0}", ["limits.pipelines", "at least 1"]),
        ("limits: {concurrency: 0}", ["limits.concurrency", "from 1"]),
        ("limits: {memory: 128}", ["limits.memory", "at least 1Mi"]),
        ("limits: {state: 1Gi}", ["limits.state", "64 MiB"]),
    ] {
        let refused = validate(&format!("namespaceSelector: '*'\n  {keys}")).exits(2);
        let refused = refused.complains(&words).complains(&["informlet.yaml:3"]);
        assert!(!refused.output().contains("hunter2"));
    }
    let urls = "['https://example.com/NAMESPACE/', 'tls://nats/teams.NAMESPACE']";
    validate(&format!("namespaceSelector: '*'\n  urls: {urls}")).exits(0);
}
