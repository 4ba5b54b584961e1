//! A handler that performs, through the SDK, the effect that a ConfigMap's `data.value` describes,
//! and reports the result as a record.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;

#[derive(Deserialize)]
struct ConfigMap {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    /// An [`Order`] in JSON.
    value: String,
}

type Pairs = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Order {
    /// Name, labels and amount.
    Add(String, Pairs, f64),
    Set(String, Pairs, f64),
    Remove(String, Pairs),
    /// Sets this many series of the gauge `many`.
    SetMany(u32),
    /// Name, addresses and aliases.
    Publish(String, Vec<String>, Vec<String>),
    Withdraw(String),
    Send(Send),
    Apply(Value),
    Delete(Value),
    Each(Vec<Order>),
    /// Obeys an order, and then traps.
    TrapAfter(Box<Order>),
}

#[derive(Deserialize)]
struct Send {
    grant: String,
    method: Option<String>,
    path: Option<String>,
    #[serde(default)]
    headers: Pairs,
}

struct Effector;

impl Handler for Effector {
    type Config = NoConfig;
    type Object = ConfigMap;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches
            .add("v1", "ConfigMap")
            .namespaces(["."])
            .label_selector("order")
            .fields(["data"]);
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, object: ConfigMap) -> Result<()> {
        let result = obey(
            cx,
            Order::deserialize(&object.data.value.parse::<Value>()?)?,
        )
        .unwrap_or_else(|error| json!({"code": error.code(), "message": error.to_string()}));
        cx.emit(json!({"key": cx.key(), "result": result}))
    }
}

fn obey(cx: &mut Context, order: Order) -> Result<Value> {
    match order {
        Order::Add(name, labels, amount) => cx.add_to_counter(series(name, labels), amount),
        Order::Set(name, labels, value) => cx.set_gauge(series(name, labels), value),
        Order::Remove(name, labels) => cx.remove_series(series(name, labels)),
        Order::SetMany(count) => (0..count).try_for_each(|index| {
            cx.set_gauge(Series::new("many").label("index", index.to_string()), 1.0)
        }),
        Order::Publish(name, addresses, aliases) => {
            cx.publish_with(&name, addresses, &PublishOptions::new().aliases(aliases))
        }
        Order::Withdraw(name) => cx.withdraw(&name),
        Order::Send(order) => return send(cx, order),
        Order::Apply(object) => cx.apply(object),
        Order::Delete(object) => cx.delete(object),
        Order::Each(orders) => orders
            .into_iter()
            .try_for_each(|order| obey(cx, order).map(drop)),
        Order::TrapAfter(order) => panic!("told to trap after {}", obey(cx, *order)?),
    }?;
    Ok(json!("ok"))
}

fn series(name: String, labels: Pairs) -> Series {
    let series = Series::new(name).help("Set by order.");
    labels
        .into_iter()
        .fold(series, |series, (name, value)| series.label(name, value))
}

fn send(cx: &mut Context, order: Send) -> Result<Value> {
    let mut request = Request::new(order.method.as_deref().unwrap_or("POST")).body("ping");
    if let Some(path) = order.path {
        request = request.path(path);
    }
    for (name, value) in order.headers {
        request = request.header(&name, value);
    }
    let response = cx.send(&order.grant, &request)?;
    Ok(json!({
        "status": response.status(),
        "bytes": response.body().len(),
        "etag": response.header("ETag"),
    }))
}

export_handler!(Effector);
