//! Follows the ready addresses of Services, and emits each difference.

mod object;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use informlet_plugin_shared_sets::{
    Contribution, Port, Set, Sets, Target, dial_names, is_dns_label,
};
use informlet_sdk::prelude::*;

use object::{ENDPOINTS_FIELDS, Group, Object, SERVICE_LABEL, SLICE_FIELDS};
use target::{EVERY_SERVICE, ParsedTarget};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Each is service[.namespace][:port], or *.namespace for every service and port there.
    #[schemars(length(min = 1))]
    targets: Vec<String>,
    /// The kind to read the addresses from.
    #[serde(default)]
    api: Api,
    /// A file to keep the sets in, as Prometheus file_sd JSON.
    file: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
enum Api {
    #[default]
    EndpointSlice,
    Endpoints,
}

type TargetAndPort = (Rc<Target>, Option<Port>);

/// The targets in one namespace, which share a watch.
#[derive(Default)]
struct Namespace {
    by_service: BTreeMap<String, Vec<TargetAndPort>>,
    /// The port of each `*` target. `None` is every port.
    wildcards: Vec<Option<Port>>,
}

struct Endpoints {
    api: Api,
    namespaces: BTreeMap<String, Namespace>,
    sets: Sets,
    /// The names of the targets whose missing port has been logged.
    warned: BTreeSet<String>,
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
            let namespace = namespaces.entry(parsed.namespace.clone()).or_default();
            if parsed.service == EVERY_SERVICE {
                namespace.wildcards.push(parsed.port);
                continue;
            }
            let target = Rc::new(configured_target(name, &parsed));
            let of_service = namespace.by_service.entry(parsed.service).or_default();
            of_service.push((target.clone(), parsed.port));
            targets.push(target);
        }
        for (name, namespace) in &namespaces {
            namespace.add_watch(name, config.api, watches);
        }
        Ok(Self {
            api: config.api,
            namespaces,
            sets: Sets::new(&targets, config.file, watches),
            warned: BTreeSet::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let contributions = self.contributions(cx.key(), object).unwrap_or_default();
        self.sets.replace(cx, contributions);
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Object) -> Result<()> {
        self.sets.replace(cx, Vec::new());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        self.sets.flush(cx, emit_difference)
    }
}

impl Endpoints {
    /// What `object` adds to each target of its Service. `None` if it has no Service, or its
    /// namespace has no targets.
    fn contributions(&mut self, key: &str, object: Object) -> Option<Vec<Contribution>> {
        let (namespace, _) = key.split_once('/')?;
        let wanted = self.namespaces.get(namespace)?;
        let service = match self.api {
            Api::EndpointSlice => object.slice_service()?.to_owned(),
            Api::Endpoints => object.name().to_owned(),
        };
        let mut contributions = Vec::new();
        for group in object.into_groups() {
            if group.is_placeholder() {
                continue;
            }
            for (target, port) in wanted.by_service.get(&service).into_iter().flatten() {
                if let Some(addresses) = group.addresses(port.as_ref()) {
                    contributions.push(Contribution {
                        target: target.clone(),
                        addresses,
                    });
                } else if let Some(port) = port
                    && self.warned.insert(target.name.clone())
                {
                    log::warn(format!(
                        "{key} has no port named {port}, so it adds nothing to {}",
                        target.name
                    ));
                }
            }
            // A wildcard's sets are named `service.namespace:port`. A Service with a dot in its
            // name could pass for one in another namespace, so it gets none.
            if is_dns_label(&service) {
                contributions.extend(wanted.wildcard_contributions(&service, namespace, &group));
            }
        }
        Some(contributions)
    }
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

impl Namespace {
    fn add_watch(&self, name: &str, api: Api, watches: &mut Watches) {
        let services: Vec<&str> = self.by_service.keys().map(String::as_str).collect();
        let (api_version, kind, fields) = match api {
            Api::EndpointSlice => ("discovery.k8s.io/v1", "EndpointSlice", &SLICE_FIELDS[..]),
            Api::Endpoints => ("v1", "Endpoints", &ENDPOINTS_FIELDS[..]),
        };
        let watch = watches.add(api_version, kind);
        watch
            .name(format!("{kind}/{name}"))
            .namespaces([name])
            .fields(fields.iter().copied());
        let wants_every_service = !self.wildcards.is_empty();
        match api {
            Api::EndpointSlice if wants_every_service => {
                watch.label_selector(SERVICE_LABEL);
            }
            Api::EndpointSlice => {
                watch.label_selector(format!("{SERVICE_LABEL} in ({})", services.join(",")));
            }
            Api::Endpoints => {
                // A field selector has no `in`, so it can narrow the watch only to a single name.
                if !wants_every_service && let [only] = services[..] {
                    watch.field_selector(format!("metadata.name={only}"));
                }
            }
        }
    }

    /// What `group` adds to the sets of the `*` targets, which have one set per Service and port.
    fn wildcard_contributions(
        &self,
        service: &str,
        namespace: &str,
        group: &Group,
    ) -> Vec<Contribution> {
        let contribution_at = |port: &Port| {
            let addresses = group.addresses(Some(port))?;
            let dial_names = dial_names(service, namespace, Some(port)).to_vec();
            let target = Rc::new(Target {
                name: dial_names[0].clone(),
                namespace: namespace.to_owned(),
                dial_names,
            });
            Some(Contribution { target, addresses })
        };
        let mut contributions = Vec::new();
        for wildcard in &self.wildcards {
            match wildcard {
                Some(port) if group.has_port(port) => contributions.extend(contribution_at(port)),
                Some(_) => {}
                None => contributions.extend(group.ports().filter_map(contribution_at)),
            }
        }
        contributions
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
