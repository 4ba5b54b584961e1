//! Text that YAML would take for something else.

use informlet_tests::prelude::*;

use crate::common::*;

#[test]
fn a_no_break_space_in_place_of_a_space_is_named_with_its_line() {
    let manifest = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n  labels:\n    zone: b\n";
    let json = format!("{:#}", node("a", "10.0.0.1"));
    let dir = Workdir::new();
    for (text, command) in [
        (manifest, "run hosts --from file"),
        (&json, "run hosts --from file"),
        (FEED, "validate -c file"),
    ] {
        let in_place_of_one = |(at, _)| format!("{}\u{a0}{}", &text[..at], &text[at + 1..]);
        for spoilt in text.match_indices(' ').map(in_place_of_one).take(16) {
            println!("{spoilt:?}");
            dir.write("file", &spoilt);
            dir.run(command).exits(2).complains(&[
                "no-break space (U+00A0)",
                "type a plain one",
                "file:",
            ]);
        }
    }
}

#[test]
fn a_no_break_space_in_an_objects_text_stays() {
    let dir = Workdir::new();
    let text = "Note:\u{a0}10\u{a0}km\u{a0}";
    let manifest =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n  a: {text}\n");
    dir.write("input", manifest);
    dir.run("run files --dir out --from input").exits(0);
    assert_eq!(dir.read("out/a").unwrap(), text);
}

#[test]
fn a_setting_with_no_type_is_as_typed_or_is_refused_until_it_is_quoted() {
    let dir = Workdir::new();
    dir.write("input", node("a", "10.0.0.1").to_string());
    let run = |value: &str| {
        let config = format!(
            "{{file: f, template: '{{{{ vars.a[0] | tojson }}}}', vars: {{a: [{value}]}}}}"
        );
        let pipeline = format!(
            "{{plugin: template, watch: [{{kind: Node}}], allow: {{dir: out}}, config: {config}}}"
        );
        dir.write("informlet.yaml", format!("pipelines:\n  t: {pipeline}"));
        dir.run("run -c informlet.yaml --from input")
    };
    for text in [
        "1.10",
        "01234",
        "NO",
        "on",
        "12e34",
        "0x1F",
        "1_000",
        "+49",
        "123456789012345678901",
    ] {
        run(text)
            .exits(2)
            .complains(&["`a` may be text", "informlet.yaml:2", "quote it"]);
    }
    run("['1.10', 'NO', 1.5, 1.0, -3, 0, false, True, 1.2.3]").exits(0);
    let rendered: Value = serde_json::from_str(&dir.read("out/f").unwrap()).unwrap();
    assert_eq!(
        rendered,
        json!(["1.10", "NO", 1.5, 1.0, -3, 0, false, true, "1.2.3"])
    );

    let set = "run template --kind Node --from input --set file=f --set template='{{vars.v}}' --set vars.v=";
    dir.run(&format!("{set}1.10"))
        .exits(2)
        .complains(&["`v`", "quote it"]);
    assert_eq!(dir.run(&format!("{set}'1.10'")).exits(0).stdout, "1.10\n");
}

#[test]
fn the_text_of_a_raw_list_and_of_a_container_is_as_typed() {
    let dir = Workdir::new();
    let items = "items:\n- metadata: {name: a}\n  data: {version: 1.10, zip: 01234, country: NO}\n";
    let pod = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: b}\nspec:\n  containers:\n  - {args: [010], env: [{name: V, value: 1.10}], tty: yes}\n";
    let (version, kind) = ("apiVersion: v1\n", "kind: ConfigMapList\n");
    for parts in [
        [version, kind, items],
        [version, items, kind],
        [kind, items, version],
    ] {
        dir.write("input", parts.concat() + pod);
        let run = dir.run("run changes --kind ConfigMap --kind Pod --from input");
        let records = run.exits(0).records();
        assert_eq!(
            records[0]["object"]["data"],
            json!({"version": "1.10", "zip": "01234", "country": "NO"})
        );
        assert_eq!(
            records[1]["object"]["spec"]["containers"][0],
            json!({"args": ["010"], "env": [{"name": "V", "value": "1.10"}], "tty": true})
        );
    }
}

#[test]
fn a_misspelt_name_in_vars_is_refused_and_an_objects_own_vars_are_not_taken_for_one() {
    let dir = Workdir::new();
    dir.write(
        "input",
        widget("a", 1).with("spec.vars.size", 7).to_string(),
    );
    let run =
        "run template --kind Widget --from input --set file=f --set vars.port=1 --set template=";
    let of_object = dir.run(&format!("{run}'{{{{objects[0].spec.vars.size}}}}'"));
    assert_eq!(of_object.exits(0).stdout, "7\n");
    let whole = dir.run(&format!("{run}'{{{{vars|length}}}}{{{{vars.zone}}}}'"));
    assert_eq!(whole.exits(0).stdout, "1\n");
    dir.run(&format!("{run}'{{{{vars.prot}}}}'"))
        .exits(2)
        .complains(&["`vars.prot` is read", "correct the name, or remove `port`"]);
}
