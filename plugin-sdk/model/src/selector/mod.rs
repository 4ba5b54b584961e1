//! Label and field selectors: checked at load, and evaluated where there is no server to do it.

mod field;
mod label;

use std::collections::BTreeSet;
use std::fmt::Display;

use field::FieldRequirement;
use label::LabelRequirement;
use serde_json::Value;

/// Requirements that must all hold. Equal selectors are equal values, however they were spelt.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selectors {
    labels: BTreeSet<LabelRequirement>,
    fields: BTreeSet<FieldRequirement>,
}

impl Selectors {
    pub fn add_labels(&mut self, selector: &str) -> Result<(), String> {
        if selector.trim().is_empty() {
            return Ok(());
        }
        for term in label::terms(selector) {
            let requirement = LabelRequirement::parse(term)
                .map_err(|why| format!("bad label selector {selector:?}: {why}"))?;
            self.labels.insert(requirement);
        }
        Ok(())
    }

    pub fn add_fields(&mut self, selector: &str) -> Result<(), String> {
        for term in field::terms(selector) {
            let requirement = FieldRequirement::parse(term)
                .map_err(|why| format!("bad field selector {selector:?}: {why}"))?;
            self.fields.insert(requirement);
        }
        Ok(())
    }

    /// Each label that it selects by, with the values of which that must have one, where it says so.
    pub fn labels(&self) -> impl Iterator<Item = (&str, Option<&BTreeSet<String>>)> {
        self.labels.iter().map(LabelRequirement::key_and_values)
    }

    /// The fields that it selects by.
    pub fn field_paths(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(FieldRequirement::path)
    }

    /// The name that every selected object has, if there is one.
    pub fn only_name(&self) -> Option<&str> {
        self.fields.iter().find_map(FieldRequirement::only_name)
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    pub fn and(&mut self, other: &Selectors) {
        self.labels.extend(other.labels.iter().cloned());
        self.fields.extend(other.fields.iter().cloned());
    }

    pub fn label_selector(&self) -> String {
        comma_separated(&self.labels)
    }

    pub fn field_selector(&self) -> String {
        comma_separated(&self.fields)
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.labels.iter().all(|label| label.holds_for(object))
            && self.fields.iter().all(|field| field.holds_for(object))
    }
}

fn comma_separated(items: &BTreeSet<impl Display>) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    items.join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labels(text: &str) -> Result<Selectors, String> {
        let mut selectors = Selectors::default();
        selectors.add_labels(text).map(|()| selectors)
    }

    #[test]
    fn label_selectors_hold_as_on_a_server() {
        let object = json!({"metadata": {"labels": {"app": "web", "n": "3"}}});
        for (text, holds) in [
            ("app=web", true),
            ("app in (a, web),!x", true),
            ("x!=y", true),
            ("x notin (y)", true),
            ("n>2", true),
            ("app", true),
            ("app==db", false),
            ("x", false),
            ("n<3", false),
            ("x=", false),
        ] {
            assert_eq!(labels(text).unwrap().matches(&object), holds, "{text}");
        }
    }

    #[test]
    fn spellings_of_one_selector_are_equal_and_bad_ones_are_refused() {
        assert_eq!(
            labels("b in (2), a == 1").unwrap().label_selector(),
            "a=1,b=2"
        );
        for text in [
            "a in b", "a=b c", "=b", "a,,b", "a in (b", "a===b", "app: web",
        ] {
            assert!(
                labels(text).unwrap_err().contains("bad label selector"),
                "{text}"
            );
        }
    }

    #[test]
    fn an_absent_field_is_its_zero_value() {
        let mut selectors = Selectors::default();
        selectors
            .add_fields("spec.unschedulable=false,metadata.name!=b")
            .unwrap();
        assert!(selectors.matches(&json!({"metadata": {"name": "a"}})));
        assert!(!selectors.matches(&json!({"metadata": {"name": "b"}})));
    }
}
