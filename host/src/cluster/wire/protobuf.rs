//! Lists and watch events in protobuf.
//!
//! A list is in an envelope, and has its metadata and then its items. A watch event has its length
//! in four bytes before it, and its object in an envelope. Whatever cannot be read here is
//! [`Unfit`], and is asked for again in JSON.

use super::{BUFFER_BYTES, IDLE_BUFFER_BYTES, ListMeta, WatchEvent};
use crate::model::projection::protobuf::read::{Header, bytes_of, first_fields};
use crate::model::projection::protobuf::{self, Decoder, Unfit};
use crate::model::projection::{Fault, Projected, Projector};

/// What an envelope starts with.
const MAGIC: &[u8] = b"k8s\0";
/// The number of the field that has an envelope's content.
const CONTENT: u64 = 2;
const LIST_METADATA: u64 = 1;
const LIST_ITEM: u64 = 2;

/// The message in an envelope.
pub fn unwrapped(envelope: &[u8]) -> Result<&[u8], Unfit> {
    let [_kind, content] = first_fields(envelope.strip_prefix(MAGIC).ok_or(Unfit::Malformed)?)?;
    bytes_of(content)
}

/// The JSON of a `Status` in an envelope.
pub fn status_json(envelope: &[u8]) -> Result<Vec<u8>, Unfit> {
    protobuf::status_json(unwrapped(envelope)?)
}

/// What it takes to project an object from its message.
pub struct Objects<'a> {
    pub decoder: &'a mut Decoder,
    pub projector: &'a mut Projector,
}

impl Objects<'_> {
    pub fn read(&mut self, message: &[u8]) -> Result<&Projected, Unfit> {
        let json = self.decoder.decode(message)?;
        self.projector.project(json).map_err(|_| Unfit::Malformed)
    }
}

/// The bytes that have arrived, and are not yet a whole piece.
#[derive(Default)]
struct Pending(Vec<u8>);

impl Pending {
    /// Calls `step` until it wants more input. It gives the length of the piece that it has read.
    fn feed(
        &mut self,
        chunk: &[u8],
        mut step: impl FnMut(&[u8]) -> Result<Option<usize>, Unfit>,
    ) -> Result<(), Unfit> {
        self.0.extend_from_slice(chunk);
        let mut done = 0;
        while let Some(length) = step(&self.0[done..])? {
            done += length;
        }
        if done > 0 {
            self.0.drain(..done);
            self.0.shrink_to(IDLE_BUFFER_BYTES.max(2 * chunk.len()));
        }
        Ok(())
    }
}

/// The first `length` bytes of `input`, if they have arrived.
fn piece(input: &[u8], length: usize) -> Result<Option<&[u8]>, Unfit> {
    if length > BUFFER_BYTES {
        return Err(Unfit::Value("an object that is over the size limit"));
    }
    Ok(input.get(..length))
}

/// Where in a list the next input belongs.
#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    /// In the envelope, before its content.
    BeforeList,
    /// With the number of bytes that are left of the list.
    InList(usize),
    AfterList,
}

/// One page of a list.
#[derive(Default)]
pub struct Page {
    pending: Pending,
    place: Place,
    meta: Option<ListMeta>,
}

impl Page {
    pub fn feed(
        &mut self,
        chunk: &[u8],
        objects: &mut Objects<'_>,
        mut on_item: impl FnMut(&Projected),
    ) -> Result<(), Unfit> {
        let Self {
            pending,
            place,
            meta,
        } = self;
        pending.feed(chunk, |input| {
            step_in_list(place, input, |number, content| {
                if number == LIST_METADATA {
                    *meta = serde_json::from_slice(&protobuf::list_meta_json(content)?).ok();
                } else if number == LIST_ITEM {
                    on_item(objects.read(content)?);
                }
                Ok(())
            })
        })
    }

    /// The list's metadata, if the input was a whole list. Anything else must not pass for an empty
    /// list, which would delete every object.
    pub fn finish(self) -> Option<ListMeta> {
        self.meta.filter(|_| self.place == Place::AfterList)
    }
}

/// Reads one piece, and returns its length. `on_field` gets each field of the list itself.
fn step_in_list(
    place: &mut Place,
    input: &[u8],
    mut on_field: impl FnMut(u64, &[u8]) -> Result<(), Unfit>,
) -> Result<Option<usize>, Unfit> {
    if *place == Place::Start {
        return match input.get(..MAGIC.len()) {
            None => Ok(None),
            Some(MAGIC) => {
                *place = Place::BeforeList;
                Ok(Some(MAGIC.len()))
            }
            Some(_) => Err(Unfit::Malformed),
        };
    }
    let mut rest = input;
    let header = match Header::take(&mut rest) {
        Ok(header) => header,
        Err(Fault::Incomplete) => return Ok(None),
        Err(Fault::Malformed) => return Err(Unfit::Malformed),
    };
    let header_length = input.len() - rest.len();
    if *place == Place::BeforeList && header.number == CONTENT {
        *place = Place::InList(header.length);
        return Ok(Some(header_length));
    }
    let Some(content) = piece(rest, header.length)? else {
        return Ok(None);
    };
    let length = header_length + content.len();
    if let Place::InList(left) = *place {
        *place = match left.checked_sub(length).ok_or(Unfit::Malformed)? {
            0 => Place::AfterList,
            left => Place::InList(left),
        };
        on_field(header.number, content)?;
    }
    Ok(Some(length))
}

/// The events of a watch.
#[derive(Default)]
pub struct Events {
    pending: Pending,
}

impl Events {
    pub fn is_between_events(&self) -> bool {
        self.pending.0.is_empty()
    }

    pub fn feed(
        &mut self,
        chunk: &[u8],
        objects: &mut Objects<'_>,
        mut on_event: impl FnMut(WatchEvent<'_>),
    ) -> Result<(), Unfit> {
        self.pending.feed(chunk, |input| {
            let Some((length, rest)) = input.split_first_chunk::<4>() else {
                return Ok(None);
            };
            let Some(event) = piece(rest, u32::from_be_bytes(*length) as usize)? else {
                return Ok(None);
            };
            let [event_type, object] = first_fields(event)?;
            let [envelope] = first_fields(bytes_of(object)?)?;
            let envelope = bytes_of(envelope)?;
            match bytes_of(event_type)? {
                b"ERROR" => on_event(WatchEvent::Error(&status_json(envelope)?)),
                other => {
                    let object = objects.read(unwrapped(envelope)?)?;
                    on_event(WatchEvent::of_object(other, object).ok_or(Unfit::Malformed)?);
                }
            }
            Ok(Some(length.len() + event.len()))
        })
    }
}
