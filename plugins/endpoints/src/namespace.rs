//! The targets in one namespace, which share a watch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZeroU16;
use std::rc::Rc;

use informlet_plugin_shared_sets::{Contribution, Port, Sets, Target, dial_names, is_dns_label};
use informlet_sdk::Watch;
use informlet_sdk::prelude::*;

use crate::Api;
use crate::object::{
    ENDPOINTS_FIELDS, Group, SERVICE_FIELDS, SERVICE_LABEL, SLICE_FIELDS, ServicePorts,
};
use crate::service::Service;

/// What the name of each watch of Services starts with.
pub const SERVICE_WATCH: &str = "Service/";

pub struct Namespace {
    name: String,
    /// The name of its watch of slices, or of Endpoints.
    pub watch: String,
    pub services: BTreeMap<String, Service>,
    /// The port of each `*` target. `None` is every port.
    wildcards: Vec<Option<Port>>,
    /// Until the first flush, those of the `wildcards` that no slice has listed.
    unlisted: Vec<Port>,
    /// For each slice in `services`, by its key, the name of its Service.
    service_of: HashMap<String, String>,
    /// The Services that have changed since the last flush.
    changed: BTreeSet<String>,
}

/// A field selector has no `in`, so it can narrow a watch only to a single name.
fn narrow_to_only(watch: &mut Watch, names: &[&str]) {
    if let [only] = names {
        watch.field_selector(format!("metadata.name={only}"));
    }
}

impl Namespace {
    pub fn new(name: &str, api: Api) -> Self {
        Self {
            name: name.to_owned(),
            watch: format!("{}/{name}", api.kind()),
            services: BTreeMap::new(),
            wildcards: Vec::new(),
            unlisted: Vec::new(),
            service_of: HashMap::new(),
            changed: BTreeSet::new(),
        }
    }

    pub fn add_wildcard(&mut self, port: Option<Port>) {
        self.unlisted.extend(port.clone());
        self.wildcards.push(port);
    }

    pub fn add_watches(&self, api: Api, watches: &mut Watches) {
        let services: Vec<&str> = self.services.keys().map(String::as_str).collect();
        let (api_version, fields) = match api {
            Api::EndpointSlice => ("discovery.k8s.io/v1", &SLICE_FIELDS[..]),
            Api::Endpoints => ("v1", &ENDPOINTS_FIELDS[..]),
        };
        let watch = watches.add(api_version, api.kind());
        watch
            .name(&self.watch)
            .namespaces([&self.name])
            .fields(fields.iter().copied());
        let wants_every_service = !self.wildcards.is_empty();
        match api {
            Api::EndpointSlice if wants_every_service => {
                watch.label_selector(SERVICE_LABEL);
            }
            Api::EndpointSlice => {
                watch.label_selector(format!("{SERVICE_LABEL} in ({})", services.join(",")));
            }
            Api::Endpoints if wants_every_service => {}
            Api::Endpoints => narrow_to_only(watch, &services),
        }

        let mut needed = services;
        needed.retain(|name| self.services[*name].needs_ports());
        if !needed.is_empty() {
            let watch = watches.add("v1", "Service");
            watch
                .name(format!("{SERVICE_WATCH}{}", self.name))
                .namespaces([&self.name])
                .fields(SERVICE_FIELDS)
                .optional();
            narrow_to_only(watch, &needed);
        }
    }

    /// Takes in a slice of the Service `service`, and returns what it adds to the sets.
    pub fn put_slice(&mut self, key: &str, service: &str, groups: Vec<Group>) -> Vec<Contribution> {
        let contributions = self.contributions(service, &groups);
        self.unlisted
            .retain(|port| groups.iter().all(|group| group.listed_port(port).is_none()));
        if let Some(named) = self.services.get_mut(service) {
            named.slices.insert(key.to_owned(), groups);
            self.service_of.insert(key.to_owned(), service.to_owned());
            self.changed.insert(service.to_owned());
        }
        contributions
    }

    /// Fails if a target of the slice's Service has no addresses because its port is unknown.
    pub fn check_slice(&self, key: &str) -> Result<()> {
        let service = self.service_of.get(key);
        let Some(target) = service.and_then(|name| self.services[name].failing_target()) else {
            return Ok(());
        };
        Err(Error::reject(format!(
            "the target {target} has no addresses: only its Service can tell the port, and that is missing or may not be read. \
             The role needs `list` and `watch` of services in {}, as `informlet rbac` prints it, and `allow.watch` must cover them. \
             Or write the port's name in the target",
            self.name
        )))
    }

    pub fn forget_slice(&mut self, key: &str) {
        if let Some(service) = self.service_of.remove(key)
            && let Some(named) = self.services.get_mut(&service)
        {
            named.slices.remove(key);
            self.changed.insert(service);
        }
    }

    pub fn put_service(&mut self, service: &str, ports: ServicePorts) {
        if let Some(named) = self.services.get_mut(service) {
            named.ports = Some(ports);
            self.changed.insert(service.to_owned());
        }
    }

    fn contributions(&self, service: &str, groups: &[Group]) -> Vec<Contribution> {
        let mut contributions = Vec::new();
        for group in groups {
            if let Some(named) = self.services.get(service) {
                contributions.extend(named.contributions(group));
            }
            // A wildcard's sets are named `service.namespace:port`. A Service with a dot in its
            // name could pass for one in another namespace, so it gets none.
            if is_dns_label(service) {
                contributions.extend(self.wildcard_contributions(service, group));
            }
        }
        contributions
    }

    /// What `group` adds to the sets of the `*` targets, which have one set per Service and port.
    fn wildcard_contributions(&self, service: &str, group: &Group) -> Vec<Contribution> {
        let contribution_at = |(port, number): (Port, NonZeroU16)| {
            let dial_names = dial_names(service, &self.name, Some(&port)).to_vec();
            let target = Rc::new(Target {
                name: dial_names[0].clone(),
                namespace: self.name.clone(),
                dial_names,
            });
            let addresses = group.addresses(number);
            Contribution { target, addresses }
        };
        let mut ports = Vec::new();
        for wildcard in &self.wildcards {
            match wildcard {
                Some(port) => ports.extend(group.listed_port(port).map(|it| (port.clone(), it))),
                None => ports.extend(group.ports()),
            }
        }
        ports.into_iter().map(contribution_at).collect()
    }

    /// Warns of each target that matches nothing. Kubernetes keeps a slice even for a Service with no Pods.
    pub fn warn_of_absences(&mut self, api: Api) {
        for port in std::mem::take(&mut self.unlisted) {
            log::warn(format!(
                "no Service with Pods in {} has the port {port}",
                self.name
            ));
        }
        for (name, service) in &self.services {
            if service.slices.is_empty() {
                let (kind, namespace) = (api.kind(), &self.name);
                log::warn(format!(
                    "no {kind} is found for the Service {namespace}/{name}, so its set is empty"
                ));
            }
        }
    }

    /// Brings the sets of the changed Services in line with what their targets mean now. Call it in a
    /// flush, when a Service and its slices have all had their turn.
    pub fn settle(&mut self, cx: &mut Context, sets: &mut Sets) -> Result<()> {
        for name in std::mem::take(&mut self.changed) {
            let Some(service) = self.services.get_mut(&name) else {
                continue;
            };
            let was_failing = service.failing_target().is_some();
            let means_other_ports = service.review_meanings();
            service.warn_of_ports();
            if !means_other_ports {
                continue;
            }
            let service = &self.services[&name];
            for (target, is_unknown) in service.unknown_ports() {
                sets.withhold(target, is_unknown);
            }
            for (key, groups) in &service.slices {
                sets.replace_of(&self.watch, key, self.contributions(&name, groups));
                // Its event comes again, to fail or to stop failing.
                if was_failing != service.failing_target().is_some() {
                    cx.enqueue(&self.watch, key)?;
                }
            }
        }
        Ok(())
    }
}
