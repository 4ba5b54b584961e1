//! The formats, such as `@csv` and `@base64`.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{DecodeError, Engine, alphabet};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Native, function};
use crate::value::{Result, Val};

pub const NATIVES: &[Native] = &[
    function!("@text", 0, |input| Ok(Val::String(input.to_text()))),
    function!("@json", 0, |input| Ok(input.to_string().into())),
    function!("@html", 0, |it| Ok(escape(&it.to_text(), HTML).into())),
    function!("@uri", 0, uri),
    function!("@urid", 0, decode_uri),
    function!("@csv", 0, |input| {
        row(&input, "csv", ",", |it| format!("\"{}\"", escape(it, CSV)))
    }),
    function!("@tsv", 0, |it| row(&it, "tsv", "\t", |it| escape(it, TSV))),
    function!("@sh", 0, shell),
    function!("@base64", 0, |it| Ok(BASE64.encode(&*it.to_text()).into())),
    function!("@base64d", 0, decode_base64),
    function!("_describe", 0, |input| Ok(input.describe().into())),
];

/// Characters, and what to write for each.
type Escapes = &'static [(char, &'static str)];

const HTML: Escapes = &[
    ('<', "&lt;"),
    ('>', "&gt;"),
    ('&', "&amp;"),
    ('\'', "&apos;"),
    ('"', "&quot;"),
];
const CSV: Escapes = &[('"', "\"\"")];
const TSV: Escapes = &[('\t', "\\t"), ('\r', "\\r"), ('\n', "\\n"), ('\\', "\\\\")];
const SHELL: Escapes = &[('\'', "'\\''")];

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

fn escape(text: &str, escapes: Escapes) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match escapes.iter().find(|(special, _)| *special == character) {
            Some((_, replacement)) => escaped.push_str(replacement),
            None if character == '\0' => escaped.push_str("\\0"),
            None => escaped.push(character),
        }
    }
    escaped
}

fn row(input: &Val, format: &str, separator: &str, quote: fn(&str) -> String) -> Result {
    let Some(items) = input.as_array() else {
        return Err(input.error(&format!("cannot be {format}-formatted, only array")));
    };
    let mut cells = Vec::new();
    for item in items {
        cells.push(match item {
            Val::Array(_) | Val::Object(_) => return Err(item.error("is not valid in a csv row")),
            Val::String(text) => quote(text),
            Val::Null => String::new(),
            Val::Number(number) if number.to_f64().is_nan() => String::new(),
            _ => item.to_string(),
        });
    }
    Ok(cells.join(separator).into())
}

fn shell(input: Val) -> Result {
    let mut words = Vec::new();
    for item in input.as_array().unwrap_or(std::slice::from_ref(&input)) {
        words.push(match item {
            Val::Array(_) | Val::Object(_) => {
                return Err(item.error("can not be escaped for shell"));
            }
            Val::String(text) => format!("'{}'", escape(text, SHELL)),
            _ => item.to_string(),
        });
    }
    Ok(words.join(" ").into())
}

fn uri(input: Val) -> Result {
    let text = input.to_text();
    Ok(utf8_percent_encode(&text, ESCAPED_IN_URI)
        .to_string()
        .into())
}

fn decode_uri(input: Val) -> Result {
    let text = input.to_text();
    // The library leaves a `%` without two digits as it is.
    let has_digits = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    match percent_decode_str(&text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(has_digits) => Ok(decoded.as_ref().into()),
        _ => Err(Val::String(text.clone()).error("is not a valid uri encoding")),
    }
}

/// As in jq, padding is optional, and what follows it is ignored.
fn decode_base64(input: Val) -> Result {
    let text = input.to_text();
    let complaint = match BASE64.decode(text.split('=').next().unwrap_or_default()) {
        Ok(decoded) => return Ok(to_text_lossily(&decoded).into()),
        Err(DecodeError::InvalidLength(_)) => "trailing base64 byte found",
        Err(_) => "is not valid base64 data",
    };
    Err(Val::String(text).error(complaint))
}

/// Writes U+FFFD for what is not UTF-8, as many times as jq does: once for a first byte and the
/// continuation bytes that it calls for, and once for the rest if that is shorter than it calls for.
fn to_text_lossily(mut bytes: &[u8]) -> String {
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        let Some(first) = bytes.first() else { break };
        let promised = match first {
            0xc2..=0xf4 => first.leading_ones() as usize,
            _ => 1,
        };
        let length = bytes.get(1..promised).map_or(bytes.len(), |tail| {
            1 + tail.iter().take_while(|byte| *byte >> 6 == 0b10).count()
        });
        text.push(char::REPLACEMENT_CHARACTER);
        bytes = &bytes[length..];
    }
    text
}
