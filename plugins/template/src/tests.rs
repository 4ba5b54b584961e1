use informlet_sdk::testing::Harness;

use super::*;

fn start(template: &str) -> Result<Harness<Template>> {
    let config = json!({ "file": "out", "template": template });
    Harness::builder()
        .config(config)
        .allow(Grant::Dir)
        .watch("v1", "Pod")
        .watch("v1", "Service")
        .start()
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "kind": kind, "metadata": { "namespace": "shop", "name": name }, "spec": spec })
}

#[test]
fn the_file_holds_the_objects_of_every_watch_sorted_by_key() {
    let mut host = start("{% for o in objects %}{{ o.kind }} {{ o.metadata.name }}{{ o.status.absent }};{% endfor %}\n").unwrap();
    assert_eq!(host.file("out").unwrap(), "\n");
    for (kind, name) in [("Pod", "b"), ("Service", "b"), ("Service", "a")] {
        host.put(object(kind, name, json!({})));
    }
    assert_eq!(host.file("out").unwrap(), "Service a;Pod b;Service b;\n");
    host.delete("Pod", "shop/b");
    host.restart();
    assert_eq!(host.file("out").unwrap(), "Service a;Service b;\n");
}

#[test]
fn an_objects_text_adds_no_line_unless_the_template_says_safe() {
    for (expression, expected) in [
        ("{{ text }}", r"<a>\nb"),
        ("{{ text | safe }}", "<a>\nb"),
        ("{{ [text, 1] | join('\n' | safe) }}", "<a>\\nb\n1"),
        (
            "{% macro line(x) %}{{ x }}\n{% endmacro %}{{ line(text) }}",
            "<a>\\nb\n",
        ),
    ] {
        let mut host = start(&format!(
            "{{% set text = objects[0].spec.text %}}{expression}"
        ))
        .unwrap();
        host.put(object("Pod", "a", json!({ "text": "<a>\nb" })));
        assert_eq!(host.file("out").unwrap(), expected, "{expression}");
    }
}

#[test]
fn a_failed_render_keeps_the_last_file_until_the_object_is_mended() {
    let mut host = start("{% for o in objects %}\n{{ o.spec.n + 1 }}{% endfor %}").unwrap();
    host.put(object("Pod", "a", json!({ "n": 1 })));
    host.put(object("Pod", "a", json!({ "n": "one" })));
    assert_eq!(host.file("out").unwrap(), "\n2");
    assert!(
        host.failures()[0]
            .error
            .starts_with("line 2 of the template: ")
    );
    host.put(object("Pod", "a", json!({ "n": 2 })));
    assert_eq!(host.file("out").unwrap(), "\n3");
}

#[test]
fn a_syntax_error_is_refused_with_its_line() {
    let error = start("fine\n{% for %}").err().unwrap().to_string();
    assert!(
        error.starts_with("line 2 of the template: syntax error"),
        "{error}"
    );
}
