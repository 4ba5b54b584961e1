use informlet_sdk::prelude::*;
use informlet_sdk::testing::{Builder, Harness};
use serde_json::value::RawValue;

use super::*;

#[derive(Deserialize, JsonSchema)]
struct Config {
    tree: Value,
    at: Option<String>,
    vars: Option<Vars>,
}

/// Prints what its settings make of each object.
struct Printer {
    tree: Tree,
    at: Option<Expression>,
}

impl Handler for Printer {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        let tree = compiler.tree("tree", &config.tree, Input::Object)?;
        let at = (config.at).map(|code| compiler.expression("at", &code, Input::Object));
        let at = at.transpose()?;
        compiler.finish()?;
        Ok(Self { tree, at })
    }

    fn added(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        let scope = Scope::new(cx, object.get(), Input::Object)?;
        let built = self.tree.build(&scope)?;
        let at = match &self.at {
            Some(at) => at.time(&scope)?,
            None => None,
        };
        let is_due = at.is_some_and(|at| at <= cx.now());
        let is_stale = scope.stale_after().is_some();
        cx.emit(json!({ "built": built, "at": at, "due": is_due, "stale": is_stale }))
    }
}

fn object(kind: &str, key: &str, labels: Value) -> Value {
    let metadata = match key.split_once('/') {
        Some((namespace, name)) => {
            json!({ "namespace": namespace, "name": name, "labels": labels })
        }
        None => json!({ "name": key, "labels": labels }),
    };
    json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata })
}

fn builder(config: Value) -> Builder<Printer> {
    Harness::builder()
        .config(config)
        .allow(Grant::Secrets)
        .watch_fields("v1", "Widget", ["metadata.labels", "spec"])
        .watch_lookup("v1", "Namespace")
        .watch_lookup("v1", "Pod")
        .watch_lookup("v1", "Secret")
        .objects([
            object("Namespace", "shop", json!({ "team": "red" })),
            object(
                "Pod",
                "shop/a",
                json!({ "example.com/app": "web", "n": "1" }),
            ),
            object("Pod", "shop/b", json!({ "example.com/app": "db" })),
            object("Pod", "other/c", json!({ "example.com/app": "web" })),
            object("Secret", "shop/key", json!({ "hint": "hidden" })),
        ])
}

/// The record for the Widget `shop/w` with `spec`, or its error.
fn printed(config: Value, spec: Value) -> Result<Value, String> {
    let mut host = builder(config).start().unwrap();
    let mut widget = object("Widget", "shop/w", json!({}));
    widget["spec"] = spec;
    host.put(widget);
    (host.take_records().pop()).ok_or_else(|| host.failures()[0].error.clone())
}

fn built(tree: Value, spec: Value) -> Value {
    printed(json!({ "tree": tree }), spec).unwrap()["built"].take()
}

fn failure(tree: Value, spec: Value) -> String {
    printed(json!({ "tree": tree }), spec).unwrap_err()
}

#[test]
fn a_string_that_is_only_an_expression_takes_its_type_and_any_other_is_text() {
    let tree = json!([
        "${.spec.n}",
        "${ .spec }",
        "n=${.spec.n}, ${.spec.n > 1}",
        r#"${ {a: "}"}.a + "\({b: 1}.b)" }"#,
        "$${.spec.n} $$ {x} $",
        "",
        7,
        null,
    ]);
    let expected = json!([[2, { "n": 2 }, "n=2, true", "}1", "${.spec.n} $$ {x} $", "", 7, null]]);
    assert_eq!(built(tree, json!({ "n": 2 })), expected);
}

#[test]
fn a_missing_value_leaves_its_key_or_item_out_and_fails_a_longer_text() {
    let tree = json!({ "a": "${.spec.a}", "b": ["${empty}", "${false}"] });
    assert_eq!(built(tree, json!({})), json!([{ "b": [false] }]));
    let error = failure(json!({ "a.b": ["x\ny-${.spec.a}"] }), json!({}));
    let place = r#"`tree."a.b"[0]` at line 2, character 3 failed: it gave no value"#;
    assert!(error.starts_with(place), "{error}");
    assert!(failure(json!("x${.spec}"), json!({ "a": 1 })).contains("tojson"));
    assert!(failure(json!("${1, 2}"), json!({})).contains("more than one"));
}

#[test]
fn an_objects_text_is_neither_evaluated_nor_structure() {
    let text = "${.metadata.name}\", \"kind\": \"Role\"\n---\nkind: Role\n$${";
    let spec = json!({ "text": text, "map": { "$if": "false", "$each": "1, 2" } });
    let tree = json!({ "a": "${.spec.text}", "b": "<${.spec.text}>", "c": "${.spec.map}" });
    let expected = json!([{ "a": text, "b": format!("<{text}>"), "c": spec["map"] }]);
    assert_eq!(built(tree, spec), expected);
}

#[test]
fn if_and_each_work_at_any_depth() {
    let tree = json!({
        "$each": ".spec.hosts",
        "$if": "$item.public",
        "host": "${$item.name}",
        "ports": [{ "$each": "$item.ports[]?", "port": "${$item}" }],
        "tls": { "$if": "$item.tls", "on": true },
    });
    let hosts = json!([
        { "name": "a", "public": true, "ports": [80, 443], "tls": "False" },
        { "name": "b" },
        { "name": "c", "public": "yes", "tls": true },
    ]);
    let expected = json!([
        { "host": "a", "ports": [{ "port": 80 }, { "port": 443 }] },
        { "host": "c", "ports": [], "tls": { "on": true } },
    ]);
    assert_eq!(built(tree.clone(), json!({ "hosts": hosts })), expected);
    assert_eq!(built(tree, json!({})), json!([]));
}

#[test]
fn get_and_lookup_read_the_watches() {
    let names = |call: &str| format!("${{{call} | map(.metadata.name) | join(\",\")}}");
    for (code, expected) in [
        (
            r#"${get("Namespace"; .metadata.namespace).metadata.labels.team}"#.into(),
            "red",
        ),
        (r#"${get("Pod"; "shop"; "a").metadata.name}"#.into(), "a"),
        (r#"${get("Pod"; "shop"; "c") // "none"}"#.into(), "none"),
        (
            r#"${get("Pod"; "shop"; .spec.none) // "none"}"#.into(),
            "none",
        ),
        (r#"${get("Pod"; null; "other/c") // "none"}"#.into(), "none"),
        (
            r#"${get(.spec.kind; "shop"; "a")? // "unwatched"}"#.into(),
            "unwatched",
        ),
        (names(r#"lookup("Pod"; {})"#), "c,a,b"),
        (
            names(r#"lookup("Pod"; {labels: {"example.com/app": "web"}})"#),
            "c,a",
        ),
        (
            names(r#"lookup("Pod"; {namespace: "shop", labels: {n: 1}})"#),
            "a",
        ),
        (
            names(r#"lookup("Pod"; {fields: {"metadata.name": "b"}})"#),
            "b",
        ),
        (names(r#"lookup("Pod"; {owner: .metadata.uid})"#), ""),
        (names(r#"lookup("Pod"; {labels: .spec.none})"#), ""),
        (names(r#"lookup("Pod"; {namespace: .spec.none})"#), ""),
    ] {
        let found = built(json!(code), json!({ "kind": "Job" }));
        assert_eq!(found, json!([expected]), "{code}");
    }
}

#[test]
fn a_lookup_that_cannot_be_answered_is_an_error() {
    for (code, expected) in [
        (r#"get(.spec.kind; "a")"#, r#"no watch has the kind "Job""#),
        (r#"lookup("Pod"; {label: {}})"#, r#"no condition "label""#),
        (
            r#"lookup("Pod"; {labels: {matchLabels: {}}})"#,
            "not object",
        ),
        (
            r#"try lookup("Widget"; {fields: {"status.a": 1}}) catch []"#,
            "status.a",
        ),
    ] {
        let error = failure(json!(format!("${{{code}}}")), json!({ "kind": "Job" }));
        assert!(
            error.starts_with("`tree`") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn an_error_after_a_secret_was_read_quotes_nothing() {
    let code = r#"${get("Secret"; "shop"; "key").metadata.labels.hint | tonumber}"#;
    let error = failure(json!(code), json!({}));
    assert_eq!(error, "`tree` failed: the reason is not shown for a Secret");
}

#[test]
fn what_cannot_work_is_refused_at_load_by_its_setting() {
    for (value, expected) in [
        (json!("${nope}"), "`tree.a`: \"nope\" is not valid jq"),
        (json!("x ${.spec | (}"), "`tree.a` at character 3: "),
        (json!("${.spec"), "has a `${` and no `}`"),
        (json!("echo ${HOME}"), "write `$${`"),
        (json!("echo ${1}"), "write `$${`"),
        (json!("${.object.spec}"), "leave out `.object`"),
        (json!("${.metadata.lables.team}"), r#"has the key "lables""#),
        (json!("${.metadata.labels.cost-center}"), "in quotes"),
        (json!(r#"${get("Pod", "a", "b")}"#), "put `;` between"),
        (json!("${$item}"), "`$item` is not defined"),
        (json!("${$vars.zone}"), "`vars.zone` is read and is not set"),
        (json!({ "${.spec.key}": 1 }), "has `${` in a key"),
        (json!({ "$each": ".spec" }), "only an item of a list"),
        (
            json!({ "$if": "${.spec}" }),
            "`tree.a.$if` is an expression as a whole",
        ),
        (
            json!(r#"${get("Node"; "a")}"#),
            r#"no watch has the kind "Node""#,
        ),
        (
            json!("${.status.ready}"),
            "watch Widget leave out; add `status.ready`",
        ),
        (json!(r#"${lookup("Widget"; {})[].status}"#), "add `status`"),
        (
            json!(r#"${get("Secret"; "a"; "b").data.key}"#),
            "only digests",
        ),
        (
            json!(r#"${get("Secret"; "a"; "b").metadata.annotations.x}"#),
            "secretAnnotations",
        ),
    ] {
        let config = json!({ "tree": { "a": value }, "vars": { "zones": 1 } });
        let error = builder(config).start().err().expect(expected).to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn at_gives_a_time_or_never_and_refuses_what_would_make_everything_due() {
    let at = |code: &str| printed(json!({ "tree": null, "at": code }), json!({}));
    let noon = r#""2040-03-01T12:00:00Z""#;
    assert_eq!(at(noon).unwrap()["at"], "2040-03-01T12:00:00Z");
    let later = at(&format!("{noon} | timestamp + 60")).unwrap();
    assert_eq!(later["at"], "2040-03-01T12:01:00Z");
    assert_eq!(
        (&later["due"], &later["stale"]),
        (&json!(false), &json!(false))
    );
    let now = at("now").unwrap();
    assert_eq!((&now["due"], &now["stale"]), (&json!(true), &json!(true)));
    for never in ["null", "empty"] {
        assert_eq!(at(never).unwrap()["at"], Value::Null);
    }
    for slip in [
        ".spec.end + 86400",
        "0",
        "nan",
        "now * 1000",
        "true",
        r#""1h""#,
        "[]",
        "now, now",
    ] {
        assert!(at(slip).unwrap_err().starts_with("`at` failed"), "{slip}");
    }
}
