//! Reads lists and watch events as their bytes arrive, holding one object at most.

use serde::Deserialize;

use crate::limits::{OBJECT_BYTES, OBJECT_DEPTH};
use crate::projection::scan::{Cursor, Skipper};
use crate::projection::{Fault, Projected, Projector};

/// Room for the envelope of a watch event around an object of the largest size.
const UNIT_BYTES: usize = OBJECT_BYTES + 1024;

pub trait Grammar {
    /// Consumes one token or one whole value from the start of `input`, and returns its length.
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault>;

    /// As `step`, for an object over the limit of which only the start was kept.
    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault>;
}

/// Joins values that straddle chunks. Everything else is read in place.
#[derive(Default)]
pub struct Framer {
    carry: Vec<u8>,
    /// Follows the object in `carry` to its end.
    open: Option<Skipper>,
    oversized: bool,
}

impl Framer {
    pub fn is_between_values(&self) -> bool {
        self.carry.is_empty()
    }

    pub fn feed(&mut self, mut chunk: &[u8], grammar: &mut impl Grammar) -> Result<(), Fault> {
        if let Some(skipper) = &mut self.open {
            let end = skipper.advance(chunk);
            let part;
            (part, chunk) = chunk.split_at(end.unwrap_or(chunk.len()));
            self.oversized |= self.carry.len() + part.len() > UNIT_BYTES;
            if !self.oversized {
                self.carry.extend_from_slice(part);
            }
            if end.is_none() {
                return Ok(());
            }
            if std::mem::take(&mut self.oversized) {
                grammar.oversized(&self.carry)?;
            } else if grammar.step(&self.carry) != Ok(self.carry.len()) {
                return Err(Fault::Malformed);
            }
            self.open = None;
            self.carry.clear();
            self.carry.shrink_to(64 * 1024);
        }
        if self.carry.is_empty() {
            return self.consume(chunk, grammar);
        }
        let mut joined = std::mem::take(&mut self.carry);
        joined.extend_from_slice(chunk);
        self.consume(&joined, grammar)
    }

    fn consume(&mut self, input: &[u8], grammar: &mut impl Grammar) -> Result<(), Fault> {
        let mut input = input.trim_ascii_start();
        while let Some(first) = input.first() {
            match grammar.step(input) {
                Ok(len) => input = input[len..].trim_ascii_start(),
                Err(Fault::Malformed) => return Err(Fault::Malformed),
                Err(Fault::Incomplete) => {
                    self.open = (*first == b'{').then(|| Skipper::new(usize::MAX));
                    let broken = self
                        .open
                        .as_mut()
                        .map_or(input.len() > UNIT_BYTES, |skipper| {
                            skipper.advance(input).is_some()
                        });
                    self.carry.extend_from_slice(input);
                    return if broken {
                        Err(Fault::Malformed)
                    } else {
                        Ok(())
                    };
                }
            }
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListMeta {
    pub resource_version: Option<String>,
    pub r#continue: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Members,
    Metadata,
    Items,
    InItems,
    Other,
    End,
}

/// One page of a list.
pub struct Page<'a, F> {
    projector: &'a mut Projector,
    on_item: F,
    place: Place,
    meta: Option<ListMeta>,
    has_items: bool,
}

impl<'a, F: FnMut(&Projected)> Page<'a, F> {
    pub fn new(projector: &'a mut Projector, on_item: F) -> Self {
        Self {
            projector,
            on_item,
            place: Place::Start,
            meta: None,
            has_items: false,
        }
    }

    /// `None` unless it was a whole list: anything else must not pass for an empty one.
    pub fn finish(self) -> Option<ListMeta> {
        self.meta
            .filter(|_| self.place == Place::End && self.has_items)
    }
}

impl<F: FnMut(&Projected)> Grammar for Page<'_, F> {
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault> {
        let mut cursor = Cursor::new(input);
        self.has_items |= self.place == Place::Items;
        self.place = match (self.place, cursor.peek()?) {
            (Place::Start, b'{') | (Place::Members, b',') | (Place::InItems, b']') => {
                Place::Members
            }
            (Place::Items, b'[') | (Place::InItems, b',') => Place::InItems,
            (Place::Members, b'}') => Place::End,
            (Place::Members, _) => match &*cursor.key()?.decoded()? {
                b"metadata" => Place::Metadata,
                b"items" => Place::Items,
                _ => Place::Other,
            },
            (Place::Metadata, _) => {
                self.meta = Some(
                    serde_json::from_slice(cursor.value(OBJECT_DEPTH)?)
                        .map_err(|_| Fault::Malformed)?,
                );
                Place::Members
            }
            (Place::Items, b'n') | (Place::Other, _) => {
                cursor.value(OBJECT_DEPTH).map(|_| Place::Members)?
            }
            (Place::InItems, _) => {
                self.projector.read(&mut cursor)?;
                (self.on_item)(self.projector.last());
                Place::InItems
            }
            (Place::Start | Place::Items | Place::End, _) => return Err(Fault::Malformed),
        };
        // Punctuation was only peeked at.
        Ok(cursor.at.max(1))
    }

    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault> {
        if self.place != Place::InItems {
            return Err(Fault::Malformed);
        }
        (self.on_item)(self.projector.read_oversized(start));
        Ok(())
    }
}

pub enum WatchEvent<'a> {
    Put(&'a Projected),
    Delete(&'a Projected),
    Bookmark(&'a str),
    /// The JSON of a `Status`.
    Error(&'a [u8]),
    /// Too large even to tell what it was.
    Lost,
}

/// The events of a watch.
pub struct Events<'a, F> {
    pub projector: &'a mut Projector,
    pub on_event: F,
}

impl<F: FnMut(WatchEvent<'_>)> Events<'_, F> {
    /// `whole` is false if `input` is known to break off inside the object.
    fn read(&mut self, input: &[u8], whole: bool) -> Result<usize, Fault> {
        let mut cursor = Cursor::new(input);
        cursor.expect(b'{')?;
        let (mut kind, mut object, mut first) = (None, None, true);
        while cursor.has_next(b'}', &mut first)? {
            match &*cursor.key()?.decoded()? {
                b"type" => kind = Some(cursor.string()?.decoded()?),
                b"object" if !whole => {
                    self.projector.read_oversized(&input[cursor.at..]);
                    object = Some(&input[..0]);
                    break;
                }
                b"object" => {
                    let start = cursor.at;
                    self.projector.read(&mut cursor)?;
                    object = Some(&input[start..cursor.at]);
                }
                _ => drop(cursor.value(OBJECT_DEPTH)?),
            }
        }
        let projected = self.projector.last();
        (self.on_event)(match (kind.as_deref(), object.ok_or(Fault::Malformed)?) {
            (Some(b"ADDED" | b"MODIFIED"), _) => WatchEvent::Put(projected),
            (Some(b"DELETED"), _) if !projected.key.is_empty() => WatchEvent::Delete(projected),
            (Some(b"BOOKMARK"), _) => WatchEvent::Bookmark(&projected.resource_version),
            (Some(b"ERROR"), status) => WatchEvent::Error(status),
            _ if !whole => WatchEvent::Lost,
            (Some(b"DELETED"), _) => WatchEvent::Put(projected),
            _ => return Err(Fault::Malformed),
        });
        Ok(cursor.at)
    }
}

impl<F: FnMut(WatchEvent<'_>)> Grammar for Events<'_, F> {
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault> {
        self.read(input, true)
    }

    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault> {
        self.read(start, false)
            .map(drop)
            .map_err(|_| Fault::Malformed)
    }
}
