//! cosign's signatures, in both of its key-based formats.

use informlet_tests::prelude::*;
use informlet_tests::tls::openssl;

use super::*;
use crate::common::*;
use crate::outputs::endpoint::Endpoint;

/// The tag under which the signatures of that format are.
fn signature_tag(pinned: &str, format: &str) -> String {
    let suffix = if format == LEGACY { ".sig" } else { "" };
    digest(pinned).replace(':', "-") + suffix
}

fn is_checked(format: &str) {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "ours");
    make_key(&dir, "theirs");
    let reference = registry.name("acme/report:1");
    let config = config(&reference, KEYED);
    let first = push(&dir, 1, &reference);
    assert_refused(&dir, &config, &[&reference, "is not signed", "ours.pub"]);
    sign(&dir, "theirs", format, &first);
    assert_refused(&dir, &config, &[&reference, "signed with another key"]);
    sign(&dir, "ours", format, &first);
    assert_runs(&dir, &config, 1);

    // The good signatures are copied to where those of another plugin would be.
    let second = push(&dir, 2, &reference);
    let signatures = registry.name(&format!("acme/report:{}", signature_tag(&first, format)));
    oras(
        &dir,
        &format!("tag {signatures} {}", signature_tag(&second, format)),
    );
    assert_refused(&dir, &config, &[&reference, "for another digest"]);
}

#[test]
fn a_bundle_counts_only_from_the_right_key_and_for_the_right_digest() {
    is_checked(BUNDLE);
}

#[test]
fn a_legacy_signature_counts_only_from_the_right_key_and_for_the_right_digest() {
    is_checked(LEGACY);
}

#[test]
fn an_attestation_is_no_signature_and_hides_none() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "ours");
    let pinned = push(&dir, 1, &registry.name("acme/report:1"));
    dir.write("scan.json", r#"{"verdict": "unsafe"}"#);
    let scan = "--predicate scan.json --type https://example.com/scan";
    cosign(
        &dir,
        &format!("attest --yes --key ours.key {OFFLINE} {scan} {pinned}"),
    );
    oras(
        &dir,
        &format!("attach --artifact-type text/notes {pinned} scan.json"),
    );
    assert_refused(&dir, &config(&pinned, KEYED), &["is not signed"]);
    sign(&dir, "ours", BUNDLE, &pinned);
    assert_runs(&dir, &config(&pinned, KEYED), 1);
}

#[test]
fn a_bundle_is_found_on_the_second_page_of_the_api_for_referrers() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "ours");
    let pinned = push(&dir, 1, &registry.name("acme/report:1"));
    sign(&dir, "ours", BUNDLE, &pinned);
    let tag = signature_tag(&pinned, BUNDLE);
    let index = oras(
        &dir,
        &format!("manifest fetch {}:{tag}", registry.name("acme/report")),
    );

    // docker-registry lacks that API. This has it, and lacks the tag that stands in for it.
    let upstream = format!("http://{}", registry.addr);
    let referrers = format!("/v2/acme/report/referrers/{}", digest(&pinned));
    let others =
        (0..150).map(|number| json!({"digest": format!("sha256:{number:064}"), "size": 1}));
    let first_page = json!({"manifests": Value::from_iter(others)}).to_string();
    let link = format!(r#"<{referrers}?last=0>; rel="prev", <{referrers}?last=150>; rel="next""#);
    let front = Endpoint::start(move |request, _, connection| match &request.path {
        path if *path == referrers => match request.query.get("last") {
            Some(last) if last == "150" => connection.respond(200, &[], index.as_bytes()),
            _ => connection.respond(200, &[("Link", &link)], first_page.as_bytes()),
        },
        path if path.contains("sha256:0000000000") => connection.respond(200, &[], b"{}"),
        path if path.ends_with(&tag) => connection.respond(404, &[], b""),
        path => connection.respond(307, &[("Location", &format!("{upstream}{path}"))], b""),
    });
    assert_runs(
        &dir,
        &config(&format!("{}/acme/report:1", front.addr()), KEYED),
        1,
    );
}

#[test]
fn a_registry_may_refuse_the_api_for_referrers_and_is_named_if_it_refuses_a_signature() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "ours");
    sign(
        &dir,
        "ours",
        BUNDLE,
        &push(&dir, 1, &registry.name("acme/report:1")),
    );
    let refusing = |part: &'static str, status| {
        let upstream = format!("http://{}", registry.addr);
        Endpoint::start(move |request, _, connection| match &request.path {
            path if path.contains(part) => connection.respond(status, &[], b""),
            path => connection.respond(307, &[("Location", &format!("{upstream}{path}"))], b""),
        })
    };
    let through = |front: &Endpoint| config(&format!("{}/acme/report:1", front.addr()), KEYED);
    let (lacking, forbidding) = (refusing("/referrers/", 501), refusing("/sha256-", 403));
    assert_runs(&dir, &through(&lacking), 1);
    assert_refused(
        &dir,
        &through(&forbidding),
        &["signatures", "cannot be read", "403"],
    );
}

#[test]
fn a_key_holds_under_a_longer_prefix_and_a_file_may_have_several_as_people_save_it() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "old");
    make_key(&dir, "new");
    let keys = dir.read("old.pub").unwrap() + "\n" + &dir.read("new.pub").unwrap();
    dir.write(
        "ours.pub",
        format!("\u{feff}{}", keys.replace('\n', "\r\n")),
    );
    let reference = registry.name("acme/report:1");
    let pinned = push(&dir, 1, &reference);
    let longer = format!(
        "{KEYED}}}, {{prefix: '{}', dropIns: true",
        registry.name("acme")
    );
    assert_refused(&dir, &config(&reference, &longer), &["is not signed"]);
    sign(&dir, "new", BUNDLE, &pinned);
    assert_runs(&dir, &config(&reference, &longer), 1);
}

#[test]
fn once_there_is_a_key_a_plugin_that_none_covers_runs_only_under_unsigned() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    make_key(&dir, "ours");
    let reference = registry.name("acme/report:1");
    push(&dir, 1, &reference);
    // The first is for the whole registry.
    let entries = |whole: &str, prefix: &str, keys: &str| {
        let prefix = registry.name(prefix);
        config(
            &reference,
            &format!("{whole}}}, {{prefix: '{prefix}', {keys}"),
        )
    };
    let step = format!(
        "{{ prefix: {}, unsigned: true }}",
        registry.name("acme/report")
    );
    let uncovered = ["no `key`", "covers", &step];
    assert_refused(&dir, &entries("", "amce", KEYED), &uncovered);
    assert_refused(&dir, &config(&reference, "unsigned: false"), &uncovered);
    assert_runs(&dir, &entries("unsigned: true", "amce", KEYED), 1);
    assert_runs(&dir, &entries(KEYED, "acme", "unsigned: true"), 1);
    assert_refused(
        &dir,
        &entries("unsigned: true", "acme", KEYED),
        &["is not signed"],
    );
    assert_refused(
        &dir,
        &entries(KEYED, "acme", "unsigned: false"),
        &["is not signed"],
    );
    let both = format!("{KEYED}, unsigned: true");
    assert_refused(&dir, &config(&reference, &both), &["not both"]);
}

/// Makes `ours.key` and `ours.pub` of a key from `openssl genpkey -algorithm …`.
fn import_key(dir: &Workdir, algorithm: &str) {
    openssl(
        dir,
        &format!("genpkey -out ours.pem -algorithm {algorithm}"),
    );
    cosign(
        dir,
        "import-key-pair --yes --key ours.pem --output-key-prefix ours",
    );
}

#[test]
fn rsa_and_p_384_keys_verify_and_other_types_are_refused_by_name() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    for (name, algorithm, format) in [
        ("a", "RSA -pkeyopt rsa_keygen_bits:2048", BUNDLE),
        ("b", "RSA -pkeyopt rsa_keygen_bits:3072", LEGACY),
        ("c", "EC -pkeyopt ec_paramgen_curve:P-384", BUNDLE),
    ] {
        import_key(&dir, algorithm);
        let pinned = push(&dir, 1, &registry.name(&format!("acme/{name}:1")));
        sign(&dir, "ours", format, &pinned);
        assert_runs(&dir, &config(&pinned, KEYED), 1);
    }
    import_key(&dir, "RSA");
    let config = config(&registry.name("acme/a:1"), KEYED);
    assert_refused(&dir, &config, &["signed with another key"]);
    for algorithm in ["ed25519", "EC -pkeyopt ec_paramgen_curve:P-521"] {
        openssl(
            &dir,
            &format!("genpkey -out other.pem -algorithm {algorithm}"),
        );
        openssl(&dir, "pkey -in other.pem -pubout -out ours.pub");
        assert_refused(
            &dir,
            &config,
            &["ours.pub", "not ECDSA P-256, ECDSA P-384 or RSA"],
        );
    }
}

/// A KMS chooses the padding and the hash, and cosign only attaches what it is given.
#[test]
fn an_rsa_signature_verifies_with_each_padding_and_hash_of_a_kms() {
    let (registry, dir) = (Registry::open(), Workdir::new());
    import_key(&dir, "RSA");
    let pss = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest";
    for (name, options) in [("a", "-sha512"), ("b", &format!("-sha256 {pss}"))] {
        let pinned = push(&dir, 1, &registry.name(&format!("acme/{name}:1")));
        let generate = dir.program("cosign").args(["generate", &pinned]);
        dir.write("payload", generate.finish().exits(0).stdout);
        openssl(
            &dir,
            &format!("dgst {options} -sign ours.pem -out raw payload"),
        );
        dir.write("signature", base64(std::fs::read(dir.path("raw")).unwrap()));
        cosign(
            &dir,
            &format!("attach signature --payload payload --signature signature {pinned}"),
        );
        assert_runs(&dir, &config(&pinned, KEYED), 1);
    }
}

#[test]
fn the_running_version_stays_until_the_next_one_is_signed() {
    let registry = Registry::open();
    let (server, dir) = scripted([]);
    make_key(&dir, "ours");
    let [first, second] =
        [1, 2].map(|it| push(&dir, it, &registry.name(&format!("acme/report:{it}"))));
    sign(&dir, "ours", BUNDLE, &first);
    let host = dir.start(&config(&registry.name("acme/report:1"), KEYED));
    host.wait_ready();

    dir.write(
        "informlet.yaml",
        config(&registry.name("acme/report:2"), KEYED),
    );
    host.wait_log(&["acme/report:2 is refused", "is not signed"]);
    host.wait_eq(|| metric(&host, "report", "pipeline_refused"), 1.0);
    server.apply(any_pod("early"));
    host.wait_record("report", record(1, "early"));
    let pulled = || host.pipeline("report")["pulled"][0].take();
    assert_eq!(pulled()["digest"], digest(&first));
    assert_eq!(host.get("/readyz").status, 200);

    sign(&dir, "ours", LEGACY, &second);
    host.wait_eq(|| pulled()["digest"].take(), digest(&second));
    assert_eq!(pulled()["verified"], true);
    server.apply(any_pod("late"));
    host.wait_record("report", record(2, "late"));
}

#[test]
fn a_plugin_that_is_run_alone_and_refused_ends_the_run() {
    let registry = Registry::open();
    let (_server, dir) = scripted([]);
    dir.run(&format!("run oci://{}", registry.name("acme/absent:1")))
        .exits(2)
        .complains(&["not found"]);
}
