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

#[test]
fn tojson_escapes_nothing_for_html() {
    let mut host =
        start("{{ objects[0].spec | tojson }} {{ ['&'] | tojson(indent=1) }}{# #}").unwrap();
    host.put(object("Pod", "a", json!("a&b <c> 'd' \\u0026 \\& \n")));
    assert_eq!(
        host.file("out").unwrap(),
        "\"a&b <c> 'd' \\\\u0026 \\\\& \\n\" [\n \"&\"\n]"
    );
}

fn mistakes(template: &str) -> Vec<String> {
    let logs = start(template).unwrap().take_logs();
    logs.into_iter().map(|log| log.message).collect()
}

#[test]
fn a_name_that_nothing_defines_is_a_mistake_even_where_no_render_has_gone() {
    for (template, mistake) in [
        (
            "{% for o in objects %}\n{{ o | to_yaml }}{% endfor %}",
            "line 2 of the template: there is no filter to_yaml",
        ),
        (
            "{% for o in objects if o is ready %}{% endfor %}",
            "there is no test ready",
        ),
        (
            "{% macro m() %}{{ lookup(objects) }}{% endmacro %}",
            "there is no function lookup",
        ),
        (
            "{% for pod in pods %}{{ pod }}{% endfor %}",
            "there is no variable pods",
        ),
        (
            "{{ objects | map('uper') | list }}",
            "there is no filter uper",
        ),
        (
            "{{ objects | selectattr('kind', 'eqq', 'Pod') | list }}",
            "there is no test eqq",
        ),
        (
            "{{ objects | reject('odds') | list }}",
            "there is no test odds",
        ),
        (
            "{% for o in objects %}{{ o.metadata.labels.items() }}{% endfor %}",
            "there is no method items",
        ),
    ] {
        let found = mistakes(template);
        assert!(found.len() == 1 && found[0].contains(mistake), "{found:?}");
    }
}

#[test]
fn what_a_template_or_minijinja_defines_is_no_mistake() {
    for template in [
        "{% macro m(a) %}{{ caller() }}{{ a | upper }}{% endmacro %}{% call m(1) %}x{% endcall %}",
        "{% for n in range(2) recursive %}{{ loop.index }}{{ loop([]) }}{% endfor %}",
        "{% set ns = namespace(n=0) %}{% with a = 1 %}{{ a is odd }}{{ ns.n | tojson }}{% endwith %}",
        "{{ objects | map(attribute='kind') | map('replace', 'a', 'b') | select | list }}",
        "{{ objects | selectattr('kind') | selectattr('kind', 'in', ['Pod', objects]) | list }}",
        "{% for o in objects %}{{ loop.cycle(1, 2) }}{% if 'uper' is filter %}{{ o | uper }}{% endif %}{% endfor %}",
        "{% if debug is defined %}{{ objects | length }}{% endif %}",
    ] {
        assert_eq!(mistakes(template), [""; 0], "{template}");
    }
}
