//! Follows the ready addresses of Services, and emits each difference.

mod object;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use informlet_plugin_shared_sets::{Port, Set, Sets, Share, Target, dial_names, is_dns_label};
use informlet_sdk::prelude::*;

use object::{ENDPOINTS_FIELDS, Group, Object, SERVICE_LABEL, SLICE_FIELDS};
use target::{EVERY_SERVICE, Spec};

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
    /// The port of each `*` target.
    wildcards: Vec<Option<Port>>,
}

struct Endpoints {
    api: Api,
    namespaces: BTreeMap<String, Namespace>,
    sets: Sets,
    /// The labels of the targets whose missing port has been logged.
    warned: BTreeSet<String>,
}

impl Handler for Endpoints {
    type Config = Config;
    type Object = Object;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut namespaces = BTreeMap::<String, Namespace>::new();
        let mut targets = Vec::new();
        for label in config.targets.into_iter().collect::<BTreeSet<_>>() {
            let spec = Spec::parse(&label, watches.pipeline().namespace())
                .map_err(|error| error.context(format_args!("the target {label:?}")))?;
            let namespace = namespaces.entry(spec.namespace.clone()).or_default();
            if spec.service == EVERY_SERVICE {
                namespace.wildcards.push(spec.port);
                continue;
            }
            let mut dial_names =
                dial_names(&spec.service, &spec.namespace, spec.port.as_ref()).to_vec();
            dial_names.extend((!label.contains('/')).then(|| label.clone()));
            let target = Rc::new(Target {
                label,
                namespace: spec.namespace,
                dial_names,
            });
            namespace
                .by_service
                .entry(spec.service)
                .or_default()
                .push((target.clone(), spec.port));
            targets.push(target);
        }
        for (name, namespace) in &namespaces {
            namespace.watch(name, config.api, watches);
        }
        Ok(Self {
            api: config.api,
            namespaces,
            sets: Sets::new(&targets, config.file, watches),
            warned: BTreeSet::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let shares = self.shares(cx.key(), object).unwrap_or_default();
        self.sets.replace(cx, shares);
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
    fn shares(&mut self, key: &str, object: Object) -> Option<Vec<Share>> {
        let (namespace, _) = key.split_once('/')?;
        let wanted = self.namespaces.get(namespace)?;
        let service = match self.api {
            Api::EndpointSlice => object.slice_service()?.to_owned(),
            Api::Endpoints => object.name().to_owned(),
        };
        let mut shares = Vec::new();
        for group in object
            .into_groups()
            .iter()
            .filter(|group| !group.is_placeholder())
        {
            for (target, port) in wanted.by_service.get(&service).into_iter().flatten() {
                match (group.addresses(port.as_ref()), port) {
                    (Some(addresses), _) => shares.push(Share {
                        target: target.clone(),
                        addresses,
                    }),
                    (None, Some(port)) if self.warned.insert(target.label.clone()) => {
                        log::warn(format!(
                            "{key} has no port named {port}, so it adds nothing to {}",
                            target.label
                        ));
                    }
                    (None, _) => {}
                }
            }
            // With a dot in its name, one service could pass for another.
            if is_dns_label(&service) {
                shares.extend(wanted.wildcard_shares(&service, namespace, group));
            }
        }
        Some(shares)
    }
}

impl Namespace {
    fn watch(&self, name: &str, api: Api, watches: &mut Watches) {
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
        match (api, &services[..], self.wildcards.is_empty()) {
            (Api::EndpointSlice, _, true) => {
                watch.label_selector(format!("{SERVICE_LABEL} in ({})", services.join(",")))
            }
            (Api::EndpointSlice, _, false) => watch.label_selector(SERVICE_LABEL),
            (Api::Endpoints, [only], true) => watch.field_selector(format!("metadata.name={only}")),
            (Api::Endpoints, ..) => watch,
        };
    }

    fn wildcard_shares(&self, service: &str, namespace: &str, group: &Group) -> Vec<Share> {
        let share = |port: &Port| {
            let dial_names = dial_names(service, namespace, Some(port)).to_vec();
            let target = Target {
                label: dial_names[0].clone(),
                namespace: namespace.to_owned(),
                dial_names,
            };
            Some(Share {
                target: Rc::new(target),
                addresses: group.addresses(Some(port))?,
            })
        };
        let mut shares = Vec::new();
        for wildcard in &self.wildcards {
            match wildcard {
                Some(port) => shares.extend(group.has(port).then(|| share(port)).flatten()),
                None => shares.extend(group.ports().filter_map(share)),
            }
        }
        shares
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
    let reset = set.is_new().then_some(("reset", None));
    let adds = set.added().map(|address| ("add", Some(address)));
    let deletes = set.removed().map(|address| ("delete", Some(address)));
    reset
        .into_iter()
        .chain(adds)
        .chain(deletes)
        .try_for_each(|(op, address)| {
            cx.emit(Record {
                target: set.label(),
                op,
                address,
            })
        })
}

export_handler!(Endpoints);

#[cfg(test)]
mod tests;
