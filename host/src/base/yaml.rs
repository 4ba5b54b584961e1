//! YAML as people save it, into a tree that remembers positions and how each scalar was written.
//!
//! Whether `1.10` or `no` is text depends on where it stands, so the reader of the tree decides.

use std::collections::{HashMap, HashSet};

use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::base::limits;

/// How many values anchors and aliases may copy in any text.
const ALIAS_ALLOWANCE: usize = 100_000;

/// A `List` adds two levels around its objects.
const DOCUMENT_DEPTH: usize = limits::OBJECT_DEPTH + 2;

/// What the parser gives as the anchor of a node that has none.
const NO_ANCHOR: usize = 0;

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
pub fn decode(bytes: Vec<u8>) -> Result<String, Error> {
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
    Ok(text.into_owned())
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

    fn extent(&self) -> Extent {
        let key_bytes: usize = self.entries().iter().map(|entry| entry.key.len()).sum();
        let text_bytes = self.text().map_or(0, str::len) + key_bytes;
        let mut extent = Extent {
            values: 1 + text_bytes / 64,
            levels: 0,
        };
        let entry_values = self.entries().iter().map(|entry| &entry.value);
        for child in self.items().iter().chain(entry_values) {
            let below = child.extent();
            extent.values += below.values;
            extent.levels = extent.levels.max(below.levels + 1);
        }
        extent
    }
}

/// The size of a node, with all that is below it.
struct Extent {
    /// Long text counts as several values, since it costs as much to copy.
    values: usize,
    levels: usize,
}

/// Builds a mapping from `nodes`, which are keys and values in turn.
///
/// The key `<<` merges in a mapping, or a list of them. A merged key never replaces another.
fn mapping(nodes: Vec<Node>) -> Result<Content, Error> {
    let mut entries = Vec::new();
    let mut merged = Vec::new();
    let mut seen = HashSet::new();
    let mut nodes = nodes.into_iter();
    while let (Some(Node { at, content }), Some(value)) = (nodes.next(), nodes.next()) {
        let Content::Scalar { text: key, plain } = content else {
            return Err(Error::new(
                at,
                "a key must be text; quote a value that starts with { or [",
            ));
        };
        if plain && key == "<<" {
            for source in value.items().iter().chain([&value]) {
                merged.extend_from_slice(source.entries());
            }
        } else if seen.insert(key.clone()) {
            entries.push(Entry { key, at, value });
        } else {
            return Err(Error::new(at, format!("the key {key:?} is given twice")));
        }
    }
    for entry in merged {
        if seen.insert(entry.key.clone()) {
            entries.push(entry);
        }
    }
    Ok(Content::Map(entries))
}

/// A list or a mapping whose end has not been read yet.
struct OpenCollection {
    at: Position,
    anchor: usize,
    nodes: Vec<Node>,
}

/// Bounds the copies that anchors and aliases make, so that a small file cannot fill the memory.
struct CopyBudget {
    values_left: usize,
}

impl CopyBudget {
    /// Copies `node` for a place that is `depth` levels down. Errors point `at` that place.
    fn copy(&mut self, node: &Node, depth: usize, at: Position) -> Result<Node, Error> {
        let extent = node.extent();
        if extent.values > self.values_left {
            return Err(Error::new(at, "aliases make the document too large"));
        }
        self.values_left -= extent.values;
        if depth + extent.levels > DOCUMENT_DEPTH {
            return Err(Error::too_deep(at));
        }
        Ok(node.clone())
    }
}

/// Builds documents from the parser's events.
struct TreeBuilder {
    documents: Vec<Node>,
    /// The outermost comes first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Node>,
    budget: CopyBudget,
}

impl TreeBuilder {
    fn accept(&mut self, event: Event<'_>, at: Position) -> Result<(), Error> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                // A tag such as `!!int` leaves the type to the text. `!!str` and custom tags do not.
                let tag_allows_any_type =
                    tag.is_none_or(|tag| tag.core_suffix().is_some_and(|suffix| suffix != "str"));
                let content = Content::Scalar {
                    text: text.into_owned(),
                    plain: style == ScalarStyle::Plain && tag_allows_any_type,
                };
                self.add(Node { at, content }, anchor, at)
            }
            Event::Alias(anchor) => {
                // An anchor is recorded when its node ends, so an unknown one is still open.
                let Some(original) = self.anchors.get(&anchor) else {
                    return Err(Error::new(at, "an alias refers to itself"));
                };
                let copy = self.budget.copy(original, self.open.len(), at)?;
                self.add(copy, NO_ANCHOR, at)
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                if self.open.len() >= DOCUMENT_DEPTH {
                    return Err(Error::too_deep(at));
                }
                self.open.push(OpenCollection {
                    at,
                    anchor,
                    nodes: Vec::new(),
                });
                Ok(())
            }
            Event::SequenceEnd => self.close(at, |nodes| Ok(Content::List(nodes))),
            Event::MappingEnd => self.close(at, mapping),
            _ => Ok(()),
        }
    }

    /// Ends the innermost open collection.
    fn close(
        &mut self,
        end: Position,
        build: fn(Vec<Node>) -> Result<Content, Error>,
    ) -> Result<(), Error> {
        let Some(OpenCollection { at, anchor, nodes }) = self.open.pop() else {
            return Ok(());
        };
        let content = build(nodes)?;
        self.add(Node { at, content }, anchor, end)
    }

    /// Adds a whole node to the innermost open collection, or else as a document.
    fn add(&mut self, node: Node, anchor: usize, error_at: Position) -> Result<(), Error> {
        if anchor != NO_ANCHOR {
            let copy = self.budget.copy(&node, 0, error_at)?;
            self.anchors.insert(anchor, copy);
        }
        match self.open.last_mut() {
            Some(parent) => parent.nodes.push(node),
            None if node.is_null() => {}
            None => self.documents.push(node),
        }
        Ok(())
    }
}

/// The documents of `text` that are not empty.
///
/// What aliases may copy does not grow with the text, or whoever drops a file could pad it for more.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    parse_copying(text, ALIAS_ALLOWANCE)
}

/// As [`parse`], for saved objects. Those may be many and each use aliases, so a longer text may
/// copy more.
pub fn parse_objects(text: &str) -> Result<Vec<Node>, Error> {
    parse_copying(text, ALIAS_ALLOWANCE + text.len())
}

fn parse_copying(text: &str, values_left: usize) -> Result<Vec<Node>, Error> {
    refuse_nul(text)?;
    let mut builder = TreeBuilder {
        documents: Vec::new(),
        open: Vec::new(),
        anchors: HashMap::new(),
        budget: CopyBudget { values_left },
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = Position {
                line: error.marker().line(),
                column: error.marker().col() + 1,
            };
            Error::new(at, format!("not valid YAML: {}", error.info()))
        })?;
        let at = Position {
            line: span.start.line(),
            column: span.start.col() + 1,
        };
        builder.accept(event, at)?;
    }
    Ok(builder.documents)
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
        assert!(parse_objects(&format!("- &labels {labels}\n{objects}")).is_ok());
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
