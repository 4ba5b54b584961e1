//! Credential plugins, and the older `auth-provider`.

use base64::prelude::*;
use informlet_tests::cluster::ADMIN;
use informlet_tests::tls::openssl;

use super::*;
use crate::common::FEED;

pub const V1: &str = "client.authentication.k8s.io/v1";

fn credential(status: Value) -> Value {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status})
}

impl Comparison {
    /// A user whose plugin prints the file `answer`, and keeps what it is told in the file `info`.
    fn plugin_user(&self) -> Value {
        self.write_script(
            "home/.kube/bin/login",
            r#"printf %s "$KUBERNETES_EXEC_INFO" > info; cat "$1$SUFFIX""#,
        );
        let env = json!([{"name": "SUFFIX", "value": "wer"}]);
        json!({"exec": {"apiVersion": V1, "command": "bin/login", "args": ["ans"], "env": env, "interactiveMode": "IfAvailable"}})
    }

    fn identity(&self, name: &str) -> Value {
        json!({"clientCertificateData": self.read(&format!("{name}.crt")), "clientKeyData": self.read(&format!("{name}.key"))})
    }
}

#[test]
fn a_credential_plugin_is_run_and_read_as_by_kubectl() {
    let both = Comparison::start();
    both.issue("ec", EC_KEY);
    let user = both.plugin_user();
    let token = credential(json!({"token": TENANT}));
    for (answer, expected) in [
        (token.to_string(), TENANT_IN_DEFAULT),
        (
            format!("{token:#}\n").replace("  ", "\t"),
            TENANT_IN_DEFAULT,
        ),
        (
            format!("apiVersion: {V1}\nkind: ExecCredential\nstatus: {{token: {TENANT}}}\n"),
            TENANT_IN_DEFAULT,
        ),
        (
            token
                .clone()
                .with("status.expirationTimestamp", "2001-01-01T00:00:00+02:00")
                .to_string(),
            TENANT_IN_DEFAULT,
        ),
        (
            token
                .clone()
                .with("status.expirationTimestamp", Value::Null)
                .with("status.clientKeyData", "")
                .to_string(),
            TENANT_IN_DEFAULT,
        ),
        (credential(both.identity("ec")).to_string(), "ec in default"),
        (
            credential(both.identity("ec").with("token", ADMIN)).to_string(),
            "ec in default",
        ),
        (format!("Logging in\n{token}"), FAILED),
        (credential(json!({})).to_string(), FAILED),
        (
            credential(both.identity("ec").with("clientKeyData", "")).to_string(),
            FAILED,
        ),
        (
            token
                .clone()
                .with("status.expirationTimestamp", "soon")
                .to_string(),
            FAILED,
        ),
        (String::new(), FAILED),
    ] {
        both.dir.write("answer", answer);
        both.assert_user(user.clone(), expected);
    }

    both.dir.write("answer", token.to_string());
    let by_name = user
        .clone()
        .with("exec.command", "cat")
        .with("exec.args.0", "answer");
    both.assert_user(by_name, TENANT_IN_DEFAULT);
    let missing = user
        .with("exec.command", "no-such-login")
        .with("exec.installHint", "Ask for it.");
    both.assert_user(missing.clone().with("token", ADMIN), "listed");
    let with_certificate = (missing.clone())
        .with("client-certificate", "../../ec.crt")
        .with("client-key", "../../ec.key");
    both.assert_user(with_certificate, "ec in default");
    both.assert_user(missing, FAILED);
    both.host(&Case::default())
        .exits(2)
        .complains(&["no-such-login", "Ask for it."]);
}

#[test]
fn a_credential_plugin_is_told_what_kubectl_tells_it() {
    let both = Comparison::start();
    both.dir
        .write("answer", credential(json!({"token": ADMIN})).to_string());
    let plain = both.tenant().with(USER, both.plugin_user());
    let informed = plain
        .clone()
        .with("users.0.user.exec.provideClusterInfo", true);
    let settings = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a", "n": 1}}]);
    let extended = informed
        .clone()
        .with("clusters.0.cluster.extensions", settings)
        .with("clusters.0.cluster.tls-server-name", "kubernetes");
    for kubeconfig in [plain, informed, extended] {
        both.save(&kubeconfig);
        let told = |finished: Finished| {
            finished.exits(0);
            // kubectl writes `null` where kube leaves the key out.
            let info = both.read("info").replace(r#","config":null"#, "");
            serde_json::from_str::<Value>(&info).unwrap()
        };
        let by_kubectl = told(both.kubectl(&Case::default()));
        fs::remove_file(both.dir.path("info")).unwrap();
        assert_eq!(told(both.host(&Case::default())), by_kubectl);
    }
}

#[test]
fn a_certificate_that_expires_is_asked_for_again() {
    let both = Comparison::start();
    let dir = &both.dir;
    let admin = format!("{EC_KEY} -subj /O=system:masters/CN=a -CA ca.crt -CAkey ca.key");
    certificate(dir, "fresh", &admin);
    dir.copy(&dir.path("fresh.key"), "expired.key");
    dir.write("index", "");
    dir.write("ca.cnf", "[ca]\ndefault_ca=a\n[a]\ndatabase=index\nserial=serial\nnew_certs_dir=.\npolicy=p\nx509_extensions=e\n[e]\nbasicConstraints=CA:FALSE\n[p]\nO=supplied\nCN=supplied\n");
    openssl(
        dir,
        "req -new -key expired.key -subj /O=system:masters/CN=a -out expired.csr",
    );
    let dates = "-startdate 20010101000000Z -enddate 20020101000000Z";
    openssl(
        dir,
        &format!(
            "ca -batch -config ca.cnf -cert ca.crt -keyfile ca.key -md sha256 -rand_serial {dates} -in expired.csr -out expired.crt"
        ),
    );

    both.save(&both.tenant().with(USER, both.plugin_user()));
    dir.write("answer", credential(both.identity("expired")).to_string());
    let host = dir.start(FEED);
    host.wait_log(&["401"]);
    dir.write("answer", credential(both.identity("fresh")).to_string());
    host.wait_ready();
}

#[test]
fn a_certificate_is_asked_for_again_when_its_time_is_up_although_the_server_takes_it() {
    let both = Comparison::start();
    both.issue("first", EC_KEY);
    both.issue("second", EC_KEY);
    let answer = |name| {
        let past = "2001-01-01T00:00:00Z";
        let status = both.identity(name).with("expirationTimestamp", past);
        both.dir.write("next", credential(status).to_string());
        fs::rename(both.dir.path("next"), both.dir.path("answer")).unwrap();
    };
    both.save(&both.tenant().with(USER, both.plugin_user()));
    answer("first");
    let host = both.dir.start(FEED);
    host.wait_log(&["403", "first"]);
    answer("second");
    host.wait_log(&["403", "second"]);
}

#[test]
fn an_oidc_provider_sends_its_id_token_as_kubectl_does() {
    let both = Comparison::start();
    // A ServiceAccount's token is a JWT that the server accepts, as an identity provider's would be.
    both.cluster.apply(&object("ServiceAccount", "robot"));
    let path = "/api/v1/namespaces/default/serviceaccounts/robot/token";
    let issued = both
        .cluster
        .client()
        .send("POST", path, "application/json", "{}");
    let token = issued.unwrap().json()["status"]["token"].take();
    let provider = |token: &Value| {
        let config =
            json!({"id-token": token, "client-id": "a", "idp-issuer-url": "https://127.0.0.1:1"});
        json!({"auth-provider": {"name": "oidc", "config": config}})
    };
    both.assert_user(
        provider(&token),
        "system:serviceaccount:default:robot in default",
    );
    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    both.assert_user(provider(&expired.into()), FAILED);
}
