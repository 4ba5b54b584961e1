//! Builds trees from the parser's events.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StructureStyle};

use super::{Content, Entry, Error, Node, Position, invisible, refuse_nul};
use crate::base::limits;

/// How many values anchors and aliases may copy in any text.
const ALIAS_ALLOWANCE: usize = 100_000;

/// A `List` adds two levels around its objects.
const DOCUMENT_DEPTH: usize = limits::OBJECT_DEPTH + 2;

/// What the parser gives as the anchor of a node that has none.
const NO_ANCHOR: usize = 0;

/// What [`pieces_of_objects`] gives.
pub enum Piece {
    /// An item of the next document, or of its `items`. It is left out of that document.
    Item {
        node: Node,
        /// The apiVersion of the item's document.
        api_version: Option<String>,
    },
    /// A document that is not empty.
    Document(Node),
}

impl Node {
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
    is_list: bool,
    style: StructureStyle,
    nodes: Vec<Node>,
}

impl OpenCollection {
    /// If this is a mapping, the key whose value comes next.
    fn waiting_key(&self) -> Option<&str> {
        let (_, unpaired) = self.nodes.as_chunks::<2>();
        unpaired.first().filter(|_| !self.is_list)?.text()
    }

    /// If this is a mapping, the value of its key `apiVersion`, once that has been read.
    fn api_version(&self) -> Option<&str> {
        let mut pairs = self.nodes.as_chunks::<2>().0.iter();
        let [_, value] = pairs.find(|[key, _]| key.text() == Some("apiVersion"))?;
        value.text()
    }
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
    /// What the last event has completed.
    finished: Option<Piece>,
    /// Whether it reads saved objects, and so gives a [`Piece::Item`] where it can.
    reads_objects: bool,
    /// The outermost comes first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Node>,
    budget: CopyBudget,
}

impl TreeBuilder {
    fn accept(&mut self, event: Event<'_>, at: Position) -> Result<(), Error> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                if style == ScalarStyle::Plain
                    && !text.is_ascii()
                    && !self.may_be_from_kubectl(&text, at)
                {
                    invisible::check_plain(&text, at)?;
                }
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
            Event::SequenceStart(style, anchor, _) | Event::MappingStart(style, anchor, _) => {
                if self.open.len() >= DOCUMENT_DEPTH {
                    return Err(Error::too_deep(at));
                }
                self.open.push(OpenCollection {
                    at,
                    anchor,
                    is_list: matches!(event, Event::SequenceStart(..)),
                    style,
                    nodes: Vec::new(),
                });
                Ok(())
            }
            Event::SequenceEnd => self.close(at, |nodes| Ok(Content::List(nodes))),
            Event::MappingEnd => self.close(at, mapping),
            _ => Ok(()),
        }
    }

    /// Whether kubectl could have printed this scalar `at` that place of a saved object. It leaves
    /// invisible characters unquoted, so there they are text.
    fn may_be_from_kubectl(&self, text: &str, at: Position) -> bool {
        let is_in_block = |it: &&OpenCollection| it.style == StructureStyle::Block;
        let Some(parent) = self.open.last().filter(is_in_block) else {
            return false;
        };
        if !self.reads_objects {
            return false;
        }
        if parent.is_list {
            return true;
        }
        match parent.nodes.as_chunks::<2>() {
            // A value begins on the line of its key, or straight below a long key that follows a `?`.
            (_, [key]) => at.line == key.at.line || at.column <= key.at.column,
            (entries, _) => {
                // The keys of `metadata`, of labels and of annotations are ASCII.
                let is_in_metadata =
                    self.open.len() <= 3 && self.open[0].waiting_key() == Some("metadata");
                // kubectl sorts keys, and puts letters last. So this one is a spoilt indentation.
                let key_before = entries.last().and_then(|[key, _]| key.text());
                let is_out_of_order = text.starts_with(invisible::is_invisible)
                    && key_before
                        .is_some_and(|it| it.starts_with(|c: char| c.is_ascii_alphabetic()));
                !is_in_metadata && !is_out_of_order
            }
        }
    }

    /// Ends the innermost open collection.
    fn close(
        &mut self,
        end: Position,
        build: fn(Vec<Node>) -> Result<Content, Error>,
    ) -> Result<(), Error> {
        let Some(OpenCollection {
            at, anchor, nodes, ..
        }) = self.open.pop()
        else {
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
        if self.reads_objects && self.is_at_an_item() {
            let api_version = self.open[0].api_version().map(str::to_owned);
            self.finished = Some(Piece::Item { node, api_version });
            return Ok(());
        }
        match self.open.last_mut() {
            Some(parent) => parent.nodes.push(node),
            None if node.is_null() => {}
            None => self.finished = Some(Piece::Document(node)),
        }
        Ok(())
    }

    /// Whether the next node is an item that can be understood before its document has ended.
    fn is_at_an_item(&self) -> bool {
        // An alias needs the whole of what it copies.
        let is_plain_list = |open: &OpenCollection| open.is_list && open.anchor == NO_ANCHOR;
        match &self.open[..] {
            [document] => is_plain_list(document),
            [document, list] => {
                is_plain_list(list)
                    && document.anchor == NO_ANCHOR
                    && document.waiting_key() == Some("items")
                    && document.api_version().is_some()
            }
            _ => false,
        }
    }
}

/// The documents of `text` that are not empty.
///
/// What aliases may copy does not grow with the text, or whoever drops a file could pad it for more.
pub fn parse(text: &str) -> Result<Vec<Node>, Error> {
    refuse_nul(text)?;
    let mut documents = Vec::new();
    for piece in pieces(text, ALIAS_ALLOWANCE, false) {
        if let Piece::Document(document) = piece? {
            documents.push(document);
        }
    }
    Ok(documents)
}

/// Reads saved objects piece by piece, so that a long list is never one tree. They may be many and
/// each use aliases, so a longer text may copy more. What follows an error means nothing.
pub fn pieces_of_objects(text: &str) -> impl Iterator<Item = Result<Piece, Error>> {
    pieces(text, ALIAS_ALLOWANCE + text.len(), true)
}

fn pieces(
    text: &str,
    values_left: usize,
    reads_objects: bool,
) -> impl Iterator<Item = Result<Piece, Error>> {
    let mut builder = TreeBuilder {
        finished: None,
        reads_objects,
        open: Vec::new(),
        anchors: HashMap::new(),
        budget: CopyBudget { values_left },
    };
    let results = Parser::new_from_str(text).map(move |event| {
        let (event, span) = event.map_err(|error| {
            let at = Position {
                line: error.marker().line(),
                column: error.marker().col() + 1,
            };
            let mut message = format!("not valid YAML: {}", error.info());
            let line = text.lines().nth(at.line.saturating_sub(1));
            if line.is_some_and(|line| line.contains(" ${")) {
                message += "; put a value that has `${` in quotes";
            }
            invisible::explain(Error::new(at, message), text)
        })?;
        let at = Position {
            line: span.start.line(),
            column: span.start.col() + 1,
        };
        builder.accept(event, at)?;
        Ok(builder.finished.take())
    });
    results.filter_map(Result::transpose)
}
