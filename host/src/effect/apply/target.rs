//! Which object a plugin means to write.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::base::text;
use crate::effect::Refusal;
use crate::grant::Grantee;
use crate::grant::apply::{ApplyGrant, NotCovered};
use crate::model::is_dns_name;

/// What is escaped of a name in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// An object that the pipeline's grant covers.
pub struct Target {
    /// Its kind and key, for messages.
    pub name: String,
    /// Its URL on the API server.
    pub path: String,
    /// The URL of its kind in its namespace.
    pub collection_path: String,
    /// It may hold Secret values, which neither a preview nor a server's message may show.
    pub is_sensitive: bool,
}

/// The text at a dotted path, unless it is missing or empty.
fn text_at<'a>(object: &'a Value, path: &str) -> Option<&'a str> {
    let value = path.split('.').fold(object, |value, key| &value[key]);
    value.as_str().filter(|text| !text.is_empty())
}

fn lacks(path: &str) -> Refusal {
    Refusal::invalid(format!("the object has no `{path}`"))
}

/// The rule that the server has for the names of all kinds, which keeps each to one segment of a URL.
fn is_valid_name(name: &str) -> bool {
    !matches!(name, "." | "..") && !name.contains(['/', '%'])
}

impl Target {
    pub fn of(object: &Value, grant: &ApplyGrant, grantee: &Grantee) -> Result<Self, Refusal> {
        let required = |path| text_at(object, path).ok_or_else(|| lacks(path));
        let api_version = required("apiVersion")?;
        let kind = required("kind")?;
        let name = required("metadata.name")?;
        let namespace = text_at(object, "metadata.namespace");
        let resource = match grant.resource_for(api_version, kind, namespace) {
            Ok(resource) => resource,
            Err(NotCovered::NoNamespace) => return Err(lacks("metadata.namespace")),
            Err(NotCovered::Missing(missing)) => {
                return Err(Refusal::denied(grantee.denial(&missing)));
            }
        };
        let namespace = namespace.filter(|_| resource.namespaced);
        if !is_valid_name(name) || !namespace.is_none_or(is_dns_name) {
            return Err(Refusal::invalid(format!(
                "the name or namespace of {:?} is not a valid one",
                text::message(name)
            )));
        }
        let collection_path = resource.path(namespace);
        Ok(Self {
            name: text::message(&match namespace {
                Some(namespace) => format!("{kind} {namespace}/{name}"),
                None => format!("{kind} {name}"),
            }),
            path: format!("{collection_path}/{}", utf8_percent_encode(name, ESCAPED)),
            collection_path,
            is_sensitive: resource.is_secret(),
        })
    }
}
