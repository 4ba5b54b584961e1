//! YAML as people save it, into a tree that remembers positions and how each scalar was written.
//!
//! Whether `1.10` or `no` is text depends on where it stands, so the reader of the tree decides.

mod builder;
pub mod flow;
pub mod invisible;

use std::borrow::Cow;

use serde_json::{Number, Value};

use crate::base::limits;
pub use builder::{Piece, parse, pieces_of_objects};

/// A place in a text. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            line: before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub at: Position,
    pub message: String,
}

impl Error {
    pub fn new(at: Position, message: impl Into<String>) -> Self {
        Self {
            at,
            message: message.into(),
        }
    }

    pub fn too_deep(at: Position) -> Self {
        Self::new(
            at,
            format!(
                "the document is over the limit of {} levels",
                limits::OBJECT_DEPTH
            ),
        )
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    /// `plain` if it had no quotes and no tag.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub content: Content,
}

/// Reads UTF-8, or UTF-16 if a byte order mark says so. The mark is not part of the text.
pub fn decode(mut bytes: Vec<u8>) -> Result<String, Error> {
    let (text, encoding, had_errors) = encoding_rs::UTF_8.decode(&bytes);
    if had_errors {
        // The decoder leaves a replacement character where it could not read.
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(text.len());
        let message = format!(
            "the text is not valid {}; save it as UTF-8",
            encoding.name()
        );
        return Err(Error::new(Position::of(&text, offset), message));
    }
    refuse_nul(&text)?;
    match text {
        Cow::Owned(text) => Ok(text),
        // The bytes are the text already, and may be too many to copy.
        Cow::Borrowed(text) => {
            bytes.drain(..bytes.len() - text.len());
            Ok(String::from_utf8(bytes).expect("the decoder has checked them"))
        }
    }
}

fn refuse_nul(text: &str) -> Result<(), Error> {
    match text.find('\0') {
        None => Ok(()),
        Some(offset) => Err(Error::new(
            Position::of(text, offset),
            "the text holds a NUL byte; UTF-16 needs a byte order mark, or save it as UTF-8",
        )),
    }
}

/// A plain scalar as kubectl reads it, which is YAML 1.1: `yes` is true and `0644` is octal.
fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    match whole_number(&unsigned.replace('_', "")) {
        Some(magnitude) if text.starts_with('-') => {
            0i64.checked_sub_unsigned(magnitude).map(Number::from)
        }
        Some(magnitude) => Some(magnitude.into()),
        None => Number::from_f64(text.parse().ok()?),
    }
}

/// Reads digits in the first base whose prefix they have and in which they are valid.
fn whole_number(text: &str) -> Option<u64> {
    let bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    bases.into_iter().find_map(|(prefix, radix)| {
        let digits = text.strip_prefix(prefix)?;
        // `from_str_radix` would accept a sign here, as in `0x+1`.
        if digits.starts_with('+') {
            return None;
        }
        u64::from_str_radix(digits, radix).ok()
    })
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if resolve(text).is_null())
    }

    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content {
            entries
        } else {
            &[]
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content {
            items
        } else {
            &[]
        }
    }

    /// A scalar as it was written.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar { text, plain: true } => resolve(text),
            Content::Scalar { text, plain: false } => text.as_str().into(),
            Content::List(items) => items.iter().map(Node::to_value).collect(),
            Content::Map(entries) => entries
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.to_value()))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_anchors_and_merges_read_as_in_kubectl() {
        let text = "---\n---\na: &x {m: 0644, n: -3, f: 1.5, y: yes, d: 2024-01-02, q: '1', ip: 10.0.0.1}\nb: {<<: *x, n: 0}\n";
        let value = parse(text).unwrap()[0].to_value();
        assert_eq!(
            value["b"],
            json!({"m": 420, "n": 0, "f": 1.5, "y": true, "d": "2024-01-02", "q": "1", "ip": "10.0.0.1"})
        );
        assert_eq!(value["a"]["n"], -3);
    }

    #[test]
    fn text_is_decoded_by_its_byte_order_mark() {
        let encodings: [&[u8]; 4] = [b"a", b"\xef\xbb\xbfa", b"\xff\xfea\0", b"\xfe\xff\0a"];
        for bytes in encodings {
            assert_eq!(decode(bytes.to_vec()).unwrap(), "a");
        }
        let without_mark = decode(b"a\0".to_vec()).unwrap_err();
        assert!(without_mark.message.contains("byte order mark"));
    }

    #[test]
    fn broken_text_is_refused_with_its_place_and_encoding() {
        let error = decode(b"a: 1\nb: \xe9\n".to_vec()).unwrap_err();
        assert_eq!(error.at, Position { line: 2, column: 4 });
        assert!(error.message.contains("not valid UTF-8"));
        let error = decode(b"\xff\xfea\0b".to_vec()).unwrap_err();
        assert!(error.message.contains("not valid UTF-16LE"));
    }

    #[test]
    fn many_saved_objects_may_each_use_an_alias() {
        let labels = format!("[{}]", "x,".repeat(20));
        let objects = "- {kind: ConfigMap, labels: *labels}\n".repeat(10_000);
        let text = format!("- &labels {labels}\n{objects}");
        assert!(pieces_of_objects(&text).all(|piece| piece.is_ok()));
    }

    #[test]
    fn an_alias_bomb_and_a_repeated_key_are_refused() {
        let levels: String = (1..12)
            .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
            .collect();
        assert!(
            parse(&format!("a0: &a0 x\n{levels}"))
                .unwrap_err()
                .message
                .contains("too large")
        );
        assert_eq!(
            parse("a: 1\nb: 2\na: 3").unwrap_err().at,
            Position { line: 3, column: 1 }
        );
    }
}
