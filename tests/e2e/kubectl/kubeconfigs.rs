//! Merging, servers, tokens and certificates.

use informlet_tests::cluster::ADMIN;
use informlet_tests::tls::openssl;

use super::*;
use crate::site::NAMESPACE;

#[test]
fn files_are_found_and_merged_as_by_kubectl() {
    let both = Comparison::start();
    let in_namespace = |name: &str| both.tenant().with(NAMESPACE, name);
    both.save(&in_namespace("home"));
    let other_context = json!([{"name": "other", "context": {"cluster": "test", "user": "test", "namespace": "other"}}]);
    for (name, content) in [
        ("a", in_namespace("a").to_string()),
        ("b", in_namespace("b").to_string()),
        ("no-context", json!({"current-context": ""}).to_string()),
        ("empty", String::new()),
        ("comment", "# nothing yet\n".to_owned()),
        ("fresh", "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\nusers: null\ncurrent-context: \"\"\npreferences: {}\n".to_owned()),
        ("other", json!({"current-context": "other", "contexts": other_context}).to_string()),
        ("admin", json!({"users": [{"name": "test", "user": {"token": ADMIN}}]}).to_string()),
        ("dangling", json!({"current-context": "gone"}).to_string()),
        ("broken", "clusters: [".to_owned()),
        ("windows", format!("\u{feff}{:#}", in_namespace("windows")).replace('\n', "\r\n")),
        ("unnamed", in_namespace("").to_string()),
        ("documents", format!("---\n{}\n---\n{}\n", in_namespace("first"), in_namespace("second"))),
        ("extended", in_namespace("extended").with("unknown.key", 1).with("contexts.0.context.extensions", json!([{"name": "x", "extension": {"n": 1}}])).to_string()),
    ] {
        both.dir.write(name, content);
    }
    for (list, args, expected) in [
        ("", "", "tenant in home"),
        ("a:b", "", "tenant in a"),
        ("b:a:b", "", "tenant in b"),
        (":absent:b:", "", "tenant in b"),
        ("no-context:b", "", "tenant in b"),
        ("empty:comment:fresh:b", "", "tenant in b"),
        ("other:a", "", "tenant in other"),
        ("a:other", "", "tenant in a"),
        ("a:other", "--context other", "tenant in other"),
        ("a", "--context=", "tenant in a"),
        ("admin:a", "", "listed"),
        ("a:admin", "", "tenant in a"),
        ("a", "--kubeconfig b", "tenant in b"),
        ("dangling:a", "--context test", "tenant in a"),
        ("windows", "", "tenant in windows"),
        ("documents", "", "tenant in first"),
        ("unnamed", "", TENANT_IN_DEFAULT),
        ("extended", "", "tenant in extended"),
        ("a", "--context gone", FAILED),
        ("a", "--kubeconfig absent", FAILED),
        ("a:broken", "", FAILED),
        // It cannot be told whether the first is there.
        ("a/config:b", "", FAILED),
    ] {
        let case = Case {
            args,
            env: &[("KUBECONFIG", list)],
            ..Case::default()
        };
        both.assert_both(&case, expected);
    }
}

#[test]
fn a_kubeconfig_that_contradicts_itself_is_refused_as_by_kubectl() {
    let both = Comparison::start();
    both.issue("ec", EC_KEY);
    let tenant = both.tenant();
    let with_cluster =
        |key: &str, value: Value| tenant.clone().with(&format!("{CLUSTER}.{key}"), value);
    let with_user = |user: Value| tenant.clone().with(USER, user);
    let twice = |list: &str| {
        tenant
            .clone()
            .with(list, json!([tenant[list][0], tenant[list][0]]))
    };
    let files = json!({"client-certificate": "../../ec.crt", "client-key": "../../ec.key"});
    let with_data =
        |key: &str, file: &str| with_user(files.clone().with(key, base64(both.read(file))));
    let exec = json!({"apiVersion": plugins::V1, "command": "true", "interactiveMode": "Never"});
    let insecure = with_cluster("insecure-skip-tls-verify", json!(true));
    let insecure_with_file = insecure
        .clone()
        .with("clusters.0.cluster.certificate-authority-data", "")
        .with(
            "clusters.0.cluster.certificate-authority",
            "../../server.crt",
        );
    for (kubeconfig, named) in [
        (insecure, "insecure-skip-tls-verify"),
        (insecure_with_file, "insecure-skip-tls-verify"),
        (
            with_cluster("certificate-authority", json!("../../ca.crt")),
            "certificate-authority-data",
        ),
        (
            with_data("client-certificate-data", "ec.crt"),
            "client-certificate-data",
        ),
        (with_data("client-key-data", "ec.key"), "client-key-data"),
        (
            with_user(json!({"token": TENANT, "username": "me", "password": "a"})),
            "username",
        ),
        (
            with_user(json!({"exec": exec, "auth-provider": {"name": "oidc"}})),
            "auth-provider",
        ),
        (twice("clusters"), "twice"),
        (twice("users"), "twice"),
        (twice("contexts"), "twice"),
    ] {
        both.save(&kubeconfig);
        assert_eq!(outcome(&both.kubectl(&Case::default())), FAILED, "{named}");
        both.host(&Case::default())
            .exits(2)
            .complains(&[named, "remove one"]);
    }
}

#[test]
fn servers_are_reached_and_verified_as_by_kubectl() {
    let both = Comparison::start();
    let server = format!("https://{}", both.cluster.addr());
    let authority = base64(both.read("server.crt"));
    let lines = Vec::from_iter(authority.as_bytes().chunks(76).map(String::from_utf8_lossy));
    let bundle = format!("# ours\n{}{}", both.read("ca.crt"), both.read("server.crt"));
    let trusting = |keys: Value| keys.with("certificate-authority-data", &*authority);
    for (keys, expected) in [
        (
            json!({"certificate-authority": "../../server.crt"}),
            TENANT_IN_DEFAULT,
        ),
        (
            json!({"certificate-authority-data": lines.join("\n")}),
            TENANT_IN_DEFAULT,
        ),
        (
            json!({"certificate-authority-data": base64(bundle.replace('\n', "\r\n"))}),
            TENANT_IN_DEFAULT,
        ),
        (
            json!({"insecure-skip-tls-verify": true, "certificate-authority-data": ""}),
            TENANT_IN_DEFAULT,
        ),
        (
            trusting(json!({"certificate-authority": "", "tls-server-name": "", "proxy-url": ""})),
            TENANT_IN_DEFAULT,
        ),
        (
            trusting(json!({"tls-server-name": "kubernetes.default.svc"})),
            TENANT_IN_DEFAULT,
        ),
        (
            trusting(json!({"server": format!("{server}/"), "disable-compression": true})),
            TENANT_IN_DEFAULT,
        ),
        (trusting(json!({"tls-server-name": "another.test"})), FAILED),
        (json!({"certificate-authority": "../../ca.crt"}), FAILED),
        (json!({"certificate-authority": "absent.crt"}), FAILED),
        (
            json!({"certificate-authority-data": base64("no certificate")}),
            FAILED,
        ),
        (json!({}), FAILED),
    ] {
        let mut keys = keys;
        if keys["server"].is_null() {
            keys["server"] = server.as_str().into();
        }
        both.assert_kubeconfig(both.tenant().with(CLUSTER, keys), expected);
    }
    let machine_roots = Case {
        env: &[("SSL_CERT_FILE", "server.crt")],
        ..Case::default()
    };
    both.assert_both(&machine_roots, TENANT_IN_DEFAULT);
}

#[test]
fn tokens_and_impersonation_are_sent_as_by_kubectl() {
    let both = Comparison::start();
    both.dir.write("home/.kube/token", format!("{TENANT}\n"));
    both.dir.write("home/.kube/crlf", format!(" {TENANT}\r\n"));
    let readers = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "readers"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "readers"}],
    });
    both.cluster.apply(&readers);
    let extra = json!({"example.com/scopes": ["a", "b"]});
    for (user, expected) in [
        (json!({"tokenFile": "token"}), TENANT_IN_DEFAULT),
        (json!({"tokenFile": "crlf", "token": ""}), TENANT_IN_DEFAULT),
        (
            json!({"tokenFile": "token", "token": ADMIN}),
            TENANT_IN_DEFAULT,
        ),
        (
            json!({"token": TENANT, "tokenFile": "", "username": "", "password": "", "client-key-data": "", "as": "", "exec": null}),
            TENANT_IN_DEFAULT,
        ),
        (json!({"token": ADMIN, "as": "al"}), "al in default"),
        (
            json!({"token": ADMIN, "as": "bo", "as-uid": "7", "as-user-extra": extra}),
            "bo in default",
        ),
        (
            json!({"token": ADMIN, "as": "bo", "as-groups": ["others", "readers"]}),
            "listed",
        ),
        (json!({"tokenFile": "absent"}), FAILED),
        (json!({"token": "wrong"}), FAILED),
    ] {
        both.assert_user(user, expected);
    }
    both.save(&both.tenant().with(USER, json!({"tokn": TENANT})));
    both.host(&Case::default())
        .exits(1)
        .complains(&["no credentials were sent"]);
    both.save(&both.tenant().with("users.0.user.as", "zoë"));
    both.host(&Case::default())
        .exits(2)
        .complains(&["`as`", "ASCII"]);
}

#[test]
fn client_certificates_are_presented_as_by_kubectl() {
    let both = Comparison::start();
    let dir = &both.dir;
    both.issue("ec", EC_KEY);
    both.issue("rsa", "-newkey rsa:2048");
    both.issue("ed", "-newkey ed25519");
    // With `EC PARAMETERS` before the key, which is in the older form.
    openssl(dir, "ecparam -name prime256v1 -genkey -out v1.key");
    // OpenSSL 3.2 and later make version 1 only when they are asked to.
    if openssl(dir, "req -help").contains("-x509v1") {
        dir.write("empty.cnf", "");
        openssl(
            dir,
            "req -x509v1 -config empty.cnf -key v1.key -subj /CN=v1 -CA ca.crt -CAkey ca.key -out v1.crt",
        );
    } else {
        openssl(dir, "req -new -key v1.key -subj /CN=v1 -out v1.csr");
        openssl(
            dir,
            "x509 -req -in v1.csr -CA ca.crt -CAkey ca.key -out v1.crt",
        );
    }
    assert!(openssl(dir, "x509 -in v1.crt -text").contains("Version: 1 "));
    openssl(dir, "rsa -in rsa.key -traditional -out pkcs1.key");
    dir.write("both.pem", both.read("ec.key") + &both.read("ec.crt"));

    for (certificate, key, expected) in [
        ("ec.crt", "ec.key", "ec in default"),
        ("rsa.crt", "rsa.key", "rsa in default"),
        ("rsa.crt", "pkcs1.key", "rsa in default"),
        ("ed.crt", "ed.key", "ed in default"),
        ("v1.crt", "v1.key", "v1 in default"),
        ("both.pem", "both.pem", "ec in default"),
        ("ec.crt", "v1.key", FAILED),
        ("ec.key", "ec.crt", FAILED),
    ] {
        let files = json!({"client-certificate": format!("../../{certificate}"), "client-key": format!("../../{key}")});
        both.assert_user(files, expected);
        let data = json!({"client-certificate-data": base64(both.read(certificate)), "client-key-data": base64(both.read(key))});
        both.assert_user(data, expected);
    }
    both.assert_user(
        json!({"token": TENANT, "client-key": "../../ec.key"}),
        TENANT_IN_DEFAULT,
    );
}

#[test]
fn a_pod_uses_its_service_account_as_kubectl_does() {
    let both = Comparison::start();
    both.dir.write("account/token", TENANT);
    both.dir.write("account/namespace", "of-the-pod\n");
    both.dir.write("account/ca.crt", both.read("server.crt"));
    both.dir.write(
        "no-context",
        both.tenant().with("current-context", "").to_string(),
    );
    both.dir
        .write("admin", both.cluster.kubeconfig().to_string());
    let port = both.cluster.addr().port().to_string();
    for (variable, expected) in [
        (("KUBECONFIG", ""), "tenant in of-the-pod"),
        (("POD_NAMESPACE", "named"), "tenant in named"),
        (("KUBECONFIG", "no-context"), "tenant in of-the-pod"),
        (("KUBECONFIG", "admin"), "listed"),
    ] {
        let case = Case {
            env: &[
                ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
                ("KUBERNETES_SERVICE_PORT", &port),
                variable,
            ],
            mounts: "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io && \
                     cp -r account /var/run/secrets/kubernetes.io/serviceaccount",
            ..Case::default()
        };
        both.assert_both(&case, expected);
    }
}
