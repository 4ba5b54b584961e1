//! Durations and sizes, written as in Kubernetes.

use std::borrow::Cow;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::limits::LONGEST_WAIT;

fn split_number(text: &str) -> (Option<f64>, &str) {
    let (number, rest) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    (number.parse().ok(), rest)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let bad = || format!("{text:?} is not a duration; write one like 200ms, 5s or 1h30m");
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let (mut rest, mut seconds) = (text, 0.0);
    loop {
        let (number, tail) = split_number(rest);
        let units = [
            ("ns", 1e-9),
            ("us", 1e-6),
            ("µs", 1e-6),
            ("ms", 1e-3),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
        ];
        let (unit, scale) = units
            .into_iter()
            .find(|(unit, _)| tail.starts_with(unit))
            .ok_or_else(bad)?;
        seconds += number.ok_or_else(bad)? * scale;
        rest = &tail[unit.len()..];
        if rest.is_empty() {
            let parsed = Duration::try_from_secs_f64(seconds)
                .ok()
                .filter(|parsed| *parsed <= LONGEST_WAIT);
            return parsed.ok_or_else(|| format!("{text:?} is over the limit of ten years"));
        }
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|parsed| !parsed.is_zero())
        .ok_or_else(|| "it must be more than zero".to_owned())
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
        let units = [
            ("", 1.0),
            ("k", 1e3),
            ("M", 1e6),
            ("G", 1e9),
            ("Ki", 1024.0),
            ("Mi", 1_048_576.0),
            ("Gi", 1_073_741_824.0),
        ];
        let (number, suffix) = split_number(&text);
        let bytes = number
            .zip(units.into_iter().find(|(unit, _)| *unit == suffix))
            .map(|(number, (_, scale))| number * scale);
        bytes
            .filter(|bytes| *bytes >= 1.0)
            .map(|bytes| Self(bytes as usize))
            .ok_or_else(|| format!("{text:?} is not a size; write one like 128Mi or 1G"))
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
