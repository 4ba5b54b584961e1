//! Writes JSON, whole or cut short for an error.

use std::fmt::{self, Write};

use super::Val;

/// The most bytes of a value that jq quotes in an error.
const MAX_QUOTED: usize = 29;

impl fmt::Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::String(text) => write_string(f, text),
            Self::Array(items) => {
                f.write_char('[')?;
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        f.write_char(',')?;
                    }
                    item.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (at, (key, value)) in members.iter().enumerate() {
                    if at > 0 {
                        f.write_char(',')?;
                    }
                    write_string(f, key)?;
                    f.write_char(':')?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

fn write_string(f: &mut fmt::Formatter<'_>, mut rest: &str) -> fmt::Result {
    let needs_escape = |byte| matches!(byte, 0..b' ' | b'"' | b'\\' | 0x7f);
    f.write_char('"')?;
    while let Some(at) = rest.bytes().position(needs_escape) {
        f.write_str(&rest[..at])?;
        match rest.as_bytes()[at] {
            b'"' => f.write_str("\\\""),
            b'\\' => f.write_str("\\\\"),
            0x08 => f.write_str("\\b"),
            0x0c => f.write_str("\\f"),
            b'\n' => f.write_str("\\n"),
            b'\r' => f.write_str("\\r"),
            b'\t' => f.write_str("\\t"),
            byte => write!(f, "\\u{byte:04x}"),
        }?;
        rest = &rest[at + 1..];
    }
    f.write_str(rest)?;
    f.write_char('"')
}

/// Keeps the start of what is written to it, and then fails, which stops the writing.
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_QUOTED - self.0.len();
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() > room {
            return Err(fmt::Error);
        }
        Ok(())
    }
}

impl Val {
    /// The value as an error names it, such as `string ("web")`.
    pub(crate) fn describe(&self) -> String {
        let mut start = Start(String::with_capacity(MAX_QUOTED));
        let is_whole = write!(start, "{self}").is_ok();
        let mut json = start.0;
        if !is_whole {
            let ending = match self {
                Self::String(_) => "...\"",
                Self::Array(_) => "...]",
                Self::Object(_) => "...}",
                _ => "...",
            };
            json.truncate(json.floor_char_boundary(MAX_QUOTED - ending.len()));
            json.push_str(ending);
        }
        [self.type_name(), " (", &json, ")"].concat()
    }
}
