//! Single values, written byte for byte as Go's `encoding/json` and the Kubernetes types write them.

use std::fmt::Display;
use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::Unfit;
use super::read::{bytes_of, first_fields, integer_of};

pub fn plain(out: &mut Vec<u8>, value: impl Display) {
    write!(out, "{value}").expect("a Vec takes every write");
}

pub fn base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let encoded = Base64Display::new(bytes, &BASE64_STANDARD);
    plain(out, format_args!("\"{encoded}\""));
}

/// What Go escapes so that its JSON is safe inside HTML and JavaScript.
fn escape_for_browsers(character: char) -> Option<&'static str> {
    match character {
        '<' => Some(r"\u003c"),
        '>' => Some(r"\u003e"),
        '&' => Some(r"\u0026"),
        '\u{2028}' => Some(r"\u2028"),
        '\u{2029}' => Some(r"\u2029"),
        _ => None,
    }
}

fn push_character(out: &mut Vec<u8>, character: char) {
    let mut utf8 = [0; 4];
    let text = escape_for_browsers(character).unwrap_or_else(|| character.encode_utf8(&mut utf8));
    out.extend_from_slice(text.as_bytes());
}

fn push_escaped(out: &mut Vec<u8>, character: char) {
    match character {
        '"' => out.extend_from_slice(br#"\""#),
        '\\' => out.extend_from_slice(br"\\"),
        '\n' => out.extend_from_slice(br"\n"),
        '\r' => out.extend_from_slice(br"\r"),
        '\t' => out.extend_from_slice(br"\t"),
        '\x08' => out.extend_from_slice(br"\b"),
        '\x0c' => out.extend_from_slice(br"\f"),
        ..' ' => plain(out, format_args!(r"\u{:04x}", u32::from(character))),
        _ => push_character(out, character),
    }
}

/// A Go string may hold any bytes. Each that is not UTF-8 becomes U+FFFD.
pub fn text(out: &mut Vec<u8>, bytes: &[u8]) {
    let needs_care = |byte: u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'<' | b'>' | b'&' | 0x80..);
    out.push(b'"');
    // Most text is plain to its end.
    let plain_length = bytes.iter().position(|byte| needs_care(*byte));
    let (plain, bytes) = bytes.split_at(plain_length.unwrap_or(bytes.len()));
    out.extend_from_slice(plain);
    for chunk in bytes.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some(at) = rest.bytes().position(needs_care) {
            out.extend_from_slice(&rest.as_bytes()[..at]);
            let mut characters = rest[at..].chars();
            push_escaped(out, characters.next().expect("a byte was found there"));
            rest = characters.as_str();
        }
        out.extend_from_slice(rest.as_bytes());
        for _ in chunk.invalid() {
            out.extend_from_slice(br"\ufffd");
        }
    }
    out.push(b'"');
}

/// RFC 3339 with this many digits of a second. A time that is not set is an empty message.
pub fn time(out: &mut Vec<u8>, message: &[u8], digits: usize) -> Result<(), Unfit> {
    if message.is_empty() {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let [seconds, nanoseconds] = first_fields(message)?;
    let time = Timestamp::new(integer_of(seconds)?, integer_of(nanoseconds)? as i32);
    let time = time.map_err(|_| Unfit::Value("a time that is out of range"))?;
    plain(out, format_args!("\"{time:.digits$}\""));
    Ok(())
}

pub fn quantity(out: &mut Vec<u8>, message: &[u8]) -> Result<(), Unfit> {
    let [written] = first_fields(message)?;
    text(out, bytes_of(written)?);
    Ok(())
}

pub fn int_or_text(out: &mut Vec<u8>, message: &[u8]) -> Result<(), Unfit> {
    let [is_text, number, string] = first_fields(message)?;
    match integer_of(is_text)? {
        0 => plain(out, integer_of(number)?),
        _ => text(out, bytes_of(string)?),
    }
    Ok(())
}

/// The server keeps such JSON as it was sent, and writes it with no white space.
pub fn raw_json(out: &mut Vec<u8>, message: &[u8]) -> Result<(), Unfit> {
    let [raw] = first_fields(message)?;
    let json = match bytes_of(raw)? {
        [] => Some("null"),
        raw => str::from_utf8(raw).ok(),
    };
    // Anything but one whole value could change the object that it is put in.
    let json = json.filter(|json| serde_json::from_str::<IgnoredAny>(json).is_ok());
    let json = json.ok_or(Unfit::Value("raw data that is not JSON"))?;
    let (mut in_string, mut is_escaped) = (false, false);
    for character in json.chars() {
        if in_string || !character.is_ascii_whitespace() {
            push_character(out, character);
        }
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
    }
    Ok(())
}
