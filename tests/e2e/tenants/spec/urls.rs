//! A Pipeline sends only to what lies under `tenants.urls`.

use super::*;

fn posting_to(grant: &str) -> String {
    format!("{CHANGES}, config: {{webhook: chat}}, allow: {{http: {{chat: {{{grant}}}}}}}")
}

#[test]
fn a_url_must_lie_under_an_entry_by_its_parts_and_not_by_its_text() {
    let (install, open, other) = (Install::new(), Receiver::start(), Receiver::start());
    let urls = format!("urls: ['{}/teams/NAMESPACE/']", open.url());
    let _host = install.start(&format!("{MANY}, {urls}"), "");
    let team = install.reading_team();
    team.create(config_map("a", "1"));
    team.allow("get", "secrets");
    team.create(secret("hook", &format!("{}/private-path", other.url())));
    let (address, path) = (open.listener.addr(), format!("/teams/{}", team.namespace));
    let (base, elsewhere) = (format!("http://{address}{path}"), other.listener.addr());

    let mut cases = Vec::new();
    for (url, why) in [
        (format!("{base}-2/a"), "not open"),
        (format!("http://{address}/teams/other/a"), "not open"),
        (format!("http://{address}/teams"), "not open"),
        (format!("{base}/../other"), "not open"),
        (format!("{base}/%2e%2E/other"), "not open"),
        (format!("{base}\\..\\other"), "not open"),
        (format!("{base}/..%2Fother"), "as another"),
        (format!("{base}/..;/other"), "as another"),
        (format!("{base}/%252e%252e/other"), "as another"),
        (format!("https://{address}{path}"), "not open"),
        (
            format!("http://localhost:{}{path}", address.port()),
            "not open",
        ),
        (format!("http://{elsewhere}{path}"), "not open"),
        (format!("http://{elsewhere}/?{base}"), "not open"),
        (
            format!("http://{address}@{elsewhere}{path}"),
            "user or password",
        ),
    ] {
        let words = vec![why, "spec.allow.http.chat"];
        cases.push((posting_to(&format!("url: '{url}'")), words));
    }
    let from_secret = posting_to("url: {fromSecret: {name: hook, key: value}}");
    cases.push((from_secret, vec!["not open", "tenants.urls"]));
    for header in ["hOst", "Content-Length", "Transfer-Encoding"] {
        let grant = format!("url: '{base}', headers: {{{header}: '1'}}");
        cases.push((posting_to(&grant), vec![header, "the host's to set"]));
    }
    let said = assert_each_refused(&team, &cases);
    assert!(!said.contains("private-path"), "{said}");

    team.apply(
        "open",
        format!("{{{}}}", posting_to(&format!("url: '{base}/a?b=c'"))),
    );
    wait_until("a request", || !open.paths().is_empty());
    assert_eq!(open.paths(), [format!("{path}/a")]);
    assert_eq!(other.paths(), [""; 0]);
}

#[test]
fn a_plugin_cannot_leave_its_url_by_a_path_a_header_or_a_redirect() {
    let (install, receiver) = (Install::new(), Receiver::start());
    let (effector, url) = (Published::fixture("effector"), receiver.url());
    let host = install.start(&format!("urls: ['{url}/open']"), &effector.registries);
    let team = install.reading_team();
    let allow = format!("{{http: {{chat: {{url: '{url}/open/a'}}}}}}");
    team.apply(
        "sender",
        format!("{{plugin: {}, allow: {allow}}}", effector.plugin),
    );
    team.wait_ready("sender");

    let cases = [
        (json!({"path": "../../closed"}), "leaves the granted URL"),
        (
            json!({"path": "%2e%2e/%2E./closed"}),
            "leaves the granted URL",
        ),
        (
            json!({"path": "..%2f..%2fclosed"}),
            "leaves the granted URL",
        ),
        (
            json!({"headers": {"Host": "localhost"}}),
            "the host's to set",
        ),
        (json!({"path": "moved"}), "status 307"),
    ];
    for (index, (order, why)) in cases.into_iter().enumerate() {
        let (name, order) = (format!("order-{index}"), order.with("grant", "chat"));
        let object = config_map(&name, &json!({"send": order}).to_string());
        team.create(object.with("metadata.labels.order", "yes"));
        let record = host.wait_record(&team.key("sender"), json!({"key": team.key(&name)}));
        assert!(mentions(&record.to_string(), &[why]), "{record}");
    }
    assert_eq!(receiver.paths(), ["/open/a/moved"]);
}

#[test]
fn a_url_that_the_host_closes_stops_the_pipeline_that_has_it() {
    let (install, receiver) = (Install::new(), Receiver::start());
    let url = receiver.url();
    let host = install.start(&format!("urls: ['{url}']"), "");
    let team = install.reading_team();
    team.apply(
        "poster",
        format!("{{{}}}", posting_to(&format!("url: '{url}/a'"))),
    );
    team.apply("witness", format!("{{{CHANGES}}}"));
    team.create(config_map("before", "1"));
    wait_until("a request", || receiver.paths().len() == 1);

    install.configure(&format!("urls: ['{url}/b']"), "");
    team.wait_not_ready("poster", &["not open"]);
    team.create(config_map("after", "1"));
    host.wait_record(&team.key("witness"), json!({"name": "after"}));
    assert_eq!(receiver.paths().len(), 1);

    install.configure(&format!("urls: ['{url}']"), "");
    wait_until("what was held back", || {
        let mut requests = receiver.requests().into_iter();
        requests.any(|it| String::from_utf8_lossy(&it.body).contains("after"))
    });
}

#[test]
fn subjects_must_lie_under_the_namespaces_prefix_on_each_server() {
    let (install, nats, other) = (Install::new(), Nats::start(), Receiver::start());
    let (url, closed) = (nats.url(), format!("nats://{}", other.listener.addr()));
    let _host = install.start(&format!("{MANY}, urls: ['{url}/teams.NAMESPACE']"), "");
    let team = install.reading_team();
    let own = format!("teams.{}", team.namespace);
    let publishing = |url: &str, subjects: &str| {
        let grant = format!("{{url: '{url}', subjects: [{subjects}]}}");
        format!(
            "{CHANGES}, config: {{nats: bus, subject: {own}.a}}, allow: {{nats: {{bus: {grant}}}}}"
        )
    };
    let mut cases = Vec::new();
    for subject in [
        "teams.other.>",
        "teams.*.a",
        "teams.>",
        ">",
        &format!("{own}-2.a"),
        "$JS.>",
        "$SYS.REQ.SERVER.PING",
        "_INBOX.>",
    ] {
        let keys = publishing(&url, &format!("{own}.a, '{subject}'"));
        cases.push((
            keys,
            vec!["not open to this namespace", "spec.allow.nats.bus"],
        ));
    }
    for url in [closed.clone(), format!("{url},{closed}")] {
        let keys = publishing(&url, &format!("{own}.a"));
        cases.push((keys, vec!["URL is not open", &own]));
    }
    assert_each_refused(&team, &cases);

    nats.create_stream("teams", &["teams.>"]);
    team.create(config_map("a", "1"));
    team.apply(
        "open",
        format!("{{{}}}", publishing(&url, &format!("'{own}.>'"))),
    );
    assert_eq!(nats.wait_for_messages("teams", 1)[0].json()["name"], "a");
}

#[test]
fn a_team_cannot_purge_or_displace_the_messages_of_another_in_one_stream() {
    let (install, nats) = (Install::new(), Nats::start());
    let (publisher, url) = (Published::fixture("publisher"), nats.url());
    let stream = json!({"name": "teams", "subjects": ["teams.>"], "allow_rollup_hdrs": true});
    nats.create_stream_with(stream);
    let host = install.start(
        &format!("urls: ['{url}/teams.NAMESPACE']"),
        &publisher.registries,
    );
    let [first, second] = [(); 2].map(|()| {
        let team = install.reading_team();
        let grant = format!("{{url: '{url}', subjects: ['teams.{}.>']}}", team.namespace);
        let plugin = &publisher.plugin;
        team.apply(
            "bus",
            format!("{{plugin: {plugin}, allow: {{nats: {{main: {grant}}}}}}}"),
        );
        team
    });
    let subject = |team: &Team| format!("teams.{}.a", team.namespace);
    let publish = |team: &Team, name: &str, order: Value| {
        team.create(config_map(name, &json!([order]).to_string()));
    };

    // The first team takes, ahead of time, both spellings of the id that the second will use.
    let stored_id = format!("tenant:{}:order-1", second.namespace);
    publish(
        &first,
        "a",
        json!({"subject": subject(&first), "id": "order-1"}),
    );
    publish(
        &first,
        "b",
        json!({"subject": subject(&first), "id": stored_id}),
    );
    nats.wait_for_messages("teams", 2);
    publish(
        &second,
        "a",
        json!({"subject": subject(&second), "id": "order-1"}),
    );
    assert_eq!(
        nats.wait_for_messages("teams", 3)[2].id(),
        Some(&*stored_id)
    );

    let rollup = json!({"subject": subject(&first), "headers": {"Nats-Rollup": "all"}});
    for (name, order, why) in [
        ("rollup", rollup, "only the host may put"),
        (
            "foreign",
            json!({"subject": subject(&second)}),
            "not allowed to publish",
        ),
        (
            "purge",
            json!({"subject": "$JS.API.STREAM.PURGE.teams"}),
            "NATS itself",
        ),
    ] {
        publish(&first, name, order);
        host.wait_log(&[&first.key(name), why]);
    }
    assert_eq!(nats.count("teams"), 3);
}
