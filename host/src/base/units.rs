//! Durations and sizes, written as in Kubernetes.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::base::limits::LONGEST_WAIT;

/// Each unit with its length in seconds. `ms` comes before `m`, since the first that fits is taken.
const TIME_UNITS: [(&str, f64); 7] = [
    ("ns", 1e-9),
    ("us", 1e-6),
    ("µs", 1e-6),
    ("ms", 1e-3),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
];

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

/// The number at the start of `text`, and what follows it.
fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, rest) = text.split_at(end.unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

/// The sum of one or more terms, as in `1h30m`.
fn parse_seconds(text: &str) -> Option<f64> {
    let mut seconds = 0.0;
    let mut rest = text;
    loop {
        let (number, tail) = split_number(rest)?;
        let (unit, scale) = TIME_UNITS
            .into_iter()
            .find(|(unit, _)| tail.starts_with(unit))?;
        seconds += number * scale;
        rest = &tail[unit.len()..];
        if rest.is_empty() {
            return Some(seconds);
        }
    }
}

fn parse_bytes(text: &str) -> Option<f64> {
    let (number, suffix) = split_number(text)?;
    let (_, scale) = SIZE_UNITS.into_iter().find(|(unit, _)| *unit == suffix)?;
    Some(number * scale)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let Some(seconds) = parse_seconds(text) else {
        return Err(format!(
            "{text:?} is not a duration; write one like 200ms, 5s or 1h30m"
        ));
    };
    match Duration::try_from_secs_f64(seconds) {
        Ok(parsed) if parsed <= LONGEST_WAIT => Ok(parsed),
        _ => Err(format!("{text:?} is over the limit of ten years")),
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
        for bad in ["", "5", "-1s", "1d", "s", "99999999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
