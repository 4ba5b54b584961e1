//! Credentials that change under a running host, and that must reach no output.

use informlet_tests::prelude::*;
use informlet_tests::server::Request;

use crate::common::*;

const TOKEN: &str = "s3cr3t-t0ken";

fn credential(token: &str, expires: Option<&str>) -> String {
    json!({"kind": "ExecCredential", "status": {"token": token, "expirationTimestamp": expires}})
        .to_string()
}

/// Connects `dir` with a credential plugin, which is the shell script in the file `login`.
fn use_plugin(server: &ScriptedServer, dir: &Workdir) {
    let exec = json!({"command": "sh", "args": ["login", TOKEN], "env": [{"name": "KEY", "value": TOKEN}]});
    let kubeconfig = server.kubeconfig().with("users.0.user.exec", exec);
    dir.write("home/.kube/config", kubeconfig.to_string());
}

fn accept_only(server: &ScriptedServer, token: &'static str) {
    let is_wrong =
        move |request: &Request| request.header("authorization") != format!("Bearer {token}");
    server.heal();
    server.always(
        is_wrong,
        Reply::Failure(401, "Unauthorized", "Unauthorized"),
    );
    server.end_watches();
}

/// Scripts that print the token and fail, each with words of the error.
fn leaky_plugins() -> [(String, &'static str); 7] {
    let answer = credential(TOKEN, None);
    [
        (format!("echo '{}'", credential("", None)), "gave no token"),
        (
            format!("echo '{answer}'; echo $1 >&2; exit 3"),
            "exit status: 3",
        ),
        (
            format!("echo 'Note: an update is out'; echo '{answer}'"),
            "must print one",
        ),
        (
            format!("echo '{}'", credential("a", Some(TOKEN))),
            "expirationTimestamp",
        ),
        (
            format!("echo '{}'", json!({"status": TOKEN})),
            "must print one",
        ),
        (
            format!("printf %s '{}'", credential(&format!("{TOKEN}\na"), None)),
            "header",
        ),
        (
            format!(
                "echo '{}'",
                json!({"status": {"clientCertificateData": TOKEN, "clientKeyData": TOKEN}})
            ),
            "nor a usable certificate",
        ),
    ]
}

#[test]
fn a_plugin_that_fails_at_the_start_shows_no_token() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    for (script, words) in leaky_plugins() {
        dir.write("login", script);
        let failed = dir
            .run("run hosts --once --log-level debug")
            .exits(2)
            .complains(&[words]);
        assert!(!failed.output().contains(TOKEN), "{failed}");
        assert!(!failed.output().contains("panic"), "{failed}");
    }
}

#[test]
fn a_plugin_that_fails_at_a_renewal_shows_no_token() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    let working = format!("echo '{}'", credential(TOKEN, Some("2001-01-01T00:00:00Z")));
    dir.write("login", &working);
    dir.write("informlet.yaml", FEED);
    let host = dir
        .informlet("run -c informlet.yaml --log-level debug")
        .start();
    for (number, (script, words)) in leaky_plugins().into_iter().enumerate() {
        server.wait_watched("ConfigMap");
        // A watch that has brought something ends with no back-off.
        barrier(&server, &host, &format!("before-{number}"));
        dir.write("login", script);
        accept_only(&server, "another");
        let status = host.wait_for("the failure in the status", || {
            Some(host.status().to_string()).filter(|status| status.contains(words))
        });
        assert!(!status.contains(TOKEN), "{status}");
        dir.write("login", &working);
        accept_only(&server, TOKEN);
    }
    host.stop();
    assert_eq!(host.logs_with(&[TOKEN]), [] as [Value; 0]);
}

#[test]
fn a_refused_token_runs_the_plugin_again_and_a_good_one_is_kept() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    let login = |token| {
        dir.write(
            "login",
            format!("echo >> runs; echo '{}'", credential(token, None)),
        )
    };
    login("first");
    let host = dir.start(FEED);
    barrier(&server, &host, "one");
    accept_only(&server, "first");
    barrier(&server, &host, "two");
    assert_eq!(dir.read("runs").unwrap().len(), 1);

    login("second");
    accept_only(&server, "second");
    barrier(&server, &host, "three");
    assert_eq!(dir.read("runs").unwrap().len(), 2);
}

#[test]
fn a_refused_token_file_is_read_again() {
    let (server, dir) = scripted([]);
    dir.write("home/.kube/token", "first\n");
    let kubeconfig = server.kubeconfig().with("users.0.user.tokenFile", "token");
    dir.write("home/.kube/config", kubeconfig.to_string());
    accept_only(&server, "first");
    let host = dir.start(FEED);
    barrier(&server, &host, "one");
    dir.write("home/.kube/token", "second\n");
    accept_only(&server, "second");
    barrier(&server, &host, "two");
    assert_eq!(host.logs_with(&["Unauthorized"]), [] as [Value; 0]);
}

#[test]
fn a_slow_plugin_is_left_to_finish_and_is_not_started_again() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    let expired = credential("first", Some("2001-01-01T00:00:00Z"));
    dir.write("login", format!("echo '{expired}'"));
    dir.write("informlet.yaml", FEED);
    let host = dir
        .informlet("run -c informlet.yaml --request-timeout 1s")
        .start();
    barrier(&server, &host, "one");

    let lasting = credential("second", Some("2101-01-01T00:00:00Z"));
    let wait = "until [ -e answered ]; do sleep 0.1; done";
    dir.write("next", format!("echo >> runs; {wait}; echo '{lasting}'"));
    std::fs::rename(dir.path("next"), dir.path("login")).unwrap();
    accept_only(&server, "second");
    host.wait_for("two requests that gave up", || {
        (host.logs_with(&["has not answered yet"]).len() >= 2).then_some(())
    });
    dir.write("answered", "");
    barrier(&server, &host, "two");
    assert_eq!(dir.read("runs").unwrap().len(), 1);
}

#[test]
fn a_plugin_that_hangs_at_the_start_is_logged_and_does_not_outlast_the_timeout() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    dir.write("login", "while kill -0 $PPID; do sleep 0.1; done");
    dir.run("run hosts --once --timeout 4s")
        .exits(1)
        .complains(&["waiting for the cluster's credentials", "--timeout"]);
}

#[test]
fn a_token_that_is_about_to_expire_does_not_run_the_plugin_for_each_request() {
    let (server, dir) = scripted([]);
    use_plugin(&server, &dir);
    let answer = credential(TOKEN, Some("2001-01-01T00:00:00Z"));
    dir.write("login", format!("echo >> runs; echo '{answer}'"));
    let namespaces = Vec::from_iter((0..40).map(|number| format!("n{number}")));
    let watch = json!([{"kind": "ConfigMap", "namespaces": namespaces}]);
    let pipelines = json!({"pipelines": {"feed": {"plugin": "changes", "watch": watch}}});
    dir.write("informlet.yaml", pipelines.to_string());
    dir.run("run -c informlet.yaml --once").exits(0);
    assert!(server.requests(|_| true).len() >= 40);
    assert!(dir.read("runs").unwrap().len() < 20);
}

#[test]
fn a_credential_in_place_of_its_path_is_not_quoted() {
    let (server, dir) = scripted([]);
    for (user, key) in [
        (json!({"tokenFile": TOKEN}), "`tokenFile`"),
        (
            json!({"client-certificate-data": "YQ==", "client-key": TOKEN}),
            "`client-key`",
        ),
    ] {
        let kubeconfig = server.kubeconfig().with("users.0.user", user);
        dir.write("home/.kube/config", kubeconfig.to_string());
        let failed = dir.run("run hosts --once").exits(2).complains(&[key]);
        assert!(!failed.output().contains(TOKEN), "{failed}");
    }
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let dir = Workdir::new();
    for (kubeconfig, words) in [
        (format!("users:\n- user: {{token: \"{TOKEN}\n"), "line"),
        (format!("users:\n- user: {TOKEN}\n"), "line 2"),
        (format!("users:\n- user: {{token: [{TOKEN}]}}\n"), "line 2"),
        (TOKEN.to_owned(), "line 1"),
    ] {
        dir.write("home/.kube/config", kubeconfig);
        let failed = dir
            .run("run hosts --once")
            .exits(2)
            .complains(&[".kube/config", words]);
        assert!(!failed.output().contains(TOKEN), "{failed}");
    }
}

#[test]
fn a_server_whose_scheme_was_forgotten_is_refused() {
    let (server, dir) = scripted([]);
    let kubeconfig = kubeconfig(
        json!({"server": server.addr().to_string()}),
        json!({"token": TOKEN}),
    );
    dir.write("home/.kube/config", kubeconfig.to_string());
    dir.run("run hosts --once")
        .exits(2)
        .complains(&["`server`", "https://"]);
    assert!(server.requests(|_| true).is_empty());
}
