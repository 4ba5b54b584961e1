//! What an event has set of its object's status, which goes in one write when the event ends.

use serde_json::{Map, Value};

#[derive(Debug, Default)]
pub(crate) struct StagedStatus {
    fields: Map<String, Value>,
    /// `fields` are all of the status, and not changes to it.
    is_whole: bool,
    /// The conditions that the event has set. They are kept apart from `fields`, so that it does not
    /// matter which were set first.
    conditions: Vec<Value>,
    /// The conditions that the object had when the event last set one.
    present: Vec<Value>,
}

/// The one write of a status.
pub(crate) enum StatusWrite {
    Merge(Map<String, Value>),
    Replace(Map<String, Value>),
}

impl StagedStatus {
    pub fn merge(&mut self, fields: Map<String, Value>) {
        self.fields.extend(fields);
    }

    pub fn replace(&mut self, fields: Map<String, Value>) {
        self.fields = fields;
        self.is_whole = true;
    }

    pub fn set_condition(&mut self, condition: Value, present: Vec<Value>) {
        self.conditions.push(condition);
        self.present = present;
    }

    pub fn into_write(mut self) -> Option<StatusWrite> {
        if !self.conditions.is_empty() {
            let mut all = match self.fields.remove("conditions") {
                Some(Value::Array(given)) => given,
                _ => self.present,
            };
            for condition in self.conditions {
                match all.iter_mut().find(|it| it["type"] == condition["type"]) {
                    Some(same_type) => *same_type = condition,
                    None => all.push(condition),
                }
            }
            self.fields.insert("conditions".to_owned(), all.into());
        }
        if self.is_whole {
            Some(StatusWrite::Replace(self.fields))
        } else {
            (!self.fields.is_empty()).then_some(StatusWrite::Merge(self.fields))
        }
    }
}
