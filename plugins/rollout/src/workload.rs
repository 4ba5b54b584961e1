//! An object of any kind that has Pod templates.

use std::collections::BTreeMap;

use informlet_sdk::prelude::*;

use crate::mark::{Mark, Marks};
use crate::uses::{self, Uses};

/// With the value `true`, it asks for restarts.
pub const OPT_IN: &str = "informlet.dev/rollout";

#[derive(Deserialize)]
#[serde(from = "Value")]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    /// By their paths. The plugin's own annotations are taken out of them, and are in `marks`.
    pub templates: BTreeMap<Vec<String>, Value>,
    marks: Marks,
    has_opted_in: bool,
    /// Each run of a CronJob has new Pods, and the template of a Job cannot change.
    is_batch: bool,
}

/// What someone else has done to a workload's templates.
pub enum TemplateChange {
    None,
    /// Nothing but remove these, as `kubectl replace` of the same manifest does.
    LostMarks(Marks),
    Other,
}

fn opts_in(object: &Value) -> bool {
    let value = object["metadata"]["annotations"][OPT_IN].as_str();
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// A map that held only marks must compare equal to none.
fn remove_if_empty(parent: &mut Value, key: &str) {
    let is_empty = parent[key].as_object().is_none_or(|map| map.is_empty());
    if let Some(parent) = parent.as_object_mut().filter(|_| is_empty) {
        parent.remove(key);
    }
}

impl From<Value> for Workload {
    fn from(mut object: Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut workload = Self {
            kind: text(&object["kind"]),
            namespace: text(&object["metadata"]["namespace"]),
            templates: BTreeMap::new(),
            marks: Marks::new(),
            has_opted_in: opts_in(&object),
            is_batch: object["apiVersion"] == "batch/v1",
        };
        if let Some(spec) = object.get_mut("spec") {
            workload.find_templates(vec!["spec".to_owned()], spec.take());
        }
        workload
    }
}

impl Workload {
    /// It does not look into lists, since a merge patch cannot reach into one.
    fn find_templates(&mut self, path: Vec<String>, value: Value) {
        let has_list = |name| value["spec"][name].is_array();
        if has_list("containers") || path == ["spec", "template"] && has_list("volumes") {
            self.add_template(path, value);
        } else if let Value::Object(fields) = value {
            for (key, value) in fields.into_iter().filter(|(_, value)| value.is_object()) {
                self.find_templates([&path[..], &[key]].concat(), value);
            }
        }
    }

    fn add_template(&mut self, path: Vec<String>, mut template: Value) {
        self.has_opted_in |= opts_in(&template);
        if let Some(Value::Object(annotations)) = template.pointer_mut("/metadata/annotations") {
            annotations.retain(|name, value| match Mark::in_annotation(name, value) {
                Some(mark) => {
                    self.marks.insert(name.clone(), mark);
                    false
                }
                None => true,
            });
        }
        remove_if_empty(&mut template["metadata"], "annotations");
        remove_if_empty(&mut template, "metadata");
        self.templates.insert(path, template);
    }

    pub fn wants_restarts(&self) -> bool {
        self.has_opted_in && !self.is_batch
    }

    pub fn uses(&self) -> Uses {
        let mut uses = Uses::new();
        for template in self.templates.values() {
            uses::add(&mut uses, &template["spec"]);
        }
        uses
    }

    pub fn has(&self, mark: &Mark) -> bool {
        self.marks.get(&mark.annotation()) == Some(mark)
    }

    /// A new mark is no change here. It is the plugin's own restart, which cannot stand in for the next.
    pub fn change_from(&self, old: &Self) -> TemplateChange {
        let was_there = |(name, mark): (&String, &Mark)| old.marks.get(name) == Some(mark);
        if self.templates != old.templates {
            TemplateChange::Other
        } else if self.marks.len() < old.marks.len() && self.marks.iter().all(was_there) {
            TemplateChange::LostMarks(old.marks.clone())
        } else {
            TemplateChange::None
        }
    }

    /// The merge patch that puts these marks on each template.
    pub fn patch_for(&self, marks: &Marks) -> Value {
        let mut patch = Value::Null;
        for path in self.templates.keys() {
            let template = path.iter().fold(&mut patch, |value, key| &mut value[key]);
            *template = json!({ "metadata": { "annotations": marks } });
        }
        patch
    }
}
