//! Turns the wanted fields of an object in protobuf into the JSON that the server would have sent
//! for them. The [`Projector`](super::Projector) then reads that like any other.

mod plan;
pub mod read;
mod scalars;
mod schema;
#[rustfmt::skip]
mod table;
mod write;

use std::fmt;

use super::Fields;
use crate::model::{Resource, builtin};
use plan::{Order, Plan};
use schema::Message;
use write::Writer;

/// The server keeps some fields of these kinds in annotations, which it adds as it converts an object
/// to that version. Metadata alone is not converted, and lacks them.
const ANNOTATED_BY_CONVERSION: [(&str, &str); 4] = [
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("autoscaling/v1", "HorizontalPodAutoscaler"),
    (
        "flowcontrol.apiserver.k8s.io/v1beta3",
        "PriorityLevelConfiguration",
    ),
];

/// The minor version of a server: 34 for Kubernetes 1.34.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Release(pub u32);

impl Release {
    /// The table is tested against the JSON of no server before this.
    const OLDEST: Self = Self(30);

    /// Earlier servers write `"creationTimestamp": null` in a template's metadata.
    fn hides_unset_times(self) -> bool {
        self >= Self(34)
    }
}

/// Why protobuf cannot give what JSON would.
#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    UnknownKind,
    /// A wanted path.
    UnknownPath(String),
    /// The path of a message that is wanted whole, and the number of a field in it.
    UnknownField(String),
    Value(&'static str),
    Malformed,
    Release,
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKind => f.write_str("this host has no protobuf schema of the kind"),
            Self::UnknownPath(path) => write!(f, "this host's protobuf schema has no {path}"),
            Self::UnknownField(path) => {
                write!(
                    f,
                    "the server sent the field {path}, which this host's protobuf schema lacks"
                )
            }
            Self::Value(what) => write!(f, "the server sent {what}"),
            Self::Malformed => f.write_str("the server's protobuf could not be read"),
            Self::Release => write!(
                f,
                "the server does not say that it is Kubernetes 1.{} or later",
                Release::OLDEST.0
            ),
        }
    }
}

/// Decodes the messages of one type, and reuses its buffer from one to the next.
pub struct Decoder {
    plan: Plan,
    release: Release,
    is_metadata_only: bool,
    json: Vec<u8>,
}

impl Decoder {
    /// For the objects of a kind. Any kind has one, if no field outside `metadata` is wanted.
    pub fn new(
        resource: &Resource,
        fields: &Fields,
        release: Option<Release>,
    ) -> Result<Self, Unfit> {
        let release = release
            .filter(|it| *it >= Release::OLDEST)
            .ok_or(Unfit::Release)?;
        let mut root = fields.root.clone();
        // The projector writes these itself.
        root.children
            .retain(|(key, _)| key != "apiVersion" && key != "kind");
        let metadata = root.child_mut("metadata");
        for identity in ["name", "namespace", "uid", "resourceVersion"] {
            let node = metadata.child_mut(identity);
            node.all = true;
            node.children.clear();
        }
        // `metadata` does not include managedFields. An empty node for it leaves it out of the plan.
        metadata.child_mut("managedFields");

        let wants_annotations = metadata.all || metadata.child(b"annotations").is_some();
        let needs_conversion = wants_annotations
            && ANNOTATED_BY_CONVERSION.contains(&(&resource.api_version, &resource.kind));
        let is_metadata_only = !root.all && root.children.len() == 1 && !needs_conversion;
        let message = if is_metadata_only {
            table::META_PARTIAL_OBJECT_METADATA
        } else {
            message_of(resource).ok_or(Unfit::UnknownKind)?
        };
        let order = if builtin::has_group(&resource.api_version) {
            Order::AsDeclared
        } else {
            Order::Alphabetical
        };
        Ok(Self {
            plan: Plan::new(message, &root, order, "")?,
            release,
            is_metadata_only,
            json: Vec::new(),
        })
    }

    pub fn is_metadata_only(&self) -> bool {
        self.is_metadata_only
    }

    /// JSON with the wanted fields of `message`, and perhaps a few more.
    pub fn decode(&mut self, message: &[u8]) -> Result<&[u8], Unfit> {
        self.json.clear();
        Writer::new(&mut self.json, self.release).object(&self.plan, message)?;
        Ok(&self.json)
    }
}

fn message_of(resource: &Resource) -> Option<Message> {
    let mut kinds = table::KINDS.iter();
    let found = kinds.find(|(api_version, kind, _)| {
        *api_version == resource.api_version && *kind == resource.kind
    });
    found.map(|(_, _, message)| *message)
}

fn some_of(schema: Message, paths: &[&str], message: &[u8]) -> Result<Vec<u8>, Unfit> {
    let mut root = Fields::parse(paths).expect("the paths are valid").root;
    root.children.retain(|(key, _)| key != "metadata");
    let plan = Plan::new(schema, &root, Order::AsDeclared, "")?;
    let mut json = Vec::new();
    Writer::new(&mut json, Release::OLDEST).object(&plan, message)?;
    Ok(json)
}

/// The JSON of what the host reads in the metadata of a list.
pub fn list_meta_json(message: &[u8]) -> Result<Vec<u8>, Unfit> {
    let paths = ["resourceVersion", "continue"];
    some_of(table::META_LIST_META, &paths, message)
}

/// The JSON of what the host reads in a `Status`.
pub fn status_json(message: &[u8]) -> Result<Vec<u8>, Unfit> {
    let paths = ["code", "message", "details.retryAfterSeconds"];
    some_of(table::META_STATUS, &paths, message)
}
