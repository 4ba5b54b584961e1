//! Follows the ready addresses of Services, and emits each difference.

mod namespace;
mod object;
mod port;
mod service;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use informlet_plugin_shared_sets::{Set, Sets, Target, dial_names};
use informlet_sdk::prelude::*;

use namespace::{Namespace, SERVICE_WATCH};
use object::Object;
use target::{EVERY_SERVICE, ParsedTarget};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The Services to follow, each as `SERVICE.NAMESPACE:PORT`. The namespace and the port may be left
    /// out, and the Service may be `*`.
    /// Example: `["web.shop:grpc", "*.monitoring"]`
    #[schemars(length(min = 1))]
    targets: Vec<String>,
    /// The kind of object to read the addresses from.
    #[serde(default)]
    api: Api,
    /// A file in which to keep the addresses, in the `file_sd` format of Prometheus. It needs `allow.dir`.
    /// Example: `targets.json`
    file: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
enum Api {
    #[default]
    EndpointSlice,
    Endpoints,
}

impl Api {
    fn kind(self) -> &'static str {
        match self {
            Self::EndpointSlice => "EndpointSlice",
            Self::Endpoints => "Endpoints",
        }
    }
}

struct Endpoints {
    api: Api,
    namespaces: BTreeMap<String, Namespace>,
    sets: Sets,
    has_flushed: bool,
}

impl Handler for Endpoints {
    type Config = Config;
    type Object = Object;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut namespaces = BTreeMap::<String, Namespace>::new();
        let mut targets = Vec::new();
        let distinct_names: BTreeSet<String> = config.targets.into_iter().collect();
        for name in distinct_names {
            let parsed = ParsedTarget::parse(&name, watches.pipeline().namespace())
                .map_err(|error| error.context(format_args!("the target {name:?}")))?;
            let namespace = namespaces
                .entry(parsed.namespace.clone())
                .or_insert_with(|| Namespace::new(&parsed.namespace, config.api));
            if parsed.service == EVERY_SERVICE {
                namespace.add_wildcard(parsed.port);
                continue;
            }
            let target = Rc::new(configured_target(name, &parsed));
            let service = namespace.services.entry(parsed.service).or_default();
            service.add_target(target.clone(), parsed.port);
            targets.push(target);
        }
        for namespace in namespaces.values() {
            namespace.add_watches(config.api, watches);
        }
        Ok(Self {
            api: config.api,
            namespaces,
            sets: Sets::new(&targets, config.file, watches),
            has_flushed: false,
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let Some(namespace) = namespace_of(&mut self.namespaces, cx.key()) else {
            return Ok(());
        };
        if cx.watch().starts_with(SERVICE_WATCH) {
            let service = object.name().to_owned();
            namespace.put_service(&service, object.into_service_ports());
            return Ok(());
        }
        // The operator may have added a watch of another kind.
        if cx.watch() != namespace.watch {
            return Ok(());
        }
        // The slice may have been another Service's.
        namespace.forget_slice(cx.key());
        let service = match self.api {
            Api::EndpointSlice => object.slice_service().map(str::to_owned),
            Api::Endpoints => Some(object.name().to_owned()),
        };
        let mut contributions = Vec::new();
        if let Some(service) = service {
            let mut groups = object.into_groups();
            groups.retain(|group| !group.is_placeholder());
            contributions = namespace.put_slice(cx.key(), &service, groups);
        }
        self.sets.replace(cx, contributions);
        namespace.check_slice(cx.key())
    }

    fn deleted(&mut self, cx: &mut Context, _: Object) -> Result<()> {
        if let Some(namespace) = namespace_of(&mut self.namespaces, cx.key())
            && cx.watch() == namespace.watch
        {
            namespace.forget_slice(cx.key());
            self.sets.replace(cx, Vec::new());
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        for namespace in self.namespaces.values_mut() {
            if !self.has_flushed {
                namespace.warn_of_absences(self.api);
            }
            namespace.settle(cx, &mut self.sets)?;
        }
        self.has_flushed = true;
        self.sets.flush(cx, emit_difference)
    }
}

fn namespace_of<'a>(
    namespaces: &'a mut BTreeMap<String, Namespace>,
    key: &str,
) -> Option<&'a mut Namespace> {
    let (name, _) = key.split_once('/')?;
    namespaces.get_mut(name)
}

/// The target that the configuration writes as `name`.
fn configured_target(name: String, parsed: &ParsedTarget) -> Target {
    let mut dial_names =
        dial_names(&parsed.service, &parsed.namespace, parsed.port.as_ref()).to_vec();
    // Clients may dial the target as it is written, unless that is a `kubernetes://` URL.
    if !name.contains('/') {
        dial_names.push(name.clone());
    }
    Target {
        name,
        namespace: parsed.namespace.clone(),
        dial_names,
    }
}

fn emit_difference(cx: &mut Context, set: &Set) -> Result<()> {
    #[derive(Serialize)]
    struct Record<'a> {
        target: &'a str,
        op: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        address: Option<&'a str>,
    }
    let target = set.name();
    let record = |op, address| Record {
        target,
        op,
        address,
    };
    if set.is_new() {
        cx.emit(record("reset", None))?;
    }
    for address in set.added() {
        cx.emit(record("add", Some(address)))?;
    }
    for address in set.removed() {
        cx.emit(record("delete", Some(address)))?;
    }
    Ok(())
}

export_handler!(Endpoints);

#[cfg(test)]
mod tests;
