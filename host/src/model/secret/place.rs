//! Where a Secret holds values.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Data,
    StringData,
    Annotations,
}

/// Where one value is in its Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub section: Section,
    pub key: String,
}

impl Section {
    /// A saved state's digests cover this text, so it must stay as it is.
    pub fn pointer(self) -> &'static str {
        match self {
            Self::Data => "/data",
            Self::StringData => "/stringData",
            Self::Annotations => "/metadata/annotations",
        }
    }
}

/// As in `fields`.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let section = self.section.pointer()[1..].replace('/', ".");
        write!(f, "{section}.{:?}", self.key)
    }
}

pub fn for_each_value(secret: &mut Value, mut visit: impl FnMut(Place, &mut Value)) {
    for section in [Section::Data, Section::StringData, Section::Annotations] {
        let place = |key: &str| Place {
            section,
            key: key.to_owned(),
        };
        match secret.pointer_mut(section.pointer()) {
            Some(Value::Object(values)) => {
                for (key, value) in values {
                    visit(place(key), value);
                }
            }
            None | Some(Value::Null) => {}
            // No server sends this, but a malformed manifest may still hold a secret.
            Some(other) => visit(place(""), other),
        }
    }
}
