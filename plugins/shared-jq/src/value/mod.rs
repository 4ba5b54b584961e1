//! JSON values as jq has them, and their order.

mod arithmetic;
mod engine;
mod index;
mod number;
pub mod path;
mod read;
mod write;

use std::cmp::Ordering;
use std::rc::Rc;

pub use index::slice_key;
pub use number::Number;
pub use read::{JsonError, parse};

/// An object's members, in the order in which they were added.
pub type Members = indexmap::IndexMap<Rc<str>, Val, foldhash::fast::RandomState>;
/// An error that `try` can catch. Ours have jq's words, because `catch` makes them data.
pub type Error = jaq_core::Error<Val>;
pub type Result<T = Val> = std::result::Result<T, Error>;

/// A JSON value. A clone is cheap, and `Display` gives compact JSON.
#[derive(Clone, Debug, Default)]
pub enum Val {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Rc<str>),
    Array(Rc<Vec<Val>>),
    Object(Rc<Members>),
}

/// An error with this message.
pub fn error(message: impl AsRef<str>) -> Error {
    Error::new(Val::from(message.as_ref()))
}

impl Val {
    pub(crate) fn object<const N: usize>(members: [(&str, Val); N]) -> Self {
        let members = members.into_iter().map(|(key, value)| (key.into(), value));
        Self::from(Members::from_iter(members))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// The type's place in the order of values. `false` and `true` count as two types.
    pub(crate) fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(false) => 1,
            Self::Bool(true) => 2,
            Self::Number(_) => 3,
            Self::String(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        }
    }

    pub fn is_truthy(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number.to_f64()),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The value at `key`, if this is an object that has one.
    pub fn member(&self, key: &str) -> Option<&Val> {
        match self {
            Self::Object(members) => members.get(key),
            _ => None,
        }
    }

    pub(crate) fn as_array(&self) -> Option<&[Val]> {
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    /// A string as it is, and anything else as JSON.
    pub fn to_text(&self) -> Rc<str> {
        match self {
            Self::String(text) => text.clone(),
            other => other.to_string().into(),
        }
    }

    pub(crate) fn into_key(self) -> Result<Rc<str>> {
        match self {
            Self::String(key) => Ok(key),
            other => Err(error(format!(
                "Cannot use {} as object key",
                other.describe()
            ))),
        }
    }

    /// What `.[]` gives.
    pub(crate) fn into_elements(self) -> Result<Vec<Val>> {
        match self {
            Self::Array(items) => Ok(Rc::unwrap_or_clone(items)),
            Self::Object(members) => Ok(members.values().cloned().collect()),
            other => Err(other.cannot_iterate()),
        }
    }

    /// The indices of an array or the keys of an object, each with its value.
    pub(crate) fn entries(&self) -> Option<Vec<(Val, Val)>> {
        match self {
            Self::Array(items) => {
                let indices = (0..items.len()).map(Val::from);
                Some(indices.zip(items.iter().cloned()).collect())
            }
            Self::Object(members) => {
                let keys = members.keys().cloned().map(Val::String);
                Some(keys.zip(members.values().cloned()).collect())
            }
            _ => None,
        }
    }

    fn cannot_iterate(&self) -> Error {
        error(format!("Cannot iterate over {}", self.describe()))
    }

    /// An error such as `boolean (true) has no length`.
    pub(crate) fn error(&self, complaint: &str) -> Error {
        error(format!("{} {complaint}", self.describe()))
    }

    /// An error such as `number (1) and string ("a") cannot be added`.
    pub(crate) fn error_with(&self, other: &Val, complaint: &str) -> Error {
        self.error(&format!("and {} {complaint}", other.describe()))
    }

    /// jq's order. It is not total, since NaN is less than itself, so `Val` is not `Ord`.
    pub(crate) fn compare(&self, other: &Val) -> Ordering {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.compare(right),
            (Self::String(left), Self::String(right)) => left.cmp(right),
            (Self::Array(left), Self::Array(right)) => {
                let pairs = left.iter().zip(right.iter());
                first_difference(pairs).then(left.len().cmp(&right.len()))
            }
            (Self::Object(left), Self::Object(right)) => {
                let keys = sorted_keys(left);
                keys.cmp(&sorted_keys(right)).then_with(|| {
                    first_difference(keys.iter().map(|key| (&left[*key], &right[*key])))
                })
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

fn first_difference<'a>(pairs: impl Iterator<Item = (&'a Val, &'a Val)>) -> Ordering {
    pairs
        .map(|(left, right)| left.compare(right))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}

pub fn sorted_keys(members: &Members) -> Vec<&Rc<str>> {
    let mut keys = Vec::from_iter(members.keys());
    keys.sort_unstable();
    keys
}

/// The positions of `values`, from the least value to the greatest. Equal values keep their order.
///
/// This is a merge sort. The standard library's may panic if the order is not total.
pub fn sort_order(values: &[Val]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..values.len());
    let mut merged = Vec::with_capacity(values.len());
    let mut run_length = 1;
    while run_length < values.len() {
        for pair in order.chunks(2 * run_length) {
            let (mut left, mut right) = pair.split_at(run_length.min(pair.len()));
            while let (Some(&first), Some(&second)) = (left.first(), right.first()) {
                if values[first].compare(&values[second]).is_le() {
                    merged.push(first);
                    left = &left[1..];
                } else {
                    merged.push(second);
                    right = &right[1..];
                }
            }
            merged.extend_from_slice(left);
            merged.extend_from_slice(right);
        }
        std::mem::swap(&mut order, &mut merged);
        merged.clear();
        run_length *= 2;
    }
    order
}

impl PartialEq for Val {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::String(left), Self::String(right)) => left == right,
            (Self::Array(left), Self::Array(right)) => Rc::ptr_eq(left, right) || left == right,
            (Self::Object(left), Self::Object(right)) => Rc::ptr_eq(left, right) || left == right,
            _ => self.compare(other).is_eq(),
        }
    }
}

impl PartialOrd for Val {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.compare(other))
    }
}

impl From<bool> for Val {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<f64> for Val {
    fn from(value: f64) -> Self {
        Self::Number(Number::Computed(value))
    }
}

impl From<usize> for Val {
    fn from(count: usize) -> Self {
        Self::from(count as f64)
    }
}

impl From<&str> for Val {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Val {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<Vec<Val>> for Val {
    fn from(items: Vec<Val>) -> Self {
        Self::Array(Rc::new(items))
    }
}

impl From<Members> for Val {
    fn from(members: Members) -> Self {
        Self::Object(Rc::new(members))
    }
}

impl FromIterator<Val> for Val {
    fn from_iter<I: IntoIterator<Item = Val>>(items: I) -> Self {
        Self::from(Vec::from_iter(items))
    }
}
