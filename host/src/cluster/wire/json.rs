//! Lists and watch events in JSON.

use super::{BUFFER_BYTES, IDLE_BUFFER_BYTES, ListMeta, WatchEvent};
use crate::base::limits::OBJECT_DEPTH;
use crate::model::projection::scan::{Cursor, Skipper};
use crate::model::projection::{Fault, Projected, Projector};

/// Reads the pieces of one kind of response: a [`Page`] of a list, or the [`Events`] of a watch.
pub trait Grammar {
    /// Consumes one token or one whole value from the start of `input`, and returns its length.
    /// After [`Fault::Incomplete`] it is called again at the same place, with more input.
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault>;

    /// As `step`, for an object over the limit of which only the start was kept.
    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault>;
}

/// Feeds a response to a [`Grammar`], chunk by chunk. Only a value that straddles two chunks is
/// copied; everything else is read in place.
#[derive(Default)]
pub struct Framer {
    /// The start of the value that the last chunk ended in.
    partial: Vec<u8>,
    /// If that value is an object, this finds its end, so that it is not parsed anew for each chunk.
    open_object: Option<Skipper>,
    /// The open object has outgrown the buffer, and the rest of it is being thrown away.
    oversized: bool,
}

impl Framer {
    pub fn is_between_values(&self) -> bool {
        self.partial.is_empty()
    }

    pub fn feed(&mut self, mut chunk: &[u8], grammar: &mut impl Grammar) -> Result<(), Fault> {
        if let Some(skipper) = &mut self.open_object {
            let Some(end) = skipper.advance(chunk) else {
                self.extend_object(chunk);
                return Ok(());
            };
            self.extend_object(&chunk[..end]);
            self.finish_object(grammar)?;
            chunk = &chunk[end..];
        }
        if self.partial.is_empty() {
            return self.consume(chunk, grammar);
        }
        let mut joined = std::mem::take(&mut self.partial);
        joined.extend_from_slice(chunk);
        self.consume(&joined, grammar)
    }

    fn extend_object(&mut self, bytes: &[u8]) {
        self.oversized |= self.partial.len() + bytes.len() > BUFFER_BYTES;
        if !self.oversized {
            self.partial.extend_from_slice(bytes);
        }
    }

    fn finish_object(&mut self, grammar: &mut impl Grammar) -> Result<(), Fault> {
        if std::mem::take(&mut self.oversized) {
            grammar.oversized(&self.partial)?;
        } else if grammar.step(&self.partial) != Ok(self.partial.len()) {
            return Err(Fault::Malformed);
        }
        self.open_object = None;
        self.partial.clear();
        self.partial.shrink_to(IDLE_BUFFER_BYTES);
        Ok(())
    }

    /// Steps through all the whole values in `input`, and keeps what is left.
    fn consume(&mut self, input: &[u8], grammar: &mut impl Grammar) -> Result<(), Fault> {
        let mut input = input.trim_ascii_start();
        while !input.is_empty() {
            match grammar.step(input) {
                Ok(len) => input = input[len..].trim_ascii_start(),
                Err(Fault::Incomplete) => return self.keep_partial(input),
                Err(Fault::Malformed) => return Err(Fault::Malformed),
            }
        }
        Ok(())
    }

    /// Keeps `start`, a value that the grammar found incomplete, for the next chunk.
    fn keep_partial(&mut self, start: &[u8]) -> Result<(), Fault> {
        self.partial.extend_from_slice(start);
        if start.starts_with(b"{") {
            let skipper = self.open_object.insert(Skipper::new(usize::MAX));
            // If its brackets are balanced already, no further input can complete it.
            if skipper.advance(start).is_some() {
                return Err(Fault::Malformed);
            }
        } else if start.len() > BUFFER_BYTES {
            return Err(Fault::Malformed);
        }
        Ok(())
    }
}

/// Where in the JSON of a list the next input belongs.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Before the opening brace.
    Start,
    /// Before a key of the list itself, or its closing brace.
    BetweenMembers,
    /// After the key `metadata`.
    MetadataValue,
    /// After the key `items`.
    ItemsValue,
    /// Inside the array of items.
    BetweenItems,
    /// After any other key.
    IgnoredValue,
    /// After the closing brace.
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

    /// The list's metadata, if the input was a whole list. Anything else must not pass for an empty
    /// list, which would delete every object.
    pub fn finish(self) -> Option<ListMeta> {
        let is_whole = self.place == Place::End && self.has_items;
        if is_whole { self.meta } else { None }
    }
}

impl<F: FnMut(&Projected)> Grammar for Page<'_, F> {
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault> {
        let mut cursor = Cursor::new(input);
        self.has_items |= self.place == Place::ItemsValue;
        self.place = match (self.place, cursor.peek()?) {
            (Place::Start, b'{') => Place::BetweenMembers,

            (Place::BetweenMembers, b',') => Place::BetweenMembers,
            (Place::BetweenMembers, b'}') => Place::End,
            (Place::BetweenMembers, _) => match &*cursor.key()?.decoded()? {
                b"metadata" => Place::MetadataValue,
                b"items" => Place::ItemsValue,
                _ => Place::IgnoredValue,
            },

            (Place::MetadataValue, _) => {
                let json = cursor.value(OBJECT_DEPTH)?;
                self.meta = Some(serde_json::from_slice(json).map_err(|_| Fault::Malformed)?);
                Place::BetweenMembers
            }
            (Place::ItemsValue, b'[') => Place::BetweenItems,
            // A list with no items may have `"items": null`.
            (Place::ItemsValue, b'n') | (Place::IgnoredValue, _) => {
                cursor.skip_value(OBJECT_DEPTH)?;
                Place::BetweenMembers
            }

            (Place::BetweenItems, b',') => Place::BetweenItems,
            (Place::BetweenItems, b']') => Place::BetweenMembers,
            (Place::BetweenItems, _) => {
                self.projector.read(&mut cursor)?;
                (self.on_item)(self.projector.last());
                Place::BetweenItems
            }

            (Place::Start | Place::ItemsValue | Place::End, _) => return Err(Fault::Malformed),
        };
        // The arms for punctuation leave the cursor where it was, and consume that one byte.
        Ok(cursor.at.max(1))
    }

    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault> {
        if self.place != Place::BetweenItems {
            return Err(Fault::Malformed);
        }
        (self.on_item)(self.projector.read_oversized(start));
        Ok(())
    }
}

/// The events of a watch.
pub struct Events<'a, F> {
    pub projector: &'a mut Projector,
    pub on_event: F,
}

/// How much of an event there is to read.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// The event is over the size limit, and breaks off inside its object.
    StartOnly,
}

impl<F: FnMut(WatchEvent<'_>)> Events<'_, F> {
    /// Reads one `{"type": …, "object": …}`, with its members in any order, and returns its length.
    fn read(&mut self, input: &[u8], extent: Extent) -> Result<usize, Fault> {
        let mut cursor = Cursor::new(input);
        cursor.expect(b'{')?;
        let mut event_type = None;
        let mut object_json: Option<&[u8]> = None;
        let mut first = true;
        while cursor.has_next(b'}', &mut first)? {
            match &*cursor.key()?.decoded()? {
                b"type" => event_type = Some(cursor.string()?.decoded()?),
                b"object" if extent == Extent::StartOnly => {
                    self.projector.read_oversized(&input[cursor.at..]);
                    object_json = Some(&[]);
                    break;
                }
                b"object" => {
                    let start = cursor.at;
                    self.projector.read(&mut cursor)?;
                    object_json = Some(&input[start..cursor.at]);
                }
                _ => cursor.skip_value(OBJECT_DEPTH)?,
            }
        }
        let object_json = object_json.ok_or(Fault::Malformed)?;
        let projected = self.projector.last();
        let is_cut_short = extent == Extent::StartOnly;
        let event = match event_type.as_deref().unwrap_or_default() {
            b"ERROR" => WatchEvent::Error(object_json),
            b"DELETED" if is_cut_short && projected.key.is_empty() => WatchEvent::Lost,
            other => match WatchEvent::of_object(other, projected) {
                Some(event) => event,
                None if is_cut_short => WatchEvent::Lost,
                None => return Err(Fault::Malformed),
            },
        };
        (self.on_event)(event);
        Ok(cursor.at)
    }
}

impl<F: FnMut(WatchEvent<'_>)> Grammar for Events<'_, F> {
    fn step(&mut self, input: &[u8]) -> Result<usize, Fault> {
        self.read(input, Extent::Whole)
    }

    fn oversized(&mut self, start: &[u8]) -> Result<(), Fault> {
        match self.read(start, Extent::StartOnly) {
            Ok(_) => Ok(()),
            // No more of this event will come, so an incomplete one is malformed too.
            Err(_) => Err(Fault::Malformed),
        }
    }
}
