use informlet_sdk::__private::{Package, describe_handler};
use informlet_sdk::prelude::*;
use informlet_sdk::testing::Harness;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Put before each word.
    #[serde(default)]
    prefix: String,
}

#[derive(Debug, Deserialize)]
enum Object {
    Pod(Pod),
    SpareNodes(serde::de::IgnoredAny),
    Node,
}

#[derive(Debug, Deserialize)]
struct Pod {
    spec: Vec<Part>,
}

#[derive(Debug, Deserialize)]
struct Part {
    n: u8,
    ip: Option<std::net::IpAddr>,
}

struct Sorter(String);

impl Handler for Sorter {
    type Config = Config;
    type Object = Object;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        watches.add("v1", "Pod");
        watches
            .add("v1", "Node")
            .name("spare-nodes")
            .field_selector("metadata.name=spare");
        watches
            .add("v1", "Node")
            .name("others")
            .field_selector("metadata.name!=spare");
        Ok(Self(config.prefix))
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let word = match object {
            Object::Pod(pod) => format!("pod {} {:?}", pod.spec[0].n, pod.spec[0].ip),
            Object::SpareNodes(_) => "spare".to_owned(),
            Object::Node => "node".to_owned(),
        };
        cx.emit(json!({ "word": self.0.clone() + &word }))
    }

    fn deleted(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        self.added(cx, object)
    }
}

fn start() -> Harness<Sorter> {
    Harness::builder().allow(Grant::Dir).start().unwrap()
}

fn object(kind: &str, name: &str, part: Value) -> Value {
    json!({ "kind": kind, "metadata": { "name": name }, "spec": [part] })
}

fn words(host: &mut Harness<Sorter>) -> Vec<Value> {
    host.take_records()
        .iter()
        .map(|record| record["word"].clone())
        .collect()
}

#[test]
fn the_variant_is_picked_by_watch_name_or_else_by_kind() {
    let mut host = start();
    for (kind, name) in [("Pod", "a"), ("Node", "spare"), ("Node", "b")] {
        host.put(object(kind, name, json!({ "n": 1 })));
    }
    assert_eq!(words(&mut host), ["pod 1 None", "spare", "node"]);
}

#[test]
fn a_decoding_error_rejects_one_event_and_names_the_path_but_not_the_value() {
    for (part, expected) in [
        (
            json!({ "n": "hunter2, expected hunter2 at line 1" }),
            "cannot decode `spec[0].n`: expected u8",
        ),
        (
            json!({ "n": 4242 }),
            "cannot decode `spec[0].n`: expected u8",
        ),
        (
            json!({ "n": 1, "ip": "hunter2" }),
            "cannot decode `spec[0].ip`: the value is not valid",
        ),
        (
            json!({}),
            "cannot decode `spec[0]`: missing field `n`; name it in `fields`, and give it a default if an object may lack it",
        ),
    ] {
        let mut host = start();
        host.put_all([
            object("Pod", "bad", part),
            object("Pod", "good", json!({ "n": 1 })),
        ]);
        let failure = host.failures().remove(0);
        assert_eq!(
            (&*failure.key, &*failure.error, failure.dead_letter),
            ("bad", expected, true)
        );
        assert_eq!(words(&mut host), ["pod 1 None"]);
    }
}

#[test]
fn a_delete_that_does_not_decode_falls_back_to_the_acknowledged_state_or_is_done() {
    let mut host = start();
    host.put(object("Pod", "once-good", json!({ "n": 7 })));
    for name in ["once-good", "never-good"] {
        host.put(object("Pod", name, json!({})));
        host.delete("Pod", name);
    }
    assert_eq!(words(&mut host), ["pod 7 None", "pod 7 None"]);
    assert_eq!(host.failures(), []);
}

#[test]
fn unknown_settings_are_refused_even_by_no_config() {
    let error = crate::script::script(|_, _, _| Ok(()))
        .config(json!({ "extra": 1 }))
        .start()
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("unknown field `extra`"),
        "{error}"
    );
}

#[test]
fn describe_has_the_crates_facts_the_grants_and_documented_settings() {
    let text = describe_handler::<Sorter>(Package("informlet-plugin-sorter", "1.2.3", "Sorts"));
    let described: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        [
            &described["name"],
            &described["version"],
            &described["summary"]
        ],
        ["sorter", "1.2.3", "Sorts"]
    );
    assert_eq!(described["needs"], json!(["dir"]));
    assert_eq!(
        described["config"]["properties"]["prefix"]["description"],
        "Put before each word."
    );
    assert_eq!(described["config"]["additionalProperties"], false);
}

#[test]
fn the_deprecated_way_to_report_a_fault_fails_init() {
    struct Fussy;

    impl Handler for Fussy {
        type Config = NoConfig;
        type Object = Value;

        #[allow(deprecated, reason = "source that calls it must go on compiling")]
        fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
            watches.mistake("too hot").mistake("too cold");
            Ok(Self)
        }
    }

    let error = Harness::<Fussy>::builder().start().err().unwrap();
    assert_eq!(error.to_string(), "too hot; too cold");
}
