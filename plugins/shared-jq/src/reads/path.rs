//! A place in an expression's input.

use std::fmt;

use crate::value::Val;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    /// Into one element of an array.
    Element,
    /// Into each element of an array, or each member of an object: `.[]` does not tell which.
    Each,
    /// By a key or an index that is known only when the expression runs.
    Computed,
    /// Only as the first step: away from the input, to an object of this KIND from `get` or `lookup`.
    Found(String),
}

/// A path from the root of the input. `Display` writes it as jq.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct InputPath(pub Vec<Step>);

impl Step {
    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Element | Self::Each | Self::Computed | Self::Found(_) => None,
        }
    }
}

impl InputPath {
    /// If it leads into an object from `get` or `lookup`: the KIND, and the path in that object.
    pub fn found_in(&self) -> Option<(&str, InputPath)> {
        match self.0.split_first()? {
            (Step::Found(kind), rest) => Some((kind, InputPath(rest.to_vec()))),
            _ => None,
        }
    }

    /// The path as a field, which passes through arrays.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().filter_map(Step::as_key).collect()
    }

    /// The keys before the first step that is none.
    pub fn leading_keys(&self) -> Vec<&str> {
        self.0.iter().map_while(Step::as_key).collect()
    }

    /// A field that selects the path. It ends before the first step that may be into a map, since a
    /// field passes through an array but not through a map.
    pub fn field(&self) -> Vec<&str> {
        let steps = self.0.iter().filter(|step| **step != Step::Element);
        steps.map_while(Step::as_key).collect()
    }
}

impl fmt::Display for InputPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_name = |key: &str| {
            key.starts_with(|it: char| !it.is_ascii_digit())
                && key
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        for (at, step) in self.0.iter().enumerate() {
            let dot = if at == 0 { "." } else { "" };
            match step {
                Step::Key(key) if is_name(key) => write!(f, ".{key}")?,
                Step::Key(key) => write!(f, ".{}", Val::from(key.as_str()))?,
                Step::Element | Step::Each => write!(f, "{dot}[]")?,
                Step::Computed => write!(f, "{dot}[…]")?,
                Step::Found(kind) => write!(f, "get({}; …)", Val::from(kind.as_str()))?,
            }
        }
        Ok(())
    }
}
