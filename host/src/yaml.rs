//! YAML as people save it, into a tree that remembers positions and how each scalar was written.
//!
//! Whether `1.10` or `no` is text depends on where it stands, so the reader of the tree decides.

use std::collections::HashMap;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::limits;

/// How many values aliases may add to a file, beyond one per byte of it.
const ALIAS_ALLOWANCE: usize = 100_000;

/// Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        Self {
            line: before.matches('\n').count() + 1,
            column: before
                .rsplit('\n')
                .next()
                .map_or(0, |line| line.chars().count())
                + 1,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub at: Position,
    pub message: String,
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

/// Text from UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode(bytes: Vec<u8>) -> Result<String, Error> {
    let broken = |before: &str, encoding: &str| Error {
        at: Position::of(before, before.len()),
        message: format!("the text is not valid {encoding}"),
    };
    let unit: fn([u8; 2]) -> u16 = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => {
            let text = String::from_utf8(bytes).map_err(|error| {
                broken(
                    &String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]),
                    "UTF-8; save it as UTF-8",
                )
            })?;
            return Ok(text
                .strip_prefix('\u{feff}')
                .map(str::to_owned)
                .unwrap_or(text));
        }
    };
    let (units, odd) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(units.len());
    for c in char::decode_utf16(units.iter().copied().map(unit)) {
        match c.map_err(|_| broken(&text, "UTF-16"))? {
            '\u{feff}' if text.is_empty() => {}
            c => text.push(c),
        }
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(broken(&text, "UTF-16"))
    }
}

/// A plain scalar as kubectl reads it, which is YAML 1.1: `yes` is true and `0644` is octal.
fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            return true.into();
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            return false.into();
        }
        _ => {}
    }
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return text.into();
    }
    let digits = digits.replace('_', "");
    let radix = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole = radix.iter().find_map(|(prefix, radix)| {
        u64::from_str_radix(
            digits
                .strip_prefix(prefix)
                .filter(|rest| !rest.starts_with('+'))?,
            *radix,
        )
        .ok()
    });
    let negative = text.starts_with('-');
    let number = match whole {
        Some(whole) if negative => 0i64.checked_sub_unsigned(whole).map(Into::into),
        Some(whole) => Some(whole.into()),
        None => text.parse().ok().and_then(serde_json::Number::from_f64),
    };
    number.map_or_else(|| text.into(), Value::Number)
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

    /// How many values it has, counting long text as several, and how many levels.
    fn extent(&self) -> (usize, usize) {
        let children = self
            .items()
            .iter()
            .chain(self.entries().iter().map(|entry| &entry.value));
        let own = 1
            + (self.text().map_or(0, str::len)
                + self
                    .entries()
                    .iter()
                    .map(|entry| entry.key.len())
                    .sum::<usize>())
                / 64;
        children
            .map(Node::extent)
            .fold((own, 0), |(size, depth), child| {
                (size + child.0, depth.max(child.1 + 1))
            })
    }
}

/// Builds a mapping from keys and values in turn, applying `<<`.
fn mapping(nodes: Vec<Node>) -> Result<Content, Error> {
    let (mut entries, mut merged) = (Vec::<Entry>::new(), Vec::new());
    let mut seen = std::collections::HashSet::new();
    let mut nodes = nodes.into_iter();
    while let (Some(Node { at, content }), Some(value)) = (nodes.next(), nodes.next()) {
        match content {
            Content::Scalar { text, plain: true } if text == "<<" => {
                merged.extend(
                    value
                        .items()
                        .iter()
                        .chain([&value])
                        .flat_map(Node::entries)
                        .cloned(),
                );
            }
            Content::Scalar { text, .. } if seen.insert(text.clone()) => entries.push(Entry {
                key: text,
                at,
                value,
            }),
            Content::Scalar { text, .. } => {
                return Err(Error {
                    at,
                    message: format!("the key {text:?} is given twice"),
                });
            }
            _ => {
                return Err(Error {
                    at,
                    message: "a key must be text; quote a value that starts with { or [".to_owned(),
                });
            }
        }
    }
    entries.extend(
        merged
            .into_iter()
            .filter(|entry| seen.insert(entry.key.clone())),
    );
    Ok(Content::Map(entries))
}

/// The documents of `text` that are not empty.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    if let Some(offset) = text.find('\0') {
        return Err(Error {
            at: Position::of(text, offset),
            message: "the text holds a NUL byte".to_owned(),
        });
    }
    let mut documents = Vec::new();
    // Each open collection: where it starts, its anchor, and its nodes so far.
    let mut open: Vec<(Position, usize, Vec<Node>)> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut allowance = text.len() + ALIAS_ALLOWANCE;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| Error {
            at: Position {
                line: error.marker().line(),
                column: error.marker().col() + 1,
            },
            message: format!("not valid YAML: {}", error.info()),
        })?;
        let at = Position {
            line: span.start.line(),
            column: span.start.col() + 1,
        };
        let fail = |message: &str| Error {
            at,
            message: message.to_owned(),
        };
        let too_deep = || fail("the document is over the limit of 256 levels");
        let mut spend = |node: &Node, depth: usize| {
            let extent = node.extent();
            allowance = allowance
                .checked_sub(extent.0)
                .ok_or_else(|| fail("aliases make the document too large"))?;
            if depth + extent.1 > limits::OBJECT_DEPTH + 2 {
                Err(too_deep())
            } else {
                Ok(node.clone())
            }
        };
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain
                    && tag
                        .is_none_or(|tag| tag.core_suffix().is_some_and(|suffix| suffix != "str"));
                (
                    Node {
                        at,
                        content: Content::Scalar {
                            text: text.into_owned(),
                            plain,
                        },
                    },
                    anchor,
                )
            }
            Event::Alias(anchor) => (
                spend(
                    anchors
                        .get(&anchor)
                        .ok_or_else(|| fail("an alias refers to itself"))?,
                    open.len(),
                )?,
                0,
            ),
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                // A List adds two levels around an object.
                if open.len() >= limits::OBJECT_DEPTH + 2 {
                    return Err(too_deep());
                }
                open.push((at, anchor, Vec::new()));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some((at, anchor, nodes)) = open.pop() else {
                    continue;
                };
                let content = if event == Event::MappingEnd {
                    mapping(nodes)?
                } else {
                    Content::List(nodes)
                };
                (Node { at, content }, anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, spend(&node, 0)?);
        }
        match open.last_mut() {
            Some((_, _, nodes)) => nodes.push(node),
            None if node.is_null() => {}
            None => documents.push(node),
        }
    }
    Ok(documents)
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
