//! A handler that reports the events of its watches, and obeys the order in the ConfigMap `order`.
//! The tests run it as Wasm, and natively in the SDK's harness.

use informlet_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    watches: Vec<Watch>,
    every: bool,
    stateless: bool,
    batch: Option<usize>,
    /// The name of an http grant. Each report is posted there first.
    webhook: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Watch {
    api_version: String,
    kind: String,
    #[serde(default)]
    selector: String,
    finalizer: Option<String>,
    owner: Option<String>,
    #[serde(default)]
    generation: bool,
    #[serde(default)]
    without_spec: bool,
}

/// Where an order names an object, it gives its watch and its name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    Apply(Value),
    Delete(Value),
    Patch(String, String, Value),
    ApplyFields(String, String, Value),
    DeleteWatched(String, String),
    /// With a reason and a message.
    Event(String, String, String, String),
    /// Answers with what is at a JSON pointer in the view's object.
    Look(String, String, String),
    Write(String),
    Gauge(String, f64),
    /// Posts to the webhook, which may take its time.
    Post,
    /// Answers with the results of all.
    Each(Vec<Order>),
    /// Traps on the first attempt. The harness would take that for a failed test, so there it does not.
    TrapOnce,
}

pub struct Actor {
    webhook: Option<String>,
}

impl Handler for Actor {
    type Config = Config;
    type Object = Value;
    const NEEDS: &[Grant<'_>] = &[Grant::Patch];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let orders = watches.add("v1", "ConfigMap").name("order");
        orders
            .namespaces(["."])
            .field_selector("metadata.name=order");
        for wanted in config.watches {
            let watch = watches.add(wanted.api_version, wanted.kind);
            watch.namespaces(["."]).label_selector(wanted.selector);
            watch.fields(["data", "status", "metadata.labels"]);
            if !wanted.without_spec {
                watch.fields(["spec"]);
            }
            if wanted.generation {
                watch.fields(["metadata.generation"]);
            }
            if let Some(name) = wanted.finalizer {
                watch.finalizer(name);
            }
            if let Some(name) = wanted.owner {
                watch.owner(name);
            }
        }
        if config.every {
            watches.deliver_every();
        }
        if config.stateless {
            watches.stateless();
        }
        if let Some(events) = config.batch {
            watches.batch(events);
        }
        let webhook = config.webhook;
        Ok(Self { webhook })
    }

    fn added(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        if cx.watch() != "order" {
            return self.report(cx, "added", &object);
        }
        let order: Value = object["data"]["value"]
            .as_str()
            .unwrap_or_default()
            .parse()?;
        let result = self.obey(cx, Order::deserialize(order)?);
        cx.emit(json!({ "order": object["data"]["number"], "result": result }))
    }

    fn updated(&mut self, cx: &mut Context, _: Value, object: Value) -> Result<()> {
        if cx.watch() == "order" {
            return self.added(cx, object);
        }
        self.report(cx, "updated", &object)
    }

    fn deleted(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        self.report(cx, "deleted", &object)
    }
}

impl Actor {
    /// The value `flaky` fails once, and `trap` traps once. The label `condition` names one to set.
    fn report(&self, cx: &mut Context, change: &str, object: &Value) -> Result<()> {
        let value = &object["data"]["value"];
        let report = json!({
            "type": change,
            "kind": cx.watch(),
            "name": object["metadata"]["name"],
            "cause": cx.cause_name(),
            "value": value,
        });
        if let Some(name) = object["metadata"]["labels"]["condition"].as_str() {
            cx.set_condition(name, true, "Told", "")?;
        }
        if let Some(webhook) = &self.webhook {
            cx.post_json(webhook, &report)?;
        }
        if cx.attempt() == 1 && !cx.is_replay() && change != "deleted" {
            assert!(value != "trap", "told to trap");
            if value == "flaky" {
                return Err(Error::retry("told to fail"));
            }
        }
        cx.emit(report)
    }

    fn obey(&self, cx: &mut Context, order: Order) -> Value {
        let namespace = cx.pipeline().namespace();
        let key = |name: &str| format!("{namespace}/{name}");
        let local = |mut object: Value| {
            object["metadata"]["namespace"] = namespace.into();
            object
        };
        let result = match order {
            Order::Apply(object) => cx.apply(local(object)),
            Order::Delete(object) => cx.delete(local(object)),
            Order::Patch(watch, name, patch) => cx.patch(&watch, &key(&name), patch),
            Order::ApplyFields(watch, name, fields) => cx.apply_fields(&watch, &key(&name), fields),
            Order::DeleteWatched(watch, name) => cx.delete_watched(&watch, &key(&name)),
            Order::Event(watch, name, reason, message) => {
                cx.event_about(&watch, &key(&name), EventType::Warning, &reason, message)
            }
            Order::Look(watch, name, pointer) => {
                let object = cx.get::<Value>(&watch, &key(&name)).ok().flatten();
                return json!(object.as_ref().and_then(|it| it.pointer(&pointer)));
            }
            Order::Write(path) => cx.write_file(&path, ""),
            Order::Gauge(name, value) => cx.set_gauge(Series::new(name), value),
            Order::Post => cx.post_json("hook", json!({})).map(drop),
            Order::Each(orders) => return orders.into_iter().map(|it| self.obey(cx, it)).collect(),
            Order::TrapOnce => {
                let traps = cfg!(target_arch = "wasm32") && cx.attempt() == 1 && !cx.is_replay();
                assert!(!traps, "told to trap");
                Ok(())
            }
        };
        match result {
            Ok(()) => json!("ok"),
            Err(error) => json!({ "code": error.code(), "message": error.to_string() }),
        }
    }
}

export_handler!(Actor);
