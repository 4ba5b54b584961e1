//! Reads one step into a value: `.[key]` and `.[from:to]`.

use std::ops::Range;

use super::{Error, Members, Result, Val, error};

/// The key that stands for `[start:end]` in a path.
pub fn slice_key(start: Option<Val>, end: Option<Val>) -> Val {
    Val::object([
        ("start", start.unwrap_or_default()),
        ("end", end.unwrap_or_default()),
    ])
}

impl Val {
    /// `.[key]`
    pub(crate) fn get(&self, key: &Val) -> Result {
        match (self, key) {
            (Self::Object(members), Self::String(key)) => {
                Ok(members.get(key).cloned().unwrap_or_default())
            }
            (Self::Array(items), Self::Number(index)) => {
                let item = position(index.to_f64(), items.len()).and_then(|at| items.get(at));
                Ok(item.cloned().unwrap_or_default())
            }
            (Self::Null, Self::String(_) | Self::Number(_) | Self::Object(_)) => Ok(Self::Null),
            (Self::Array(_) | Self::String(_), Self::Object(bounds)) => {
                self.slice(bounds.get("start"), bounds.get("end"))
            }
            (Self::Array(items), Self::Array(wanted)) => Ok(occurrences(items, wanted)),
            _ => Err(self.cannot_index(key)),
        }
    }

    /// `.[start:end]`. A string is counted in code points.
    pub(super) fn slice(&self, start: Option<&Val>, end: Option<&Val>) -> Result {
        match self {
            Self::Null => Ok(Self::Null),
            Self::Array(items) => Ok(items[span(start, end, items.len())?].to_vec().into()),
            Self::String(text) if text.is_ascii() => Ok(text[span(start, end, text.len())?].into()),
            Self::String(text) => {
                let span = span(start, end, text.chars().count())?;
                Ok(String::from_iter(text.chars().skip(span.start).take(span.len())).into())
            }
            _ => Err(self.cannot_index(&slice_key(start.cloned(), end.cloned()))),
        }
    }

    pub(crate) fn cannot_index(&self, key: &Val) -> Error {
        error(format!(
            "Cannot index {} with {}",
            self.type_name(),
            key.describe()
        ))
    }
}

/// Where `index` points in an array of this length, which may be past its end. A negative index
/// counts from the end.
pub(super) fn position(index: f64, length: usize) -> Option<usize> {
    let index = index.trunc();
    let from_start = if index < 0.0 {
        index + length as f64
    } else {
        index
    };
    (from_start >= 0.0).then_some(from_start as usize)
}

/// The span of a [`slice_key`].
pub(super) fn span_of_key(key: &Members, length: usize) -> Result<Range<usize>> {
    span(key.get("start"), key.get("end"), length)
}

/// The positions that a slice covers. Fractions are rounded outwards.
fn span(start: Option<&Val>, end: Option<&Val>, length: usize) -> Result<Range<usize>> {
    let length = length as f64;
    let resolve = |bound: Option<&Val>, default: f64| {
        let bound = match bound {
            Some(Val::Null) => default,
            Some(Val::Number(number)) => number.to_f64(),
            _ => return Err(error("Array/string slice indices must be integers")),
        };
        Ok(if bound.is_nan() {
            default
        } else if bound < 0.0 {
            (bound + length).max(0.0)
        } else {
            bound.min(length)
        })
    };
    let start = resolve(start, 0.0)? as usize;
    let end = resolve(end, length)?.ceil() as usize;
    Ok(start..end.max(start))
}

/// Each index at which `items` goes on with all of `wanted`.
fn occurrences(items: &[Val], wanted: &[Val]) -> Val {
    (0..items.len())
        .filter(|at| !wanted.is_empty() && items[*at..].starts_with(wanted))
        .map(Val::from)
        .collect()
}
