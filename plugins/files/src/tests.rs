use informlet_sdk::testing::Harness;

use super::*;

fn try_start(config: Value) -> Result<Harness<Files>> {
    Harness::builder()
        .config(config)
        .allow(Grant::Dir)
        .allow(Grant::SecretValues)
        .start()
}

fn start(config: Value) -> Harness<Files> {
    try_start(config).unwrap()
}

fn config_map(name: &str, folder: &str, data: Value) -> Value {
    let annotations = json!({ "k8s-sidecar-target-directory": folder });
    let metadata = json!({ "namespace": "default", "name": name, "labels": { "board": "1" }, "annotations": annotations });
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data })
}

#[test]
fn a_renamed_key_a_changed_folder_and_a_lost_label_leave_no_stale_file() {
    let mut host = start(json!({ "labelSelector": "board" }));
    host.put(config_map("a", "", json!({ "one": "1", "two": "2" })));
    assert_eq!(host.files(), ["one", "two"]);
    host.put(config_map("a", "", json!({ "one": "1", "three": "3" })));
    assert_eq!(host.files(), ["one", "three"]);
    let mut moved = config_map("a", "./team//x/", json!({ "one": "uno" }));
    host.put(moved.clone());
    assert_eq!(host.files(), ["team/x/one"]);
    assert_eq!(host.file("team/x/one").unwrap(), "uno");
    moved["metadata"]["labels"] = json!({});
    host.put(moved);
    assert!(host.files().is_empty());
}

#[test]
fn binary_data_and_secrets_are_decoded() {
    let mut host = start(
        json!({ "kinds": ["ConfigMap", "Secret"], "namespaces": ["*"], "uniqueNames": true, "mode": "0400" }),
    );
    let metadata = json!({ "namespace": "shop", "name": "a" });
    host.put(json!({ "kind": "ConfigMap", "metadata": metadata, "binaryData": { "k": "AP8=" } }));
    host.put(json!({ "kind": "Secret", "metadata": metadata, "data": { "k": "aGk=" } }));
    assert_eq!(
        host.file_bytes("namespace_shop.configmap_a.k").unwrap(),
        [0, 255]
    );
    assert_eq!(host.file("namespace_shop.secret_a.k").unwrap(), "hi");
    assert_eq!(host.file_mode("namespace_shop.secret_a.k"), Some(0o400));
}

#[test]
fn the_first_key_wins_a_name_in_any_order_and_the_next_takes_over() {
    for order in [["a", "b"], ["b", "a"]] {
        let mut host = start(json!({}));
        for name in order {
            host.put(config_map(name, "", json!({ "same": name })));
        }
        assert_eq!(host.file("same").unwrap(), "a");
        assert!(
            host.take_logs()[0]
                .message
                .contains("ConfigMap default/a wins")
        );
        host.delete("ConfigMap", "default/a");
        assert_eq!(host.file("same").unwrap(), "b");
    }
}

#[test]
fn a_folder_wins_over_a_file_of_its_name() {
    let mut host = start(json!({}));
    host.put(config_map("a", "", json!({ "team": "file" })));
    host.put(config_map("b", "team", json!({ "board": "x" })));
    assert_eq!(host.files(), ["team/board"]);
    assert!(
        host.take_logs()[0]
            .message
            .contains("default/a is not written")
    );
    host.delete("ConfigMap", "default/b");
    assert_eq!(host.files(), ["team"]);
}

#[test]
fn an_absolute_and_a_relative_path_that_may_be_one_file_are_settled_together() {
    let mut claims = Claims::default();
    let mut claim = |name: &str, path: &str| {
        claims.replace(
            &Owner {
                key: name.into(),
                kind: "ConfigMap".into(),
            },
            &[(path.into(), vec![])].into(),
        )
    };
    claim("a", "team/x");
    assert_eq!(
        Vec::from_iter(claim("b", "/out/team/x")),
        ["/out/team/x", "team/x"]
    );
    assert_eq!(Vec::from_iter(claim("c", "x")), ["/out/team/x", "x"]);
    assert_eq!(Vec::from_iter(claim("d", "eam/x")), ["eam/x"]);
}

#[test]
fn a_bad_object_is_a_dead_letter_and_stops_no_other() {
    let mut host = start(json!({}));
    host.put_all([
        config_map("a", "../up", json!({ "k": "" })),
        config_map("b", "/elsewhere", json!({ "k": "" })),
        config_map("c", "", json!({ "../k": "" })),
        config_map("d", "", json!({ "k": 1 })),
        config_map("e", "", json!({ "good": "", "x/y": "" })),
    ]);
    let dead: Vec<_> = host
        .failures()
        .into_iter()
        .filter(|failure| failure.dead_letter)
        .map(|failure| failure.key)
        .collect();
    assert_eq!(
        dead,
        [
            "default/a",
            "default/b",
            "default/c",
            "default/d",
            "default/e"
        ]
    );
    host.restart();
    assert_eq!(host.files(), ["good"]);
    host.delete("ConfigMap", "default/b");
    assert_eq!(host.failures().len(), 4);
}

#[test]
fn only_the_current_namespace_is_read_by_default() {
    let mut host = Harness::<Files>::builder()
        .namespace("shop")
        .allow(Grant::Dir)
        .start()
        .unwrap();
    let mut object = config_map("a", "", json!({ "k": "" }));
    host.put(object.clone());
    assert!(host.files().is_empty());
    object["metadata"]["namespace"] = json!("shop");
    host.put(object);
    assert_eq!(host.files(), ["k"]);
}

#[test]
fn redacted_secrets_and_a_bad_mode_are_refused() {
    let redacted = Harness::<Files>::builder()
        .config(json!({ "kinds": ["Secret"] }))
        .allow(Grant::Dir)
        .allow(Grant::Secrets);
    assert!(
        redacted
            .start()
            .err()
            .unwrap()
            .to_string()
            .contains("secrets:values")
    );
    for mode in ["rw", "0999", "4755", "511", "500", "304"] {
        assert!(
            try_start(json!({ "mode": mode }))
                .err()
                .unwrap()
                .to_string()
                .starts_with("mode: ")
        );
    }
}

fn mode_of_file(mode: &str) -> u32 {
    let mut host = try_start(json!({ "mode": mode })).unwrap();
    host.put(config_map("a", "", json!({ "k": "" })));
    host.file_mode("k").unwrap()
}

#[test]
fn a_mode_that_helm_has_made_decimal_is_the_one_that_was_written() {
    for bits in [
        0o400, 0o440, 0o444, 0o600, 0o640, 0o644, 0o660, 0o664, 0o666, 0o700, 0o750, 0o755, 0o770,
    ] {
        for text in [
            format!("0{bits:o}"),
            format!("0o{bits:o}"),
            format!("{bits:o}"),
            format!("{bits}"),
        ] {
            assert_eq!(mode_of_file(&text), bits, "{text}");
        }
    }
    assert_eq!(mode_of_file("0420"), 0o420);
    assert_eq!(mode_of_file("0500"), 0o500);
}

#[test]
fn the_next_claimant_takes_over_with_its_newest_content() {
    let mut host = start(json!({}));
    host.put(config_map("a", "", json!({ "same": "a" })));
    host.put(config_map("b", "", json!({ "same": "old" })));
    host.put_all([
        config_map("a", "", json!({ "other": "a" })),
        config_map("b", "", json!({ "same": "new" })),
    ]);
    assert_eq!(host.file("same").unwrap(), "new");
}
