//! The CustomResourceDefinitions that a plugin carries.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{KindRef, Resource, builtin, is_dns_name};
use crate::base::{text, yaml};

const API_VERSION: &str = "apiextensions.k8s.io/v1";
const KIND: &str = "CustomResourceDefinition";

/// A custom kind, at one of its served versions.
#[derive(Clone)]
pub struct CustomKind {
    pub resource: Resource,
    short_names: Vec<String>,
}

impl CustomKind {
    pub fn is_named_by(&self, wanted: &KindRef) -> bool {
        wanted.matches(&self.resource, &self.short_names)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Vec<Value>")]
pub struct Crds {
    /// Fit for `kubectl apply`, and sure to make nothing but CustomResourceDefinitions there.
    pub manifests: Vec<Value>,
    pub kinds: Vec<CustomKind>,
}

/// What the host reads of a definition's `spec`.
#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    scope: Scope,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    kind: String,
    plural: String,
    short_names: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
enum Scope {
    Namespaced,
    Cluster,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
}

/// Each item is a definition, or the text of a YAML file of them.
impl TryFrom<Vec<Value>> for Crds {
    type Error = String;

    fn try_from(items: Vec<Value>) -> Result<Self, String> {
        let mut crds = Self::default();
        for (index, item) in items.into_iter().enumerate() {
            let added = documents_of(item)
                .and_then(|documents| documents.iter().try_for_each(|it| crds.add(it)));
            added.map_err(|why| format!("`crds[{index}]`: {}", text::message(&why)))?;
        }
        Ok(crds)
    }
}

fn documents_of(item: Value) -> Result<Vec<Value>, String> {
    let Value::String(file) = item else {
        return Ok(vec![item]);
    };
    match yaml::decode(file.into_bytes()).and_then(|file| yaml::parse(&file)) {
        Ok(nodes) if nodes.is_empty() => Err("the text has no definition".to_owned()),
        Ok(nodes) => Ok(nodes.iter().map(yaml::Node::to_value).collect()),
        Err(error) => Err(format!("line {}: {}", error.at.line, error.message)),
    }
}

fn check_label(path: &str, name: &str) -> Result<(), String> {
    if is_dns_name(name) && !name.contains('.') {
        return Ok(());
    }
    Err(format!("{name:?} cannot be the `{path}` of a custom kind"))
}

impl Crds {
    fn add(&mut self, document: &Value) -> Result<(), String> {
        let (api_version, kind) = (&document["apiVersion"], &document["kind"]);
        if api_version != API_VERSION || kind != KIND {
            return Err(format!(
                "only a {KIND} of {API_VERSION} may be here, and this is a {kind} of {api_version}"
            ));
        }
        let spec: Spec = serde_path_to_error::deserialize(&document["spec"])
            .map_err(|error| format!("in `spec`: {error}"))?;
        let Spec { group, names, .. } = &spec;
        // With a built-in group, its plural could have `rbac` print a rule for a built-in kind.
        let is_custom = group.contains('.') && !builtin::has_group(&format!("{group}/v1"));
        if !is_custom || !is_dns_name(group) {
            return Err(format!("{group:?} cannot be the `group` of a custom kind"));
        }
        check_label("kind", &names.kind.to_ascii_lowercase())?;
        check_label("plural", &names.plural)?;
        let name = format!("{}.{group}", names.plural);
        if document["metadata"]["name"] != name {
            return Err(format!("its `metadata.name` must be {name}"));
        }
        for version in spec.versions.iter().filter(|it| it.served) {
            check_label("version", &version.name)?;
            self.kinds.push(CustomKind {
                resource: Resource {
                    api_version: format!("{group}/{}", version.name),
                    kind: names.kind.clone(),
                    plural: names.plural.clone(),
                    namespaced: spec.scope == Scope::Namespaced,
                },
                short_names: names.short_names.clone().unwrap_or_default(),
            });
        }
        self.manifests.push(manifest_of(document));
        Ok(())
    }
}

/// It is built anew, since kubectl takes a document with `items` for a list, whatever its kind.
fn manifest_of(document: &Value) -> Value {
    let mut metadata = json!({});
    for key in ["name", "labels", "annotations"] {
        if let Some(value) = document["metadata"].get(key) {
            metadata[key] = value.clone();
        }
    }
    json!({ "apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": document["spec"] })
}
