//! Which certificates of a webhook are accepted, beside the real curl.

use informlet_tests::prelude::*;
use informlet_tests::tls::{EC_KEY, TlsFront, certificate, openssl};

use super::endpoint::Endpoint;
use crate::common::FEED;

#[test]
fn a_webhook_that_is_trusted_by_file_is_verified_as_by_curl() {
    let webhook = Endpoint::healthy();
    let dir = Workdir::new();
    dir.write("in.json", config_map("a", "").to_string());
    let make = |name, options: &str| certificate(&dir, name, &format!("{EC_KEY} {options}"));
    let local = "-addext subjectAltName=DNS:localhost";
    let issued = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
    make("ca", "-subj /CN=authority");
    make("plain", "-subj /O=acme/CN=localhost");
    make("named", &format!("-subj /CN=hook {local}"));
    make("issued", &format!("-subj /CN=hook {local} {issued}"));
    make("elsewhere", "-subj /O=localhost/CN=other.test");
    make(
        "renamed",
        "-subj /CN=localhost -addext subjectAltName=DNS:other.test",
    );
    make("expired", &format!("-subj /CN=localhost {local}"));
    openssl(
        &dir,
        "x509 -in expired.crt -key expired.key -days -1 -out past.crt",
    );
    dir.copy(&dir.path("past.crt"), "expired.crt");

    for (served, trusted, is_accepted) in [
        ("plain", "plain", true),
        ("named", "named", true),
        ("issued", "ca", true),
        ("issued", "issued", true),
        ("plain", "named", false),
        ("issued", "named", false),
        ("elsewhere", "elsewhere", false),
        ("renamed", "renamed", false),
        ("expired", "expired", false),
    ] {
        let pem = ["crt", "key"].map(|part| dir.read(&format!("{served}.{part}")).unwrap());
        let front = TlsFront::start(&pem.concat(), webhook.addr().parse().unwrap());
        let url = format!("https://localhost:{}/", front.addr.port());
        let hook = format!(
            "    config: {{webhook: hook}}\n    retries: 0\n    allow: {{http: {{hook: {{url: '{url}'}}}}}}"
        );
        dir.write("informlet.yaml", format!("{FEED}{hook}"));
        let trusted = format!("{trusted}.crt");
        let curl = dir
            .program("curl")
            .args(["--cacert", &trusted, "-d", "{}", &url]);
        let host = dir.informlet("run -c informlet.yaml --from in.json --live-effects");
        for finished in [curl.finish(), host.env("SSL_CERT_FILE", &trusted).finish()] {
            assert_eq!(
                finished.code == Some(0),
                is_accepted,
                "{served} {trusted} {finished}"
            );
            assert!(
                is_accepted || mentions(&finished.stderr, &["certificate"]),
                "{finished}"
            );
        }
    }
}
