//! A handler that enters each Service in a catalog. It calls all of the SDK that a handler can, and
//! its tests all of the harness.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;
use informlet_sdk::{Entries, OwnerReference, Pipeline, Response, Watch};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The name of the grant that reaches the catalog.
    api: String,
}

#[derive(Deserialize)]
enum Object {
    Services(Box<Service>),
    Namespace(Box<Metadata>),
}

#[derive(Deserialize)]
struct Service {
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(rename = "clusterIP")]
    cluster_ip: std::net::IpAddr,
}

#[derive(Serialize)]
struct Entry {
    team: Option<String>,
    owner: Option<String>,
}

struct Catalog {
    api: String,
    entries: BTreeMap<String, Entry>,
}

impl Handler for Catalog {
    type Config = Config;
    type Object = Object;
    const NEEDS: &'static [Grant<'static>] = &[Grant::Dir, Grant::Xds, Grant::AnyHttp];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let pipeline: &Pipeline = watches.pipeline();
        log::info(format!("{} in {}", pipeline.name(), pipeline.namespace()));
        if pipeline.allows(Grant::Secrets) || pipeline.allows(Grant::SecretValues) {
            log::error("the catalog needs no Secrets");
        }
        watches
            .deliver_every()
            .needs(Grant::Apply)
            .needs(Grant::Http(&config.api))
            .default_fields(["metadata.labels"]);
        let services: &mut Watch = watches.add("v1", "Service");
        services
            .name("services")
            .namespaces(["."])
            .label_selector("listed")
            .field_selector("metadata.name!=kubernetes")
            .fields(["metadata", "spec.clusterIP"]);
        Ok(Self {
            api: config.api,
            entries: BTreeMap::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        log::debug(format!("event {} of {}", cx.id(), cx.pipeline().name()));
        match object {
            Object::Services(service) => self.enter(cx, *service),
            Object::Namespace(namespace) => wake_services(cx, &namespace),
        }
    }

    fn updated(&mut self, cx: &mut Context, _old: Object, new: Object) -> Result<()> {
        self.added(cx, new)
    }

    fn deleted(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let Object::Services(service) = object else {
            return Ok(());
        };
        let name = &service.metadata.name;
        let request = Request::new("DELETE").path(name).accept_status(404);
        cx.send(&self.api, &request)?;
        cx.remove_file(name)?;
        cx.withdraw(name)?;
        cx.delete(receipt(&service.metadata))?;
        cx.remove_series(listed(name))?;
        self.entries.remove(name);
        cx.emit_json(&json!({ "left": cx.key(), "cause": cx.cause_name() }).to_string())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        cx.publish("catalog", ["192.0.2.1:80"])?;
        cx.write_file("catalog.json", serde_json::to_string(&self.entries)? + "\n")
    }
}

impl Catalog {
    fn enter(&mut self, cx: &mut Context, service: Service) -> Result<()> {
        let meta = &service.metadata;
        match meta.annotation("fail") {
            Some("reject") => return Err(Error::reject("told to").context(cx.key())),
            Some("retry") if cx.attempt() == 1 => return Err(Error::retry("told to")),
            Some("later") if cx.attempt() == 1 => {
                return Err(Error::retry_after(Duration::from_secs(60), "told to"));
            }
            _ => {}
        }
        if meta.label("refresh").is_some() {
            cx.requeue_after(Duration::from_secs(3600));
        }
        let namespace = meta.namespace.as_deref().unwrap_or_default();
        let namespace: Option<Metadata> = cx.get("Namespace", namespace)?;
        let entry = Entry {
            team: namespace.and_then(|namespace| Some(namespace.label("team")?.to_owned())),
            owner: meta.owner_references.iter().find_map(controller),
        };

        let request = Request::new("PUT")
            .path(&meta.name)
            .header("X-Watch", cx.watch())
            .json(&entry)?;
        let response: Response = cx.send(&self.api, &request).inspect_err(|error| {
            log::warn(format!("{:?} {}", error.code(), error.is_rejection()));
        })?;
        let ticket: Option<u32> = match response.body() {
            [] => None,
            _ => response.json()?,
        };
        if !cx.is_replay() {
            cx.post_json(&self.api, json!({ "entered": meta.name }))?;
            cx.send(&self.api, &Request::new("POST").body("ping"))?;
        }

        let address = std::net::SocketAddr::new(service.spec.cluster_ip, 80);
        let file = FileOptions::new().mode(0o600);
        cx.write_file_with(&meta.name, format!("{address}\n"), &file)?;
        let aliases = PublishOptions::new().aliases([format!("{}.alias", meta.name)]);
        cx.publish_with(&meta.name, [address], &aliases)?;
        cx.apply(receipt(meta))?;
        cx.add_to_counter("entries", 1.0)?;
        cx.add_to_counter("requests_total", 3.0)?;
        cx.set_gauge(listed(&meta.name), 1.0)?;
        self.entries.insert(meta.name.clone(), entry);
        cx.emit(json!({
            "entered": cx.key(),
            "cause": cause(cx.cause()),
            "attempt": cx.attempt(),
            "answer": [response.status(), response.header("ETag"), ticket],
            "versions": [meta.uid, meta.resource_version, meta.generation],
            "times": [meta.creation_timestamp, meta.deletion_timestamp],
            "counts": [meta.labels.len(), meta.annotations.len()],
        }))
    }
}

/// A Service's entry names the team of its Namespace, so a change there must reach it.
fn wake_services(cx: &mut Context, namespace: &Metadata) -> Result<()> {
    if cx.cause() != Cause::Live {
        return Ok(());
    }
    let services: Entries<Value> = cx.list("services");
    for service in services.in_namespace(namespace.name()) {
        cx.enqueue("services", &service?.0)?;
    }
    Ok(())
}

fn controller(owner: &OwnerReference) -> Option<String> {
    let words = [&owner.api_version, &owner.kind, &owner.name, &owner.uid];
    owner
        .controller
        .then(|| words.map(String::as_str).join(" "))
}

fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Initial => "initial",
        Cause::Live => "live",
        Cause::Relist => "relist",
        Cause::Filter => "filter",
        Cause::Resync => "resync",
        Cause::Requeue => "requeue",
        Cause::Replay => "replay",
        Cause::Other => "other",
        _ => "newer",
    }
}

fn listed(name: &str) -> Series {
    Series::new("listed")
        .label("service", name)
        .help("1 for each Service in the catalog.")
}

fn receipt(service: &ObjectMeta) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": { "name": service.name, "namespace": service.namespace },
    })
}

export_handler!(Catalog);

#[cfg(test)]
mod tests {
    use informlet_sdk::testing::{Builder, Failure, Harness, LogLine, Reply, SentRequest};

    use super::*;

    fn builder() -> Builder<Catalog> {
        Harness::builder()
            .config(json!({ "api": "api" }))
            .namespace("shop")
            .watch("v1", "Namespace")
            .allow(Grant::Dir)
            .allow(Grant::Xds)
            .allow(Grant::Apply)
            .allow(Grant::Http("api"))
    }

    fn service(name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": { "namespace": "shop", "name": name, "labels": { "listed": "yes" } },
            "spec": { "clusterIP": "10.0.0.1" },
        })
    }

    fn failing(how: &str) -> Value {
        let mut service = service(how);
        service["metadata"]["annotations"] = json!({ "fail": how });
        service
    }

    fn causes(host: &mut Harness<Catalog>) -> Vec<Value> {
        let records = host.take_records();
        records.iter().map(|it| it["cause"].clone()).collect()
    }

    #[test]
    fn every_effect_comes_and_goes_with_its_service() -> Result<()> {
        let mut host = builder().start()?;
        assert_eq!(host.watches(), ["Namespace", "services"]);
        let line: LogLine = host.take_logs().remove(0);
        assert_eq!([line.level, line.message], ["info", "test in shop"]);

        host.reply("api", Reply::status(201).header("etag", "a").body("7"));
        host.put(service("web"));
        assert_eq!(host.take_records()[0]["answer"], json!([201, "a", 7]));
        let requests: Vec<SentRequest> = host.take_requests();
        let put = &requests[0];
        assert_eq!([&put.grant, &put.method, &put.path], ["api", "PUT", "web"]);
        assert_eq!(put.headers["x-watch"], "services");
        assert_eq!(put.json(), json!({ "team": null, "owner": null }));
        assert_eq!(requests[2].body, b"ping");
        assert_eq!(host.files(), ["catalog.json", "web"]);
        assert_eq!(host.file("web").as_deref(), Some("10.0.0.1:80\n"));
        assert_eq!(host.file_bytes("web"), Some(&b"10.0.0.1:80\n"[..]));
        assert_eq!(host.file_mode("web"), Some(0o600));
        assert_eq!(host.file_writes(), 3);
        assert_eq!(host.address_set("web.alias"), Some(vec!["10.0.0.1:80"]));
        assert!(host.object("ConfigMap", "shop/web").is_some());
        assert_eq!(host.metric("listed", &[("service", "web")]), Some(1.0));
        assert_eq!(host.plugin().entries.len(), 1);

        host.reply("api", Reply::status(404));
        host.delete("Service", "shop/web");
        assert_eq!(host.files(), ["catalog.json"]);
        assert_eq!(host.address_set("web.alias"), None);
        assert_eq!(host.object("ConfigMap", "shop/web"), None);
        assert_eq!(host.cluster_writes(), 2);
        assert_eq!(host.metric("listed", &[("service", "web")]), None);
        Ok(())
    }

    #[test]
    fn each_way_of_coming_back_has_its_cause() -> Result<()> {
        let mut web = service("web");
        web["metadata"]["labels"]["refresh"] = json!("yes");
        let mut host = builder().objects([web]).start()?;
        assert_eq!(causes(&mut host), ["initial"]);
        host.advance(Duration::from_secs(3600));
        assert_eq!(causes(&mut host), ["requeue"]);
        host.resync();
        assert_eq!(causes(&mut host), ["resync"]);
        host.put(json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": { "name": "shop", "labels": { "team": "sales" } },
        }));
        assert_eq!(causes(&mut host), ["requeue"]);
        host.restart();
        assert!(causes(&mut host).is_empty());
        assert_eq!(host.plugin().entries["web"].team.as_deref(), Some("sales"));
        assert_eq!(host.metric("entries", &[]), Some(4.0));
        Ok(())
    }

    #[test]
    fn a_failure_is_retried_unless_it_is_a_rejection() -> Result<()> {
        let mut host = builder().start()?;
        host.reply("api", Reply::unavailable());
        host.put_all([failing("later"), failing("reject"), failing("retry")]);
        host.put(service("web"));
        assert_eq!(host.failures().len(), 4);
        host.advance(Duration::from_secs(59));
        assert_eq!(host.failures().len(), 2);
        host.advance(Duration::from_secs(1));
        let failures: Vec<Failure> = host.failures();
        let [failure] = &failures[..] else {
            panic!("{failures:?}")
        };
        assert_eq!([&failure.watch, &failure.key], ["services", "shop/reject"]);
        assert_eq!(failure.error, "shop/reject: told to");
        assert_eq!((failure.attempts, failure.dead_letter), (1, true));
        Ok(())
    }

    #[test]
    #[should_panic]
    fn it_does_not_start_without_settings_and_grants() {
        Harness::<Catalog>::new();
    }
}
