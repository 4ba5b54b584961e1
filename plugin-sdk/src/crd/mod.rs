//! A CustomResourceDefinition that is derived from types.

mod structural;
mod variants;

use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::{Condition, Error, Result};

/// A custom kind, made by [`Description::crd`](crate::Description::crd). It is namespaced, and has a
/// status subresource with room for [conditions](crate::Context::set_condition).
///
/// Doc comments become descriptions, a field is required unless it is an `Option` or has a
/// `#[serde(default)]`, and the server fills in such a default. A `Value` holds anything.
/// The attributes of [`schemars`] add limits, and its `extend` adds any keyword of Kubernetes.
///
/// ```
/// use informlet_sdk::prelude::*;
///
/// #[derive(Deserialize, JsonSchema)]
/// struct Spec {
///     /// The fewest replicas.
///     #[serde(default)]
///     min: u16,
///     #[schemars(range(max = 100))]
///     max: u16,
///     #[schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf" }]))]
///     target: String,
/// }
///
/// #[derive(Serialize, JsonSchema)]
/// struct Status {
///     replicas: u16,
/// }
///
/// let mut plugin = Description::default();
/// plugin
///     .crd::<Spec>("example.com/v1", "Scaler", "scalers")
///     .status::<Status>()
///     .rule("self.min <= self.max", "min may not be above max")
///     .column("Replicas", ".status.replicas")
///     .condition_column("Ready");
/// assert_eq!(plugin.definitions()?[0]["metadata"]["name"], "scalers.example.com");
/// # Ok::<(), Error>(())
/// ```
///
/// Kubernetes wants one type for each field. So it takes no tuple, no type that contains itself, and no
/// enum whose variants are of different types in JSON. With one of those the plugin does not load or
/// start in the [harness](crate::testing), and the error names the field.
#[derive(Debug)]
pub struct Crd<'a>(pub(crate) &'a mut Result<Value>);

impl Crd<'_> {
    pub(crate) fn define<Spec: JsonSchema>(
        api_version: &str,
        kind: &str,
        plural: &str,
    ) -> Result<Value> {
        let Some((group, version)) = api_version.split_once('/').filter(|it| it.0.contains('.'))
        else {
            return Err(Error::reject(format!(
                "{kind} needs an apiVersion like example.com/v1, and has {api_version:?}"
            )));
        };
        let schema = json!({
            "type": "object",
            "required": ["spec"],
            "properties": {
                "spec": structural::of::<Spec>(&format!("{kind}.spec"))?,
                "status": as_status(json!({ "type": "object" }))?,
            },
        });
        Ok(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.{group}") },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": { "kind": kind, "plural": plural },
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "subresources": { "status": {} },
                    "schema": { "openAPIV3Schema": schema },
                }],
            },
        }))
    }

    /// Gives the status the fields of the struct `Status`, beside its conditions. With `Value` it
    /// holds anything.
    pub fn status<Status: JsonSchema>(&mut self) -> &mut Self {
        if let Ok(definition) = self.0 {
            let kind = definition["spec"]["names"]["kind"]
                .as_str()
                .unwrap_or_default();
            match structural::of::<Status>(&format!("{kind}.status")).and_then(as_status) {
                Ok(status) => schema_of(&mut definition["spec"])["properties"]["status"] = status,
                Err(error) => *self.0 = Err(error),
            }
        }
        self
    }

    /// Puts the kind's objects in no namespace.
    pub fn cluster_scoped(&mut self) -> &mut Self {
        self.edit(|spec| spec["scope"] = "Cluster".into())
    }

    /// Adds a name that kubectl takes for the kind.
    pub fn short_name(&mut self, name: &str) -> &mut Self {
        self.edit(|spec| list(&mut spec["names"]["shortNames"]).push(name.into()))
    }

    /// Has the server refuse, with `message`, an object for which a CEL expression is false. In it
    /// `self` is the `spec`, and `oldSelf` the one that an update replaces.
    pub fn rule(&mut self, rule: &str, message: &str) -> &mut Self {
        self.edit(|spec| {
            let rules = &mut schema_of(spec)["properties"]["spec"]["x-kubernetes-validations"];
            list(rules).push(json!({ "rule": rule, "message": message }));
        })
    }

    /// Adds a column to `kubectl get`, before the age. `path` is a JSONPath, like `.spec.image`.
    pub fn column(&mut self, name: &str, path: &str) -> &mut Self {
        self.edit(|spec| {
            let columns = list(&mut spec["versions"][0]["additionalPrinterColumns"]);
            // The server shows the age by itself only if there is no other column.
            let age = columns.pop().unwrap_or_else(
                || json!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" }),
            );
            columns.extend([json!({ "name": name, "type": "string", "jsonPath": path }), age]);
        })
    }

    /// Adds a column that shows the status of one condition.
    pub fn condition_column(&mut self, r#type: &str) -> &mut Self {
        let path = format!(".status.conditions[?(@.type=={:?})].status", r#type);
        self.column(r#type, &path)
    }

    /// `edit` is given the `spec` of the definition.
    fn edit(&mut self, edit: impl FnOnce(&mut Value)) -> &mut Self {
        if let Ok(definition) = self.0 {
            edit(&mut definition["spec"]);
        }
        self
    }
}

fn schema_of(spec: &mut Value) -> &mut Value {
    &mut spec["versions"][0]["schema"]["openAPIV3Schema"]
}

/// The list at `place`, which is made if there is none.
fn list(place: &mut Value) -> &mut Vec<Value> {
    if !place.is_array() {
        *place = Value::Array(Vec::new());
    }
    place.as_array_mut().expect("it is a list")
}

fn as_status(mut schema: Value) -> Result<Value> {
    let is_struct = schema["type"].is_null() || schema["type"] == "object";
    if !is_struct || schema.get("additionalProperties").is_some() {
        return Err(Error::reject("a status must be a struct, or `Value`"));
    }
    schema["type"] = "object".into();
    if let Some(keywords) = schema.as_object_mut() {
        // An event that fails early writes only a condition.
        keywords.remove("required");
        keywords.remove("nullable");
    }
    if schema["properties"]["conditions"].is_null() {
        schema["properties"]["conditions"] = json!({
            "type": "array",
            "items": structural::of::<Condition>("conditions")?,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        });
    }
    Ok(schema)
}
