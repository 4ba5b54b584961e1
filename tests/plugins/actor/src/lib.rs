//! A handler that reports the events of its watches, and obeys the order in the ConfigMap `order`.
//! A watched object may carry an order too, as JSON text in `data.order` or `spec.order`. That is obeyed
//! at each of its events but `deleted`, and the report has the `result`.
//!
//! The tests run it as Wasm, and natively in the SDK's harness.

use informlet_sdk::Entries;
use informlet_sdk::prelude::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    watches: Vec<Watch>,
    every: bool,
    stateless: bool,
    reconciles: bool,
    batch: Option<usize>,
    /// It is shown what it has applied.
    applied: bool,
    /// The exact grants that it asks for.
    allow: Value,
    /// It asks to delete the kinds that the operator watches.
    deletes_added: bool,
    /// The name of an http grant. Each report is posted there first.
    webhook: Option<String>,
    /// It sets `data.value` of each watched object to this.
    claim: Option<String>,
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
    #[serde(default)]
    lookup: bool,
    #[serde(default)]
    optional: bool,
    /// The default is the current namespace, and an empty list is all.
    namespaces: Option<Vec<String>>,
    /// Beside the usual ones.
    #[serde(default)]
    fields: Vec<String>,
}

/// Where an order names an object, it gives its watch and its name: `NAME` in the current namespace,
/// `NAMESPACE/NAME`, or `/NAME` in none. A whole object is in the current namespace unless it has a
/// `metadata.namespace` other than `default`, which is `null` for none.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    Apply(Value),
    /// The owner is the object that carries the order.
    ApplyOwned(Value),
    Create(Value),
    CreateOwned(Value),
    Delete(Value),
    Patch(String, String, Value),
    ApplyFields(String, String, Value),
    ForceFields(String, String, Value),
    ReplaceStatus(String, String, Value),
    /// With the name of the subresource, and the body.
    Subresource(String, String, String, Value),
    /// Merges into the status of the object that carries the order.
    SetStatus(Value),
    /// Sets this key of that object's status to a value that is new each time.
    Touch(String),
    ReplaceOwnStatus(Value),
    DeleteWatched(String, String),
    /// With a reason and a message.
    Event(String, String, String, String),
    /// Answers with what is at a JSON pointer in the view's object.
    Look(String, String, String),
    /// Answers with the keys in a watch.
    List(String, Narrowing),
    ListOwned(String),
    /// Sets the key's timer, in seconds.
    Requeue(f64),
    Reject(String),
    /// Fails the event if this order fails. Any other order only answers with its error.
    Must(Box<Order>),
    Write(String),
    Gauge(String, f64),
    /// Posts to the webhook, which may take its time.
    Post,
    /// Answers with the results of all.
    Each(Vec<Order>),
    /// Traps on the first attempt. The harness would take that for a failed test, so there it does not.
    TrapOnce,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Narrowing {
    namespace: Option<String>,
    label_selector: Option<String>,
    owner: Option<String>,
    fields: serde_json::Map<String, Value>,
}

pub struct Actor {
    claim: Option<String>,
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
            watch.namespaces(wanted.namespaces.unwrap_or_else(|| vec![".".to_owned()]));
            watch.label_selector(wanted.selector);
            watch.fields(["data", "status", "metadata.labels"]);
            watch.fields(wanted.fields);
            if wanted.lookup {
                watch.lookup();
            }
            if wanted.optional {
                watch.optional();
            }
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
        if config.applied {
            watches.applied();
        }
        watches.allow(config.allow);
        if config.deletes_added {
            let resolved = watches.pipeline().resolved_watches().iter().skip(1);
            let entries = resolved.map(|it| json!({"apiVersion": it.api_version, "kind": it.kind}));
            let entries = Vec::from_iter(entries);
            watches.allow(json!({ "delete": entries }));
        }
        if config.every {
            watches.deliver_every();
        }
        if config.stateless {
            watches.stateless();
        }
        if config.reconciles {
            watches.reconciles();
        }
        if let Some(events) = config.batch {
            watches.batch(events);
        }
        let (claim, webhook) = (config.claim, config.webhook);
        Ok(Self { claim, webhook })
    }

    fn added(&mut self, cx: &mut Context, object: Value) -> Result<()> {
        if cx.watch() != "order" {
            return self.report(cx, "added", &object);
        }
        let order = object["data"]["value"].as_str().unwrap_or_default();
        let result = obey(cx, serde_json::from_str(order)?)?;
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
        let mut report = json!({
            "type": change,
            "kind": cx.watch(),
            "name": object["metadata"]["name"],
            "cause": cx.cause_name(),
            "value": value,
        });
        if let Some(name) = object["metadata"]["labels"]["condition"].as_str() {
            cx.set_condition(name, true, "Told", "")?;
        }
        if let Some(claim) = self.claim.as_ref().filter(|_| change != "deleted") {
            let (watch, key) = (cx.watch().to_owned(), cx.key().to_owned());
            cx.patch(&watch, &key, json!({ "data": { "value": claim } }))?;
        }
        let order = object["data"]["order"]
            .as_str()
            .or(object["spec"]["order"].as_str());
        if let Some(order) = order.filter(|_| change != "deleted") {
            report["result"] = obey(cx, serde_json::from_str(order)?)?;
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
}

/// The answer to an order.
fn obey(cx: &mut Context, order: Order) -> Result<Value> {
    let may_fail_event = matches!(order, Order::Must(_) | Order::Each(_) | Order::Reject(_));
    match carry_out(cx, order) {
        Err(error) if !may_fail_event => {
            Ok(json!({ "code": error.code(), "message": error.to_string() }))
        }
        result => result,
    }
}

fn carry_out(cx: &mut Context, order: Order) -> Result<Value> {
    let namespace = cx.pipeline().namespace();
    let key = |name: &str| match name.split_once('/') {
        Some(("", name)) => name.to_owned(),
        Some(_) => name.to_owned(),
        None => format!("{namespace}/{name}"),
    };
    let local = |mut object: Value| {
        let given = object.pointer("/metadata/namespace");
        if given.is_none_or(|it| *it == "default") {
            object["metadata"]["namespace"] = namespace.into();
        } else if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|_, value| !value.is_null());
        }
        object
    };
    match order {
        Order::Apply(object) => cx.apply(local(object))?,
        Order::ApplyOwned(object) => cx.apply_owned(object)?,
        Order::Create(object) => cx.create(local(object))?,
        Order::CreateOwned(object) => cx.create_owned(object)?,
        Order::Delete(object) => cx.delete(local(object))?,
        Order::Patch(watch, name, patch) => cx.patch(&watch, &key(&name), patch)?,
        Order::ApplyFields(watch, name, fields) => cx.apply_fields(&watch, &key(&name), fields)?,
        Order::ForceFields(watch, name, fields) => cx.force_fields(&watch, &key(&name), fields)?,
        Order::ReplaceStatus(watch, name, status) => {
            cx.replace_status_of(&watch, &key(&name), status)?
        }
        Order::Subresource(watch, name, subresource, body) => {
            cx.subresource(&watch, &key(&name), &subresource, body)?
        }
        Order::SetStatus(status) => cx.set_status(status)?,
        Order::Touch(field) => cx.set_status(json!({ field: cx.id() }))?,
        Order::ReplaceOwnStatus(status) => cx.replace_status(status)?,
        Order::DeleteWatched(watch, name) => cx.delete_watched(&watch, &key(&name))?,
        Order::Event(watch, name, reason, message) => {
            cx.event_about(&watch, &key(&name), EventType::Warning, &reason, message)?;
        }
        Order::Look(watch, name, pointer) => {
            let object = cx.get::<Value>(&watch, &key(&name))?;
            return Ok(json!(object.as_ref().and_then(|it| it.pointer(&pointer))));
        }
        Order::List(watch, narrowing) => return keys_of(narrowing.of(cx.list(&watch))),
        Order::ListOwned(watch) => return keys_of(cx.list_owned(&watch)),
        Order::Requeue(seconds) => cx.requeue_after(Duration::from_secs_f64(seconds)),
        Order::Reject(message) => return Err(Error::reject(message)),
        Order::Must(order) => return carry_out(cx, *order),
        Order::Write(path) => cx.write_file(&path, "")?,
        Order::Gauge(name, value) => cx.set_gauge(Series::new(name), value)?,
        Order::Post => drop(cx.post_json("hook", json!({}))?),
        Order::Each(orders) => return orders.into_iter().map(|it| obey(cx, it)).collect(),
        Order::TrapOnce => {
            let traps = cfg!(target_arch = "wasm32") && cx.attempt() == 1 && !cx.is_replay();
            assert!(!traps, "told to trap");
        }
    }
    Ok(json!("ok"))
}

impl Narrowing {
    fn of(self, mut entries: Entries<Value>) -> Entries<Value> {
        if let Some(namespace) = self.namespace {
            entries = entries.in_namespace(namespace);
        }
        if let Some(selector) = self.label_selector {
            entries = entries.label_selector(selector);
        }
        if let Some(uid) = self.owner {
            entries = entries.owned_by(uid);
        }
        for (path, value) in self.fields {
            entries = entries.field(path, value);
        }
        entries
    }
}

fn keys_of(entries: Entries<Value>) -> Result<Value> {
    entries.map(|entry| entry.map(|(key, _)| key)).collect()
}

export_handler!(Actor);
