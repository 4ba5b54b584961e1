use informlet_sdk::prelude::*;

/// The name of the http grant.
const CATALOG: &str = "catalog";

struct Deregister;

impl Reconciler for Deregister {
    type Config = NoConfig;
    type Object = Value;
    const NEEDS: &[Grant<'_>] = &[Grant::Http(CATALOG)];

    fn init(_: NoConfig, watches: &mut Watches) -> Result<Self> {
        watches
            .add("v1", "Service")
            .label_selector("example.com/catalog=true")
            .fields(["spec.clusterIP", "spec.ports.port"])
            .finalizer("example.com/deregister");
        Ok(Self)
    }

    fn reconcile(&self, cx: &mut Context, service: Value) -> Result<()> {
        let request = Request::new("PUT").path(cx.key()).json(&service["spec"])?;
        cx.send(CATALOG, &request)?;
        Ok(())
    }

    /// The Service stays until this succeeds. It also runs for one that loses its label.
    fn finalize(&self, cx: &mut Context, _: Value) -> Result<()> {
        cx.send(CATALOG, &Request::new("DELETE").path(cx.key()))?;
        Ok(())
    }
}

export_handler!(Deregister);

#[test]
fn a_service_stays_until_the_catalog_has_let_it_go() {
    use informlet_sdk::testing::{Harness, Reply};

    let builder = Harness::<Deregister>::builder().allow(Grant::Finalize);
    let mut host = builder.allow(Grant::Http(CATALOG)).start().unwrap();
    let labels = json!({ "example.com/catalog": "true" });
    let metadata = json!({ "namespace": "shop", "name": "web", "labels": labels });
    host.put(json!({ "kind": "Service", "metadata": metadata }));
    host.reply(CATALOG, Reply::status(503));
    host.delete("Service", "shop/web");
    assert!(host.object("Service", "shop/web").is_some());
    host.advance(Duration::from_secs(1));
    assert_eq!(host.object("Service", "shop/web"), None);
    let methods = Vec::from_iter(host.take_requests().into_iter().map(|it| it.method));
    assert_eq!(methods, ["PUT", "DELETE", "DELETE"]);
}
