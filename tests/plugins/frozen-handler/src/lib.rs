//! The source of `tests/frozen/1.0/handler.wasm`. It calls every import, and must go on compiling
//! as it stands.

use informlet_sdk::prelude::*;

struct Frozen;

impl Handler for Frozen {
    type Config = NoConfig;
    type Object = Metadata;

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches.add("v1", "Node").fields(["metadata.labels"]);
        Ok(Self)
    }

    fn added(&mut self, cx: &mut Context, node: Metadata) -> Result<()> {
        let name = node.name();
        log::warn(format!("handling {name}"));
        cx.add_to_counter("added_total", 1.0)?;
        cx.set_gauge(Series::new("present").label("node", name), 1.0)?;
        cx.write_file_with(name, "present\n", &FileOptions::new().mode(0o640))?;
        let aliases = PublishOptions::new().aliases([format!("{name}.alias")]);
        cx.publish_with(name, ["192.0.2.1:80"], &aliases)?;
        cx.apply(copy(name))?;
        let status = cx.post_json("hook", json!({ "node": name }))?.status();
        let cached = cx.get::<Metadata>("Node", cx.key())?.is_some();
        cx.emit(
            json!({ "added": name, "cause": cx.cause_name(), "cached": cached, "status": status }),
        )
    }

    fn updated(&mut self, cx: &mut Context, old: Metadata, node: Metadata) -> Result<()> {
        let zones = [old.label("zone"), node.label("zone")];
        if cx.cause() == Cause::Live {
            cx.enqueue("Node", cx.key())?;
        }
        cx.emit(json!({ "updated": node.name(), "cause": cx.cause_name(), "zones": zones }))
    }

    fn deleted(&mut self, cx: &mut Context, node: Metadata) -> Result<()> {
        let name = node.name();
        cx.remove_series(Series::new("present").label("node", name))?;
        cx.remove_file(name)?;
        cx.withdraw(name)?;
        cx.delete(copy(name))?;
        cx.emit(json!({ "deleted": name, "cause": cx.cause_name() }))
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        let count = cx.list::<Metadata>("Node").count();
        cx.write_file("count", count.to_string())
    }
}

fn copy(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name, "namespace": "default" } })
}

export_handler!(Frozen);
