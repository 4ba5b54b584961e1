//! Follows the addresses of Pods, by label, and emits each set that changes.

mod pod;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use informlet_plugin_shared_sets::{Contribution, Port, Set, Sets, Target};
use informlet_sdk::prelude::*;

use pod::{PORT_FIELDS, Pod, READY_FIELDS, RUNNING_FIELDS};
use target::{ParsedTarget, Selector, TargetConfig};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The groups of Pods to follow. `APP.NAMESPACE:PORT` means the Pods with the label `app=APP`; the
    /// namespace and the port may be left out. For other labels, write a mapping.
    /// Example: `["db.shop:5432", {name: front, labelSelector: tier=front, port: grpc}]`
    #[schemars(length(min = 1))]
    targets: Vec<TargetConfig>,
    /// Which Pods count. `ready` takes those that are Running, Ready and not terminating. `running` takes
    /// every Running Pod.
    #[serde(default)]
    require: Require,
    /// A file in which to keep the addresses, in the `file_sd` format of Prometheus. It needs `allow.dir`.
    /// Example: `targets.json`
    file: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Require {
    #[default]
    Ready,
    Running,
}

/// The key in `Group::by_app` of the targets that do not select by app.
const ANY_APP: &str = "";

/// The targets that share one watch.
struct Group {
    namespace: String,
    /// The selector of targets in the long form. `None` for the short form, where one watch selects
    /// all the apps in `by_app`.
    label_selector: Option<String>,
    /// The targets and their ports, by the value of the label `app`. In a group that has a
    /// `label_selector`, they are all under `ANY_APP`.
    by_app: BTreeMap<String, Vec<(Rc<Target>, Port)>>,
}

struct Pods {
    require: Require,
    /// By watch name.
    groups: BTreeMap<String, Group>,
    sets: Sets,
    /// The names of the targets whose missing port has been logged.
    warned: BTreeSet<String>,
    /// Until the first flush, the targets that share a watch with others and have selected no Pod.
    /// The host tells of a whole watch that matches nothing.
    unmatched: BTreeSet<String>,
}

impl Handler for Pods {
    type Config = Config;
    type Object = Pod;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let parsed = parse_targets(&config.targets, watches.pipeline().namespace())?;
        let mut groups = BTreeMap::new();
        let mut targets = Vec::new();
        for ParsedTarget {
            target,
            selector,
            port,
        } in parsed
        {
            let target = Rc::new(target);
            add_to_group(&mut groups, target.clone(), selector, port);
            targets.push(target);
        }
        let mut unmatched = BTreeSet::new();
        for (name, group) in &groups {
            group.add_watch(name, config.require, watches);
            if group.by_app.len() > 1 {
                let targets = group.by_app.values().flatten();
                unmatched.extend(targets.map(|(target, _)| target.name.clone()));
            }
        }
        Ok(Self {
            require: config.require,
            groups,
            sets: Sets::new(&targets, config.file, watches),
            warned: BTreeSet::new(),
            unmatched,
        })
    }

    fn added(&mut self, cx: &mut Context, pod: Pod) -> Result<()> {
        self.note_match(cx, &pod);
        let contributions = self.contributions(cx, &pod);
        self.sets.replace(cx, contributions);
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Pod) -> Result<()> {
        self.sets.replace(cx, Vec::new());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        for target in std::mem::take(&mut self.unmatched) {
            log::warn(format!("no Pod matches the target {target}"));
        }
        self.sets.flush(cx, emit_set)
    }
}

impl Pods {
    fn note_match(&mut self, cx: &Context, pod: &Pod) {
        if self.unmatched.is_empty() {
            return;
        }
        let targets = self
            .groups
            .get(cx.watch())
            .and_then(|group| group.targets(pod));
        for (target, _) in targets.into_iter().flatten() {
            self.unmatched.remove(&target.name);
        }
    }

    /// What `pod` adds to each target that selects it.
    fn contributions(&mut self, cx: &Context, pod: &Pod) -> Vec<Contribution> {
        let is_eligible = match self.require {
            Require::Ready => pod.is_ready(),
            Require::Running => pod.is_running(),
        };
        if !is_eligible {
            return Vec::new();
        }
        let Some(targets) = self
            .groups
            .get(cx.watch())
            .and_then(|group| group.targets(pod))
        else {
            return Vec::new();
        };
        let mut contributions = Vec::new();
        for (target, port) in targets {
            if let Some(number) = pod.port(port) {
                contributions.push(Contribution {
                    target: target.clone(),
                    addresses: pod.addresses(number),
                });
            } else if self.warned.insert(target.name.clone()) {
                log::warn(format!(
                    "{} has no port named {port}, so it adds nothing to {}",
                    cx.key(),
                    target.name
                ));
            }
        }
        contributions
    }
}

/// Parses the configured targets. An exact repeat is skipped, but two different targets may not
/// have one name.
fn parse_targets(configs: &[TargetConfig], current_namespace: &str) -> Result<Vec<ParsedTarget>> {
    let mut parsed = Vec::new();
    let mut by_name = BTreeMap::new();
    for config in configs {
        let with_name =
            |error: Error| error.context(format_args!("the target {:?}", config.name()));
        match by_name.insert(config.name(), config) {
            None => parsed.push(config.parse(current_namespace).map_err(with_name)?),
            Some(earlier) if earlier == config => {}
            Some(_) => return Err(with_name(Error::reject("another target has that name"))),
        }
    }
    Ok(parsed)
}

/// Targets in the short form share one watch per namespace. Those in the long form share one per
/// namespace and selector.
fn add_to_group(
    groups: &mut BTreeMap<String, Group>,
    target: Rc<Target>,
    selector: Selector,
    port: Port,
) {
    let namespace = target.namespace.clone();
    let watch_name = match &selector {
        Selector::App(_) => format!("Pod/{namespace}"),
        Selector::Labels(labels) => format!("Pod/{namespace}/{labels}"),
    };
    let (app, label_selector) = match selector {
        Selector::App(app) => (app, None),
        Selector::Labels(labels) => (ANY_APP.to_owned(), Some(labels)),
    };
    let group = groups.entry(watch_name).or_insert(Group {
        namespace,
        label_selector,
        by_app: BTreeMap::new(),
    });
    group.by_app.entry(app).or_default().push((target, port));
}

impl Group {
    fn add_watch(&self, name: &str, require: Require, watches: &mut Watches) {
        let watch = watches
            .add("v1", "Pod")
            .name(name)
            .namespaces([&self.namespace])
            .fields(RUNNING_FIELDS);
        if let Some(selector) = &self.label_selector {
            watch.label_selector(selector);
        } else {
            let apps: Vec<&str> = self.by_app.keys().map(String::as_str).collect();
            watch
                .label_selector(format!("app in ({})", apps.join(",")))
                .fields(["metadata.labels.app"]);
        }
        if require == Require::Ready {
            watch.fields(READY_FIELDS);
        }
        let mut targets = self.by_app.values().flatten();
        if targets.any(|(_, port)| matches!(port, Port::Name(_))) {
            watch.fields(PORT_FIELDS);
        }
    }

    /// The targets that select `pod`, which came from this group's watch.
    fn targets(&self, pod: &Pod) -> Option<&Vec<(Rc<Target>, Port)>> {
        let app = match self.label_selector {
            Some(_) => ANY_APP,
            None => pod.app()?,
        };
        self.by_app.get(app)
    }
}

/// Each change emits a whole set, so this is the plugin's hottest code, and writes its JSON without
/// serde. That is safe because an address is made from a parsed IP, and needs no escaping.
fn emit_set(cx: &mut Context, set: &Set) -> Result<()> {
    const TYPICAL_ADDRESS_BYTES: usize = r#""10.100.100.100:8080","#.len();
    let mut record = format!(
        r#"{{"target":{},"addresses":["#,
        serde_json::to_string(set.name())?
    );
    record.reserve(set.addresses().len() * TYPICAL_ADDRESS_BYTES + 2);
    for (index, address) in set.addresses().enumerate() {
        if index > 0 {
            record.push(',');
        }
        record.push('"');
        record.push_str(address);
        record.push('"');
    }
    record.push_str("]}");
    cx.emit_json(&record)
}

export_handler!(Pods);

#[cfg(test)]
mod tests;
