//! Durations and sizes, written as in Kubernetes.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::base::limits::LONGEST_WAIT;

/// Each suffix with its size in bytes.
const SIZE_UNITS: [(&str, f64); 7] = [
    ("", 1.0),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("Ki", 1024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
];

fn parse_bytes(text: &str) -> Option<f64> {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.parse().ok()?;
    let (_, scale) = SIZE_UNITS.into_iter().find(|(unit, _)| *unit == suffix)?;
    Some(number * scale)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<kube::core::Duration>().ok();
    // kube takes an empty text, or just a sign, for zero.
    let parsed = parsed.filter(|_| text.starts_with(|c: char| c.is_ascii_digit() || c == '.'));
    match parsed.map(Duration::from) {
        Some(parsed) if parsed <= LONGEST_WAIT => Ok(parsed),
        Some(_) => Err(format!("{text:?} is over the limit of ten years")),
        None => Err(format!(
            "{text:?} is not a duration; write one like 200ms, 5s or 1h30m"
        )),
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let parsed = duration(text)?;
    if parsed.is_zero() {
        return Err("it must be more than zero".to_owned());
    }
    Ok(parsed)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        duration(&text).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub usize);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_bytes(&text) {
            Some(bytes) if bytes >= 1.0 => Ok(Self(bytes as usize)),
            _ => Err(format!(
                "{text:?} is not a size; write one like 128Mi or 1G"
            )),
        }
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["200ms", "10m"] })
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["128Mi"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_read_as_in_kubernetes() {
        assert_eq!(duration("1h30m0.5s"), Ok(Duration::from_millis(5_400_500)));
        assert_eq!(Size::try_from("1.5Mi".to_owned()), Ok(Size(1_572_864)));
        for bad in ["", "5", "-1s", "1d", "s", "+", "99999999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
