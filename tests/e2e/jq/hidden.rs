//! An expression or a template that reads what its plugin is not shown gives no answer.

use informlet_tests::prelude::*;

use crate::common::*;

const FROM: &str = "run -c informlet.yaml --from in.json";

fn workdir(pipeline: Value, objects: impl IntoIterator<Item = Value>) -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "informlet.yaml",
        json!({ "pipelines": { "job": pipeline } }).to_string(),
    );
    dir.write("in.json", list(objects).to_string());
    dir
}

/// With `--from`, its requests are only printed.
fn posting(watch: Value, settings: Value) -> Value {
    json!({
        "plugin": "changes", "watch": [watch], "config": settings.with("webhook", "hook"),
        "allow": { "http": { "hook": { "url": "http://127.0.0.1:1/" } } },
    })
}

fn rendering(watches: Value, template: &str) -> Value {
    json!({
        "plugin": "template", "watch": watches, "allow": { "dir": "out" },
        "config": { "file": "list", "template": template },
    })
}

#[track_caller]
fn assert_refused(pipeline: Value, words: &[&str]) {
    let dir = workdir(pipeline, []);
    for command in ["validate -c informlet.yaml", FROM] {
        dir.run(command).exits(2).complains(words);
    }
}

#[test]
fn a_body_or_a_dedupe_key_that_reads_outside_the_fields_is_refused() {
    let watch = |field: &str| json!({ "kind": "cm", "fields": [field] });
    let body = json!({ "body": "{team: .object.metadata.labels.team}" });
    let batch = json!({ "batch": 5, "body": "def team: .labels.team; map(.old.metadata | team)" });
    let dedupe = json!({ "dedupe": { "key": ".object.metadata.labels.team", "for": "1m" } });
    for (settings, name) in [
        (&body, "`body`"),
        (&batch, "`body`"),
        (&dedupe, "`dedupe.key`"),
    ] {
        let words = [name, "watch ConfigMap", "add `metadata.labels.team`"];
        assert_refused(posting(watch("data"), settings.clone()), &words);
    }

    let selected = posting(watch("metadata.labels.team"), body);
    let run = workdir(selected, [config_map("a", "")]).run(FROM).exits(0);
    assert!(
        run.output().replace('\\', "").contains(r#"{"team":null}"#),
        "{run}"
    );
}

#[test]
fn a_filter_that_names_a_path_outside_its_fields_is_refused_however_it_gets_there() {
    for code in [
        ".spec.ports[].name == 1",
        "def named: .name == 1; any(.spec.ports[]; named)",
        ".spec as {$ports} | $ports[].name == 1",
    ] {
        let config = json!({ "excludes": [code], "fields": ["spec.ports.port"] });
        let filters = json!([{ "plugin": "filter", "config": config }]);
        let feed = json!({ "plugin": "changes", "watch": [{ "kind": "svc" }], "filters": filters });
        assert_refused(feed, &["excludes[0]", "add `spec.ports` to `fields`"]);
    }
}

#[test]
fn a_template_that_reads_outside_the_fields_writes_no_file() {
    let watches = |field: &str| json!([{ "kind": "Pod", "fields": [field] }]);
    let web = || [pod("web", "web", "10.0.0.1", true)];
    for (template, field) in [
        (
            "{% for o in objects %}server {{ o.status.podIP }}:80{% endfor %}",
            "status.podIP",
        ),
        (
            "{{ get('Pod', 'default', 'web').status.podIP }}",
            "status.podIP",
        ),
        (
            "{{ lookup('Pod', labels={'app': 'web'}) | length }}",
            "metadata.labels.app",
        ),
    ] {
        // No Pod has that field, so none is shown a `status` at all.
        let dir = workdir(rendering(watches("status.reason"), template), web());
        let step = format!("add `{field}`");
        dir.run(FROM).exits(1).complains(&["watch Pod", &step]);
        assert_eq!(dir.read("out/list"), None);

        let dir = workdir(rendering(watches(field), template), web());
        dir.run(FROM).exits(0);
        assert!(dir.read("out/list").unwrap().contains('1'), "{template}");
    }
}

#[test]
fn with_each_only_the_object_whose_render_reads_outside_the_fields_is_a_dead_letter() {
    let template = "{{ object.data.absent }}{{ object.data.other if object.data.value else 'ok' }}";
    let watches = json!([{ "kind": "ConfigMap", "fields": ["data.value", "data.absent"] }]);
    let pipeline = rendering(watches, template)
        .with("config.each", "ConfigMap")
        .with("config.file", "{{ object.metadata.name }}");
    let (_server, dir) = scripted([config_map("fine", ""), config_map("reads", "1")]);
    let host = dir.start(&json!({ "pipelines": { "job": pipeline } }).to_string());
    host.wait_eq(|| dead_letters(&host, "job"), ["default/reads"]);
    host.wait_log(&["default/reads", "add `data.other`"]);
    host.wait_eq(|| dir.read("out/fine"), Some("ok".to_owned()));
    assert_eq!(dir.read("out/reads"), None);
}

const GRANT: &str = "add `allow.secretAnnotations: [team]`";

fn annotated() -> Value {
    secret("db", "x").with("metadata.annotations.team", "shop")
}

#[test]
fn reading_a_redacted_annotation_is_refused_and_the_error_names_the_grant() {
    let secrets = || json!({ "kind": "secrets" });
    let read = "metadata.annotations.team";
    let rule = json!({ "includes": [format!(r#".{read} == "shop""#)] });
    let filters = json!([{ "plugin": "filter", "config": rule }]);
    let dedupe = json!({ "key": format!(".object.{read}"), "for": "1m" });
    let template = "{% for o in objects %}{{ o.metadata.annotations['team'] }}{% endfor %}";
    for pipeline in [
        json!({ "plugin": "changes", "watch": [secrets()], "filters": filters }),
        posting(secrets(), json!({ "body": format!(".object.{read}") })),
        posting(secrets(), json!({ "dedupe": dedupe })),
        rendering(json!([secrets()]), template),
    ] {
        let redacted = pipeline.with("allow.secrets", "redacted");
        assert_refused(redacted.clone(), &[GRANT]);
        let values = redacted.clone().with("allow.secrets", "values");
        workdir(values, [annotated()]).run(FROM).exits(0);
        let granted = redacted.with("allow.secretAnnotations", ["team"]);
        let dir = workdir(granted, [annotated()]);
        let output = dir.run(FROM).exits(0).output() + &dir.read("out/list").unwrap_or_default();
        assert!(output.contains("shop"), "{output}");
    }
}

#[test]
fn beside_secrets_the_annotations_of_other_kinds_and_the_keys_of_all_can_be_read() {
    let watches = json!([{ "kind": "Secret" }, { "kind": "ConfigMap" }]);
    let objects = || {
        [
            annotated(),
            config_map("a", "").with("metadata.annotations.team", "web"),
        ]
    };
    let filter = |code: &str| json!({ "plugin": "filter", "config": { "includes": [code] } });
    let filters = [
        filter(".metadata.annotations.team != null").with("kinds", ["ConfigMap"]),
        filter(r#".kind == "Secret" or .metadata.annotations.team == "web""#),
        filter(r#".metadata.annotations | has("team")"#),
        filter(r#".metadata.annotations // {} | has("team")"#),
        filter(r#".metadata.annotations // {} | keys | any(. == "team")"#),
    ];
    let render = |template: &str| {
        let pipeline = rendering(watches.clone(), template).with("filters", filters.clone());
        let dir = workdir(pipeline.with("allow.secrets", "redacted"), objects());
        (dir.run(FROM), dir.read("out/list"))
    };
    let (run, file) = render(
        "{{ get('ConfigMap', 'default/a').metadata.annotations.team }} \
         {% for key, _ in get('Secret', 'default/db').metadata.annotations.items() %}{{ key }}{% endfor %}",
    );
    run.exits(0);
    assert_eq!(file.unwrap(), "web team");

    for template in [
        "{{ get('Secret', 'default/db').metadata.annotations.team }}",
        "{{ lookup('Secret', annotations={'team': 'shop'}) }}",
    ] {
        let (run, file) = render(template);
        run.exits(1).complains(&[GRANT]);
        assert_eq!(file, None);
    }
}

#[test]
fn a_filter_cannot_judge_a_secret_by_its_digests_in_other_ways() {
    for config in [
        json!({ "excludes": [r#".metadata.annotations // {} | contains({team: "shop"})"#] }),
        json!({ "excludes": [r#".metadata.annotations | to_entries | any(.value == "shop")"#] }),
        json!({ "excludes": [r#".data.password == "MQ==""#] }),
        json!({ "excludes": ["false"], "fields": ["metadata.annotations.team"] }),
    ] {
        let filters = json!([{ "plugin": "filter", "config": config }]);
        let pipeline = json!({ "plugin": "changes", "watch": [{ "kind": "Secret" }] });
        let pipeline = pipeline.with("filters", filters);
        let values = pipeline.clone().with("allow.secrets", "values");
        workdir(values, [annotated()]).run(FROM).exits(0);
        assert_refused(
            pipeline.with("allow.secrets", "redacted"),
            &["Secret", "add", "allow"],
        );
    }
}
