//! The formats, such as `@csv` and `@base64`.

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
    function!("@base64", 0, base64),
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
const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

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
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    let mut encoded = String::new();
    for byte in input.to_text().bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            encoded.push(byte.into());
        } else {
            let [high, low] = [byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]);
            encoded.extend([b'%', high, low].map(char::from));
        }
    }
    Ok(encoded.into())
}

fn decode_uri(input: Val) -> Result {
    let text = input.to_text();
    let decode = || {
        let mut decoded = Vec::new();
        let mut bytes = text.bytes();
        while let Some(byte) = bytes.next() {
            let mut digit = || char::from(bytes.next()?).to_digit(16);
            decoded.push(match byte {
                b'%' => (digit()? * 16 + digit()?) as u8,
                _ => byte,
            });
        }
        String::from_utf8(decoded).ok()
    };
    let invalid = || Val::String(text.clone()).error("is not a valid uri encoding");
    decode().map(Val::from).ok_or_else(invalid)
}

fn base64(input: Val) -> Result {
    let mut encoded = String::new();
    for chunk in input.to_text().as_bytes().chunks(3) {
        let byte = |at| usize::from(chunk.get(at).copied().unwrap_or(0));
        let bits = byte(0) << 16 | byte(1) << 8 | byte(2);
        for at in 0..4 {
            let digit = BASE64[bits >> (18 - 6 * at) & 63];
            encoded.push(if at <= chunk.len() { digit.into() } else { '=' });
        }
    }
    Ok(encoded.into())
}

/// As in jq, padding is optional, and what follows it is ignored.
fn decode_base64(input: Val) -> Result {
    let text = input.to_text();
    let invalid = |complaint| Val::String(text.clone()).error(complaint);
    let mut decoded = Vec::new();
    let mut bits = 0_u32;
    let mut bit_count = 0;
    for byte in text.bytes().take_while(|byte| *byte != b'=') {
        let digit = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            _ => return Err(invalid("is not valid base64 data")),
        };
        bits = bits << 6 | u32::from(digit);
        bit_count += 6;
        if bit_count >= 8 {
            bit_count -= 8;
            decoded.push((bits >> bit_count) as u8);
        }
    }
    if bit_count == 6 {
        return Err(invalid("trailing base64 byte found"));
    }
    Ok(to_text_lossily(&decoded).into())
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
