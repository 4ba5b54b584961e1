//! What a PodDisruptionBudget says to an eviction.

use serde_json::{Value, json};

use super::object::{is_terminating, items};

/// Whether `object` is a budget that an eviction of `pod` must ask. A Pod that does not run needs none.
pub fn covers(object: &Value, pod: &Value) -> bool {
    let phase = pod["status"]["phase"].as_str();
    object["kind"] == "PodDisruptionBudget"
        && object["metadata"]["namespace"] == pod["metadata"]["namespace"]
        && !is_terminating(pod)
        && !matches!(phase, Some("Pending" | "Succeeded" | "Failed"))
        && selects(&object["spec"]["selector"], &pod["metadata"]["labels"])
}

/// The patch that takes one disruption from `budget`, or its name if it has none left.
pub fn spend(budget: &Value) -> Result<Value, String> {
    match budget["status"]["disruptionsAllowed"].as_u64() {
        Some(allowed @ 1..) => Ok(json!({ "status": { "disruptionsAllowed": allowed - 1 } })),
        _ => Err(budget["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned()),
    }
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let label = &labels[expression["key"].as_str().unwrap_or_default()];
        let is_listed = items(&expression["values"]).contains(label);
        match expression["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("Exists") => !label.is_null(),
            _ => label.is_null(),
        }
    };
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    selector.is_object()
        && wanted.all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}
