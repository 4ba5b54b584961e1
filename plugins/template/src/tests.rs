use informlet_sdk::testing::Harness;

use super::*;

fn start(template: &str) -> Result<Harness<Template>> {
    start_with(json!({ "file": "out", "template": template }))
}

/// As [`start_with`], but the Pods give no events.
fn start_with_lookup(config: Value) -> Result<Harness<Template>> {
    Harness::builder()
        .config(config)
        .allow(Grant::Dir)
        .watch_lookup("v1", "Pod")
        .watch("v1", "Service")
        .start()
}

fn start_with(config: Value) -> Result<Harness<Template>> {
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
    let template = "{% for o in objects %}{{ o.kind }} {{ o.metadata.name }}{{ o.status.absent }};{% endfor %}\n";
    for start in [start_with, start_with_lookup] {
        let mut host = start(json!({ "file": "out", "template": template })).unwrap();
        assert_eq!(host.file("out").unwrap(), "\n");
        for (kind, name) in [("Service", "b"), ("Service", "a"), ("Pod", "b")] {
            host.put(object(kind, name, json!({})));
        }
        assert_eq!(host.file("out").unwrap(), "Service a;Pod b;Service b;\n");
        host.delete("Pod", "shop/b");
        host.restart();
        assert_eq!(host.file("out").unwrap(), "Service a;Service b;\n");
    }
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

fn refusal(template: &str) -> Option<String> {
    let config = json!({ "file": "out", "template": template, "vars": { "zone": "a" } });
    start_with(config).err().map(|error| error.to_string())
}

#[test]
fn a_name_that_nothing_defines_is_refused_even_where_no_render_has_gone() {
    for (template, fault) in [
        (
            "{% for o in objects %}\n{{ o | to_toml }}{% endfor %}",
            "line 2 of the template: there is no filter to_toml",
        ),
        (
            "{% for o in objects if o is ready %}{% endfor %}",
            "there is no test ready",
        ),
        (
            "{% macro m() %}{{ find(objects) }}{% endmacro %}",
            "there is no function find",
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
            "{% for o in objects %}{{ o.metadata.labels.iteritems() }}{% endfor %}",
            "there is no method iteritems",
        ),
    ] {
        let error = refusal(template).unwrap();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn what_a_template_or_minijinja_defines_is_not_refused() {
    for template in [
        "{% macro m(a) %}{{ caller() }}{{ a | upper }}{% endmacro %}{% call m(1) %}x{% endcall %}",
        "{% for n in range(2) recursive %}{{ loop.index }}{{ loop([]) }}{% endfor %}",
        "{% set ns = namespace(n=0) %}{% with a = 1 %}{{ a is odd }}{{ ns.n | tojson }}{% endwith %}",
        "{{ objects | map(attribute='kind') | map('replace', 'a', 'b') | select | list }}",
        "{{ objects | selectattr('kind') | selectattr('kind', 'in', ['Pod', objects]) | list }}",
        "{% for o in objects %}{{ loop.cycle(1, 2) }}{% if 'uper' is filter %}{{ o | uper }}{% endif %}{% endfor %}",
        "{% if debug is defined %}{{ objects | length }}{% endif %}",
    ] {
        assert_eq!(refusal(template), None, "{template}");
    }
}

/// What `template` gives where `s` is the `spec` of the one object.
fn rendered(template: &str, spec: Value) -> String {
    let template = format!("{{% set s = objects[0].spec %}}{template}");
    let config = json!({ "file": "out", "template": template, "vars": { "zone": "a" } });
    let mut host = start_with(config).unwrap();
    host.put(object("Pod", "a", spec));
    assert_eq!(
        (host.take_logs(), host.failures().len()),
        (vec![], 0),
        "{template}"
    );
    host.file("out").unwrap()
}

#[test]
fn a_template_has_the_methods_and_filters_that_people_expect() {
    let spec = json!({
        "map": { "items": "1", "b": "x.y" }, "text": "Web-1.2", "on": "true", "base64": "aMOp",
        "json": "{\"a\": [1]}", "yaml": "a: [1, b]\n",
    });
    for (template, expected) in [
        (
            "{% for k, v in s.map.items() %}{{ k }}={{ v }};{% endfor %}",
            "b=x.y;items=1;",
        ),
        (
            "{{ s.map.get('c', vars.zone) }} {{ s.map.b.split('.')[1].upper() }}",
            "a Y",
        ),
        (
            "{{ s.absent.items() | list }} {{ s.absent.get('a', 1) }}",
            "[] 1",
        ),
        (
            "{{ 'y' if s.absent.startswith('a') else 'n' }}{{ s.absent | b64decode }}",
            "n",
        ),
        (
            "{{ s.base64 | b64decode }} {{ 'hé' | b64encode }}",
            "hé aMOp",
        ),
        (
            "{{ (s.json | fromjson).a[0] }} {{ (s.yaml | from_yaml).a[1] }}",
            "1 b",
        ),
        ("{{ s.absent | from_json | default(7) }}", "7"),
        (
            "m:\n  {{ s.map | to_yaml | indent(2) }}",
            "m:\n  b: x.y\n  items: \"1\"",
        ),
        (
            r"{{ s.text | regex_replace('(\\d)\\.(?P<b>\\d)', '\\g<b>$\\1') }}",
            "Web-2$1",
        ),
        (
            "{{ s.text | regex_search('[0-9.]+') }} {{ s.text | regex_findall('[0-9]') | join }}",
            "1.2 12",
        ),
        ("{{ s.text | regex_escape }}", r"Web\-1\.2"),
        (
            "{{ ['ab', 'ba'] | select('match', 'b') | join }} {{ ['ab'] | select('search', 'b') | join }}",
            "ba ab",
        ),
        ("{{ 'x\\ny: 1' | toyaml }}", "\"x\\ny: 1\""),
        (
            "{{ lookup('Pod', fields={'spec.on': true}) | length }}",
            "1",
        ),
        (
            "{{ lookup('Pod', name='a', fields={'metadata.name': 'b'}) | length }}",
            "0",
        ),
        (
            "{{ s is sameas(get('Pod', 'shop/a').spec) if s else true }}",
            "True",
        ),
        ("{{ ('abc' | sha256)[:16] }}", "ba7816bf8f01cfea"),
        (r"{{ s.text | regex_replace('-(\\d)', '\1') }}", "Web1.2"),
        (
            "{{ ['False', 'no', '0', '', 'true', 'x', 1] | map('bool') | list | tojson }}",
            "[false, false, false, false, true, true, true]",
        ),
        (
            "{{ 'aa bb cc dd' | truncate(8, leeway=0) }} {{ 'a b&' | urlencode }}",
            "aa... a%20b%26",
        ),
        (
            "{% for f in ['selectattr', 'rejectattr'] %}{{ [[s, {}]] | map(f, 'map.b', 'eq', 'x.y') | first | length }}{% endfor %}",
            "11",
        ),
        (
            "{{ [s, {}] | map(attribute='map.b') | select | join }} {{ s.absent | dictsort }}",
            "x.y []",
        ),
    ] {
        assert_eq!(rendered(template, spec.clone()), expected, "{template}");
    }
}

#[test]
fn a_template_can_fail_with_a_reason_of_its_own() {
    let mut host = start("{% for o in objects %}{{ fail('no port') }}{% endfor %}").unwrap();
    host.put(object("Pod", "a", json!({})));
    assert!(host.failures()[0].error.ends_with("no port"));
}

#[test]
fn a_misspelt_name_in_vars_is_refused_and_an_optional_one_is_not() {
    let error = refusal("{{ vars.zones }}").unwrap();
    assert!(error.contains("`vars.zones` is read"), "{error}");
    for template in [
        "{{ vars.zone }}{{ vars.port | default(80) }}",
        "{{ vars['zone'] }}{{ vars.port | default(80) }}",
        "{{ vars.items() | list }}",
    ] {
        assert_eq!(refusal(template), None, "{template}");
    }
}

#[test]
fn a_lookup_by_what_no_object_has_is_warned_of_once() {
    let mut host =
        start("{% for o in objects %}{{ lookup('Pod', labels={'a': 1}) }}{% endfor %}").unwrap();
    for name in ["a", "b"] {
        host.put(object("Pod", name, json!({})));
    }
    let logs = host.take_logs();
    assert!(
        logs.len() == 1 && logs[0].message.contains("metadata.labels.a"),
        "{logs:?}"
    );
}

#[test]
fn a_missing_value_makes_no_path() {
    let mut host = each_service("{{ object.spec.team }}.conf", "x");
    host.put(object("Service", "a", json!({})));
    assert_eq!(host.file(".conf"), None);
    assert!(host.failures()[0].error.contains("a missing value"));
}

#[test]
fn what_toyaml_writes_reads_back_as_it_was() {
    let spec = json!({ "a": ["yes", "1.0", "null", "", "x: y\n---\nz\n\n", " #", "\u{85}\u{1b}"], "b\nc": null });
    let yaml = rendered("{{ s | toyaml }}\n", spec.clone());
    assert_eq!(
        serde_saphyr::from_str::<Value>(&yaml).unwrap(),
        spec,
        "{yaml}"
    );
}

fn pod(name: &str, app: &str, ports: Value) -> Value {
    let mut pod = object("Pod", name, json!({ "ports": ports }));
    pod["metadata"]["labels"] = json!({ "k8s.io/app": app });
    pod
}

#[test]
fn a_lookup_follows_each_change_to_the_objects() {
    let template = "{% macro names(all) %}{{ all | map(attribute='metadata.name') | join }};{% endmacro %}\
        {{ names(lookup('Pod')) }}{{ names(lookup('Pod', namespace='shop', labels={'k8s.io/app': 'web'})) }}\
        {{ names(lookup('Pod', fields={'spec.ports.n': 80})) }}{{ names(lookup('Pod', labels=none)) }}\
        {{ get('Pod', 'shop', 'a').kind }}{{ get('Pod', 'shop/b').kind }}{{ get('Service', 'shop/a').kind }}";
    for start in [start_with, start_with_lookup] {
        let mut host = start(json!({ "file": "out", "template": template })).unwrap();
        host.put_all([
            pod("b", "web", json!([{ "n": 1 }, { "n": 80 }])),
            pod("a", "web", json!([])),
        ]);
        assert_eq!(host.file("out").unwrap(), "ab;ab;b;;PodPod");
        host.put(pod("a", "db", json!([{ "n": 80 }])));
        assert_eq!(host.file("out").unwrap(), "ab;b;ab;;PodPod");
        host.delete("Pod", "shop/b");
        assert_eq!(host.file("out").unwrap(), "a;;a;;Pod");
    }
}

#[test]
fn a_lookup_of_a_watch_that_is_not_there_publishes_nothing() {
    let mut host = start("{{ lookup('Pods') }}").unwrap();
    host.advance(Duration::from_secs(5));
    assert_eq!(host.file("out"), None);
    assert!(host.failures()[0].error.contains("\"Pods\""));
}

#[test]
fn an_object_that_names_a_missing_watch_fails_alone_and_only_while_it_is_there() {
    let odd = object("Service", "odd", json!("Bogus"));
    let mut each = each_service("{{ object.metadata.name }}", "{{ get(object.spec, 'a') }}");
    each.put_all([odd.clone(), object("Service", "fine", json!("Pod"))]);
    assert_eq!((each.files(), each.failures().len()), (vec!["fine"], 1));

    let mut one = start("{% for o in objects %}{{ get(o.spec, 'a') }}{% endfor %}").unwrap();
    one.put(odd);
    assert_eq!(one.failures().len(), 1);
    one.delete("Service", "shop/odd");
    assert_eq!(one.failures().len(), 0);
}

fn each_service(file: &str, template: &str) -> Harness<Template> {
    start_with(json!({ "each": "Service", "file": file, "template": template })).unwrap()
}

#[test]
fn each_object_has_a_file_and_a_change_renders_only_the_files_that_read_it() {
    let pods = "lookup('Pod', namespace='shop', labels={'k8s.io/app': object.metadata.name})";
    let template = format!("{{{{ {pods} | length }}}}");
    let config =
        json!({ "each": "Service", "file": "{{ object.metadata.name }}", "template": template });
    for start in [start_with, start_with_lookup] {
        let mut host = start(config.clone()).unwrap();
        host.put_all(["db", "mail", "web"].map(|name| object("Service", name, json!({}))));
        let mut writes_for = |object: Value| {
            let before = host.file_writes();
            host.put(object);
            host.file_writes() - before
        };
        assert_eq!(writes_for(object("Service", "db", json!(1))), 1);
        assert_eq!(writes_for(pod("p", "web", json!([]))), 1);
        assert_eq!(writes_for(pod("q", "other", json!([]))), 0);
        assert_eq!(writes_for(pod("p", "db", json!([]))), 2);
        assert_eq!(
            [host.file("db").unwrap(), host.file("web").unwrap()],
            ["1", "0"]
        );
        host.delete("Service", "shop/mail");
        assert_eq!(host.files(), ["db", "web"]);
    }
}

#[test]
fn files_that_ask_the_same_question_all_follow_its_answer_also_after_a_restart() {
    for question in [
        "get('Pod', 'shop/p').spec.ports | length",
        "lookup('Pod', name='p') | map(attribute='spec.ports') | map('length') | sum",
        "objects | selectattr('spec.ports') | map(attribute='spec.ports') | map('length') | sum",
    ] {
        let template = format!("{{{{ {question} }}}}");
        let config = json!({ "each": "Service", "file": "{{ object.metadata.name }}", "template": template });
        let mut host = start_with_lookup(config).unwrap();
        host.put(pod("p", "web", json!([1])));
        host.put_all(["a", "b"].map(|name| object("Service", name, json!({}))));
        for ports in [2, 3] {
            host.put(pod("p", "web", json!(vec![1; ports])));
            let files = ["a", "b"].map(|name| host.file(name).unwrap());
            assert_eq!(files, [ports; 2].map(|it| it.to_string()), "{question}");
            host.restart();
        }
    }
}

#[test]
fn a_dead_letter_is_rendered_when_what_it_lacked_appears() {
    let template = "{{ get('Pod', 'shop/p').kind or fail('no Pod') }}";
    let mut host = each_service("{{ object.metadata.name }}", template);
    host.put(object("Service", "a", json!({})));
    assert!(host.failures()[0].dead_letter);
    host.put(pod("p", "web", json!([])));
    assert_eq!(
        (host.file("a").unwrap(), host.failures().len()),
        ("Pod".into(), 0)
    );
}

#[test]
fn the_text_of_an_object_that_has_gone_does_not_stay_for_an_heir_that_fails() {
    let mut host = each_service("{{ object.spec.path }}", "{{ object.spec.n + 1 }}");
    host.put(object("Service", "a", json!({ "path": "x", "n": 1 })));
    host.put(object("Service", "b", json!({ "path": "x", "n": "one" })));
    assert_eq!(host.file("x").unwrap(), "2");
    host.delete("Service", "shop/a");
    assert_eq!((host.file("x"), host.failures().len()), (None, 1));
}

#[test]
fn an_object_that_cannot_be_rendered_is_a_dead_letter_and_keeps_its_file() {
    let mut host = each_service("{{ object.metadata.name }}", "{{ object.spec + 1 }}");
    host.put_all(["a", "b"].map(|name| object("Service", name, json!(1))));
    host.put_all([
        object("Service", "a", json!("one")),
        object("Service", "b", json!(2)),
    ]);
    assert_eq!(host.failures()[0].key, "shop/a");
    host.restart();
    assert_eq!(
        [host.file("a").unwrap(), host.file("b").unwrap()],
        ["2", "3"]
    );
    host.put(object("Service", "a", json!(5)));
    assert_eq!(
        (host.file("a").unwrap(), host.failures().len()),
        ("6".into(), 0)
    );
}

#[test]
fn an_objects_text_chooses_no_path_outside_and_takes_no_others_file() {
    let mut host = each_service("{{ object.spec }}", "{{ object.metadata.name }}");
    for (name, path) in [
        ("b", "./x"),
        ("a", "x"),
        ("c", "../y"),
        ("d", "/z"),
        ("e", ""),
    ] {
        host.put(object("Service", name, json!(path)));
    }
    assert_eq!(
        (host.files(), host.file("x").unwrap()),
        (vec!["x"], "a".into())
    );
    let dead = host.failures().into_iter().filter(|it| it.dead_letter);
    assert_eq!(dead.count(), 4);
    for name in ["a", "c", "d", "e"] {
        host.delete("Service", &format!("shop/{name}"));
    }
    assert_eq!(
        (host.file("x").unwrap(), host.failures().len()),
        ("b".into(), 0)
    );
}

#[test]
fn each_needs_a_watch_of_that_name_with_events_and_a_file_that_differs() {
    for (each, file, expected) in [
        ("Node", "{{ object }}", "\"Node\""),
        ("Pod", "{{ object }}", "`lookup: true`"),
        ("Service", "out", "all objects"),
    ] {
        let config = json!({ "each": each, "file": file, "template": "" });
        let error = start_with_lookup(config).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

/// The file or the failure of `template`, where `o` is a Pod that has no `status` and no labels.
fn within_fields(template: &str) -> Result<String, String> {
    let template = format!("{{% for o in objects %}}{template}{{% endfor %}}");
    let fields = ["spec.ports.n", "status.ports.n", "metadata.labels.app"];
    let host = Harness::<Template>::builder()
        .config(json!({ "file": "out", "template": template }))
        .allow(Grant::Dir)
        .watch_fields("v1", "Pod", fields)
        .objects([object(
            "Pod",
            "a",
            json!({ "ports": [{ "n": 1, "name": "x" }] }),
        )])
        .start()
        .unwrap();
    host.file("out")
        .ok_or_else(|| host.failures()[0].error.clone())
}

#[test]
fn a_render_that_reads_outside_the_fields_fails_with_what_to_add() {
    for (template, field) in [
        ("{{ o.spec.nodeName }}", "spec.nodeName"),
        ("{{ o.data.a.b | default(1) }}", "data.a.b"),
        ("{{ o['status']['podIP'] }}", "status.podIP"),
        ("{{ o.status.ports[0].name }}", "status.ports.name"),
        (
            "{% for p in o.spec.ports %}{{ p.name }}{% endfor %}",
            "spec.ports.name",
        ),
        (
            "{{ o.metadata.labels.get('a.b', 1) }}",
            r#"metadata.labels."a.b""#,
        ),
        ("{{ 'team' in o.metadata.labels }}", "metadata.labels.team"),
        (
            "{{ objects | selectattr('status.phase') | list }}",
            "status.phase",
        ),
        (
            "{{ objects | sort(attribute='spec.priority') }}",
            "spec.priority",
        ),
        ("{{ get('Pod', 'shop/a').spec.nodeName }}", "spec.nodeName"),
        (
            "{{ lookup('Pod', labels={'team': 1}) }}",
            "metadata.labels.team",
        ),
        (
            "{{ lookup('Pod', fields={'spec.ports.name': 1}) }}",
            "spec.ports.name",
        ),
    ] {
        let error = within_fields(template).expect_err(template);
        assert!(error.contains(&format!("add `{field}`")), "{error}");
    }
}

#[test]
fn a_field_that_is_selected_and_absent_is_undefined_and_so_is_its_parent() {
    for (template, expected) in [
        (
            "{{ o.metadata.labels.app }}{{ o.status.ports[0].n.deeper }}",
            "",
        ),
        (
            "{{ o.status is defined }} {{ 'status' in o }}",
            "False False",
        ),
        (
            "{{ o.status.ports | default([]) }} {{ o.get('status', 1) }}",
            "[] 1",
        ),
        ("{{ o.metadata.labels.items() | list }}", "[]"),
        (
            "{{ o.spec | tojson }} {{ o.spec == o.spec }}",
            r#"{"ports": [{"n": 1}]} True"#,
        ),
    ] {
        assert_eq!(within_fields(template).unwrap(), expected, "{template}");
    }
}

#[test]
fn a_failure_does_not_name_a_key_that_may_be_a_secret() {
    let host = Harness::<Template>::builder()
        .config(json!({ "file": "out", "template": "{{ objects[0].spec[objects[0].spec.key] }}" }))
        .allow(Grant::Dir)
        .allow(Grant::SecretValues)
        .watch_fields("v1", "Pod", ["spec.key"])
        .objects([object("Pod", "a", json!({ "key": "hunter2" }))])
        .start()
        .unwrap();
    let error = &host.failures()[0].error;
    assert!(
        error.contains("add `spec`") && !error.contains("hunter2"),
        "{error}"
    );
}
