//! What a plugin may ask of a subresource.
//!
//! A plugin's body is taken apart here and never passed on, so it reaches nothing that is not named below.

use serde_json::{Map, Value, json};

use super::patch;

pub const NAMES: [&str; 4] = ["eviction", "scale", "approval", "resize"];

/// The built-in kinds that can be scaled.
const SCALED: [&str; 4] = [
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Eviction {
        grace_period_seconds: Option<u32>,
    },
    Scale {
        replicas: u32,
    },
    Approval {
        /// `Approved` or `Denied`.
        r#type: String,
        reason: String,
        message: String,
    },
    Resize {
        /// Each has a `name` and `resources`, and that has only `requests` and `limits`.
        containers: Vec<Value>,
    },
}

/// Whether objects of this kind may have the subresource `name`. Any custom kind may have `scale`.
pub fn fits(name: &str, api_version: &str, kind: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    match name {
        "eviction" | "resize" => (group, kind) == ("", "Pod"),
        "approval" => (group, kind) == ("certificates.k8s.io", "CertificateSigningRequest"),
        "scale" => group.contains('.') || SCALED.contains(&kind),
        _ => false,
    }
}

/// The members of `value`, which may have only the `known` keys.
fn members<'a>(
    value: &'a Value,
    what: &str,
    known: &[&str],
) -> Result<&'a Map<String, Value>, String> {
    let Value::Object(members) = value else {
        return Err(format!("{what} must be a JSON object"));
    };
    match members.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!(
            "{what} has the unknown key {key:?}; it takes {}",
            known.join(", ")
        )),
        None => Ok(members),
    }
}

fn count(body: &Value, key: &str) -> Result<u32, String> {
    let count = body[key].as_u64().and_then(|it| i32::try_from(it).ok());
    let count = count.map(i32::cast_unsigned);
    count.ok_or_else(|| format!("`{key}` must be a whole number from 0 to {}", i32::MAX))
}

fn text(body: &Value, key: &str) -> Result<String, String> {
    match &body[key] {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        _ => Err(format!("`{key}` must be a string")),
    }
}

fn check_container(container: &Value) -> Result<(), String> {
    members(container, "a container", &["name", "resources"])?;
    if text(container, "name")?.is_empty() {
        return Err("a container has no `name`".to_owned());
    }
    let resources = &container["resources"];
    // A key with a `$` would be an instruction to the server.
    let is_quantity = |(name, amount): (&String, &Value)| {
        !name.starts_with('$') && (amount.is_string() || amount.is_number())
    };
    for (key, amounts) in members(resources, "`resources`", &["requests", "limits"])? {
        let amounts = amounts.as_object();
        if !amounts.is_some_and(|it| it.iter().all(is_quantity)) {
            return Err(format!("`{key}` must map resources to quantities"));
        }
    }
    Ok(())
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().cloned().unwrap_or_default()
}

impl Request {
    /// An error says what is wrong with the `name` or the `body`.
    pub fn parse(name: &str, body: Value) -> Result<Self, String> {
        let check_keys = |known| members(&body, &format!("the body for `{name}`"), known).map(drop);
        match name {
            "eviction" => {
                const GRACE: &str = "gracePeriodSeconds";
                check_keys(&[GRACE])?;
                let grace = (!body[GRACE].is_null()).then(|| count(&body, GRACE));
                Ok(Self::Eviction {
                    grace_period_seconds: grace.transpose()?,
                })
            }
            "scale" => {
                check_keys(&["replicas"])?;
                let replicas = count(&body, "replicas")?;
                Ok(Self::Scale { replicas })
            }
            "approval" => {
                check_keys(&["type", "reason", "message"])?;
                if body["type"] != "Approved" && body["type"] != "Denied" {
                    return Err("`type` must be Approved or Denied".to_owned());
                }
                Ok(Self::Approval {
                    r#type: text(&body, "type")?,
                    reason: text(&body, "reason")?,
                    message: text(&body, "message")?,
                })
            }
            "resize" => {
                check_keys(&["containers"])?;
                let containers = items(&body["containers"]);
                if containers.is_empty() {
                    return Err("`containers` must be a list of one or more".to_owned());
                }
                containers.iter().try_for_each(check_container)?;
                Ok(Self::Resize { containers })
            }
            _ => Err(format!(
                "no plugin may write to the subresource {name:?}; there are {}",
                NAMES.join(", ")
            )),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Eviction { .. } => "eviction",
            Self::Scale { .. } => "scale",
            Self::Approval { .. } => "approval",
            Self::Resize { .. } => "resize",
        }
    }

    /// The reverse of [`Request::parse`].
    pub fn body(&self) -> Value {
        match self {
            Self::Eviction {
                grace_period_seconds: Some(seconds),
            } => json!({ "gracePeriodSeconds": seconds }),
            Self::Eviction { .. } => json!({}),
            Self::Scale { replicas } => json!({ "replicas": replicas }),
            Self::Approval {
                r#type,
                reason,
                message,
            } => json!({ "type": r#type, "reason": reason, "message": message }),
            Self::Resize { containers } => json!({ "containers": containers }),
        }
    }

    /// The merge patch of `object` that has the same result. An eviction has none. A count of replicas
    /// is taken to be in `spec.replicas`, though a custom kind may keep it elsewhere.
    pub fn as_patch(&self, object: &Value) -> Option<Value> {
        match self {
            Self::Eviction { .. } => None,
            Self::Scale { .. } => Some(json!({ "spec": self.body() })),
            Self::Approval { r#type, .. } => {
                let mut conditions = items(&object["status"]["conditions"]);
                if !conditions.iter().any(|it| it["type"] == *r#type) {
                    let mut condition = self.body();
                    condition["status"] = "True".into();
                    conditions.push(condition);
                }
                Some(json!({ "status": { "conditions": conditions } }))
            }
            Self::Resize { containers } => {
                let mut all = items(&object["spec"]["containers"]);
                for wanted in containers {
                    match all.iter_mut().find(|it| it["name"] == wanted["name"]) {
                        Some(container) => patch::merge(container, wanted),
                        None => all.push(wanted.clone()),
                    }
                }
                Some(json!({ "spec": { "containers": all } }))
            }
        }
    }

    /// Whether `object` is already as this would leave it, as far as its fields tell.
    pub fn is_met_by(&self, object: &Value) -> bool {
        let is_custom = || {
            object["apiVersion"]
                .as_str()
                .is_some_and(|it| it.contains('.'))
        };
        match self.as_patch(object) {
            None => !object["metadata"]["deletionTimestamp"].is_null(),
            Some(_) if matches!(self, Self::Scale { .. }) && is_custom() => false,
            Some(changes) => patch::changes_nothing(object, &changes),
        }
    }
}
