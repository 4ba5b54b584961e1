//! Builtins that turn Kubernetes' spellings of times and amounts into numbers.

use chrono::DateTime;

use super::{Native, function};
use crate::value::{Result, Val};

pub const NATIVES: &[Native] = &[
    function!("timestamp", 0, |input| {
        let example = "a timestamp such as 2026-03-01T12:00:00Z";
        as_number(input, seconds_of_timestamp, example)
    }),
    function!("duration", 0, |input| {
        as_number(input, seconds_of_duration, "a duration such as 1h30m")
    }),
    function!("quantity", 0, |input| {
        as_number(input, amount_of_quantity, "a quantity such as 500m or 2Gi")
    }),
];

/// Each is 1,024 times the one before.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Each with its power of ten.
const DECIMAL_SUFFIXES: [(&str, i32); 10] = [
    ("n", -9),
    ("u", -6),
    ("m", -3),
    ("", 0),
    ("k", 3),
    ("M", 6),
    ("G", 9),
    ("T", 12),
    ("P", 15),
    ("E", 18),
];

/// A number stays as it is, so that a default can be one.
fn as_number(input: Val, read: fn(&str) -> Option<f64>, expected: &str) -> Result {
    if let Val::Number(_) = input {
        return Ok(input);
    }
    let number = input.as_str().and_then(read).map(Val::from);
    number.ok_or_else(|| match input {
        Val::Null => input.error(&format!(
            "is not {expected}; if a field may be missing, put `// empty` after it"
        )),
        _ => input.error(&format!("is not {expected}")),
    })
}

/// The seconds from 1970 to a time in RFC 3339.
pub fn seconds_of_timestamp(text: &str) -> Option<f64> {
    let time = DateTime::parse_from_rfc3339(text).ok()?;
    Some(time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9)
}

fn seconds_of_duration(text: &str) -> Option<f64> {
    Some(humantime::parse_duration(text).ok()?.as_secs_f64())
}

pub fn amount_of_quantity(text: &str) -> Option<f64> {
    let suffix_start = text.find(|it: char| it.is_ascii_alphabetic());
    let (digits, suffix) = text.split_at(suffix_start.unwrap_or(text.len()));
    if let Some(index) = BINARY_SUFFIXES.iter().position(|it| *it == suffix) {
        return Some(digits.parse::<f64>().ok()? * 1024_f64.powi(index as i32 + 1));
    }
    let exponent = match DECIMAL_SUFFIXES.iter().find(|(it, _)| *it == suffix) {
        Some((_, exponent)) => *exponent,
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    // Multiplying would round twice, and make 700m differ from 0.7.
    format!("{digits}e{exponent}").parse().ok()
}
