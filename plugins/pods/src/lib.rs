//! Follows the addresses of Pods, by label, and emits each set that changes.

mod pod;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use informlet_plugin_shared_sets::{Port, Set, Sets, Share, Target};
use informlet_sdk::prelude::*;

use pod::{PORT_FIELDS, Pod, READY_FIELDS, RUNNING_FIELDS};
use target::{Selector, Spec, Written};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Each is app.namespace[:port], or {name, namespace, labelSelector, port}.
    #[schemars(length(min = 1))]
    targets: Vec<Written>,
    /// ready: Running, Ready and not terminating. running: any Running Pod.
    #[serde(default)]
    require: Require,
    /// A file to keep the sets in, as Prometheus file_sd JSON.
    file: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Require {
    #[default]
    Ready,
    Running,
}

/// The targets that share one watch.
struct Group {
    namespace: String,
    /// Absent for the short form, where the watch selects all the apps.
    label_selector: Option<String>,
    /// With a `label_selector`, all are under the empty name.
    by_app: BTreeMap<String, Vec<(Rc<Target>, Port)>>,
}

struct Pods {
    require: Require,
    /// By watch name.
    groups: BTreeMap<String, Group>,
    sets: Sets,
    /// The labels of the targets whose missing port has been logged.
    warned: BTreeSet<String>,
}

impl Handler for Pods {
    type Config = Config;
    type Object = Pod;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut groups = BTreeMap::new();
        let mut targets = Vec::new();
        let mut seen = BTreeMap::new();
        for written in &config.targets {
            let named =
                |error: Error| error.context(format_args!("the target {:?}", written.label()));
            match seen.insert(written.label(), written) {
                Some(same) if same == written => continue,
                Some(_) => return Err(named(Error::reject("another target has that name"))),
                None => {}
            }
            let Spec {
                target,
                selector,
                port,
            } = written
                .parse(watches.pipeline().namespace())
                .map_err(named)?;
            let target = Rc::new(target);
            let (name, app, label_selector) = match selector {
                Selector::App(app) => (format!("Pod/{}", target.namespace), app, None),
                Selector::Labels(labels) => (
                    format!("Pod/{}/{labels}", target.namespace),
                    String::new(),
                    Some(labels),
                ),
            };
            let group = groups.entry(name).or_insert(Group {
                namespace: target.namespace.clone(),
                label_selector,
                by_app: BTreeMap::new(),
            });
            group
                .by_app
                .entry(app)
                .or_default()
                .push((target.clone(), port));
            targets.push(target);
        }
        for (name, group) in &groups {
            group.watch(name, config.require, watches);
        }
        Ok(Self {
            require: config.require,
            groups,
            sets: Sets::new(&targets, config.file, watches),
            warned: BTreeSet::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, pod: Pod) -> Result<()> {
        let counts = match self.require {
            Require::Ready => pod.is_ready(),
            Require::Running => pod.is_running(),
        };
        let targets = self
            .groups
            .get(cx.watch())
            .filter(|_| counts)
            .and_then(|group| group.targets(&pod));
        let mut shares = Vec::new();
        for (target, port) in targets.into_iter().flatten() {
            match pod.port(port) {
                Some(number) => shares.push(Share {
                    target: target.clone(),
                    addresses: pod.addresses(number),
                }),
                None if self.warned.insert(target.label.clone()) => {
                    log::warn(format!(
                        "{} has no port named {port}, so it adds nothing to {}",
                        cx.key(),
                        target.label
                    ));
                }
                None => {}
            }
        }
        self.sets.replace(cx, shares);
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Pod) -> Result<()> {
        self.sets.replace(cx, Vec::new());
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        self.sets.flush(cx, emit_set)
    }
}

impl Group {
    fn watch(&self, name: &str, require: Require, watches: &mut Watches) {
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
        if self
            .by_app
            .values()
            .flatten()
            .any(|(_, port)| matches!(port, Port::Name(_)))
        {
            watch.fields(PORT_FIELDS);
        }
    }

    fn targets(&self, pod: &Pod) -> Option<&Vec<(Rc<Target>, Port)>> {
        self.by_app.get(if self.label_selector.is_some() {
            ""
        } else {
            pod.app()?
        })
    }
}

/// Each change emits a whole set, so this is the plugin's hottest code. An address is made from a
/// parsed IP, and needs no escaping.
fn emit_set(cx: &mut Context, set: &Set) -> Result<()> {
    const USUAL_BYTES: usize = r#""10.100.100.100:8080","#.len();
    let mut record = format!(
        r#"{{"target":{},"addresses":["#,
        serde_json::to_string(set.label())?
    );
    record.reserve(set.addresses().len() * USUAL_BYTES + 2);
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
