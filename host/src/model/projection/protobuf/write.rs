//! Writes the fields of a message that a plan selects, as the server's own JSON has them.
//!
//! Every member and element is written with a comma before it, so that none needs to know if it is
//! the first.

use std::ops::Range;

use super::plan::{Member, Plan, Slot};
use super::read::{Value, bytes_of, first_fields, take_field};
use super::schema::{Empty, Field, Shape, Type};
use super::{Release, Unfit, scalars};

pub struct Writer<'a, 'out> {
    out: &'out mut Vec<u8>,
    release: Release,
    /// The wanted fields of each message that is being written, each with the index of its member.
    found: Vec<(usize, Value<'a>)>,
}

impl<'a, 'out> Writer<'a, 'out> {
    pub fn new(out: &'out mut Vec<u8>, release: Release) -> Self {
        Self {
            out,
            release,
            found: Vec::with_capacity(32),
        }
    }

    pub fn object(&mut self, plan: &Plan, message: &'a [u8]) -> Result<(), Unfit> {
        let start = self.out.len();
        self.out.extend_from_slice(plan.constant.as_bytes());
        self.members(plan, message)?;
        self.enclose(start, *b"{}");
        Ok(())
    }

    /// Puts brackets around what was written since `start`. The first comma becomes the opening one.
    fn enclose(&mut self, start: usize, [open, close]: [u8; 2]) {
        match self.out.get_mut(start) {
            Some(comma) => *comma = open,
            None => self.out.push(open),
        }
        self.out.push(close);
    }

    fn members(&mut self, plan: &Plan, mut message: &'a [u8]) -> Result<(), Unfit> {
        let start = self.found.len();
        while !message.is_empty() {
            let (number, value) = take_field(&mut message)?;
            match plan.slot(number) {
                Slot::Wanted(index) => self.found.push((index, value)),
                Slot::Unknown if plan.is_whole => {
                    return Err(Unfit::UnknownField(format!("{}{number}", plan.path)));
                }
                Slot::Unknown | Slot::Unwanted => {}
            }
        }
        // Protobuf has the fields by their numbers, which is not the order of the JSON.
        self.found[start..].sort_by_key(|(index, _)| *index);
        let (mut next, end) = (start, self.found.len());
        for (index, member) in plan.members.iter().enumerate() {
            let first = next;
            while next < end && self.found[next].0 == index {
                next += 1;
            }
            self.member(member, first..next)?;
        }
        self.found.truncate(start);
        Ok(())
    }

    /// `values` are those of the member in `found`.
    fn member(&mut self, member: &Member, values: Range<usize>) -> Result<(), Unfit> {
        let Field(_, _, shape, _, empty) = *member.field;
        if values.is_empty() {
            if empty == Empty::Null {
                self.out.extend_from_slice(member.key.as_bytes());
                self.out.extend_from_slice(b"null");
            }
            return Ok(());
        }
        let (_, first) = self.found[values.start];
        match shape {
            Shape::One | Shape::Inline if values.len() > 1 => Err(Unfit::Malformed),
            Shape::Inline => self.members(&member.plan, first.bytes()?),
            Shape::One if first.is_zero() && self.hides_zero(member.field) => Ok(()),
            Shape::One => {
                self.out.extend_from_slice(member.key.as_bytes());
                self.value(member, first)
            }
            Shape::List => self.list(member, values),
            Shape::Map => self.map(member, values),
        }
    }

    fn hides_zero(&self, Field(_, _, _, value_type, empty): &Field) -> bool {
        let is_time = matches!(value_type, Type::Time);
        *empty == Empty::Hidden && (!is_time || self.release.hides_unset_times())
    }

    fn list(&mut self, member: &Member, elements: Range<usize>) -> Result<(), Unfit> {
        self.out.extend_from_slice(member.key.as_bytes());
        let start = self.out.len();
        for at in elements {
            self.out.push(b',');
            self.value(member, self.found[at].1)?;
        }
        self.enclose(start, *b"[]");
        Ok(())
    }

    /// The entries come sorted by key, as JSON has them.
    fn map(&mut self, member: &Member, entries: Range<usize>) -> Result<(), Unfit> {
        self.out.extend_from_slice(member.key.as_bytes());
        let start = self.out.len();
        for at in entries {
            let [key, value] = first_fields(self.found[at].1.bytes()?)?;
            let key = bytes_of(key)?;
            if let Some(wanted) = &member.map_keys
                && !wanted.iter().any(|wanted| wanted.as_bytes() == key)
            {
                continue;
            }
            self.out.push(b',');
            scalars::text(self.out, key);
            self.out.push(b':');
            match value {
                Some(value) => self.value(member, value)?,
                None => self.out.extend_from_slice(b"null"),
            }
        }
        self.enclose(start, *b"{}");
        Ok(())
    }

    fn value(&mut self, member: &Member, value: Value<'a>) -> Result<(), Unfit> {
        let Field(_, _, _, value_type, _) = member.field;
        let out = &mut *self.out;
        match value_type {
            Type::Object(_) => self.object(&member.plan, value.bytes()?)?,
            Type::Text => scalars::text(out, value.bytes()?),
            Type::Bool => scalars::plain(out, value.number()? != 0),
            Type::Integer => scalars::plain(out, value.number()? as i64),
            Type::Bytes => scalars::base64(out, value.bytes()?),
            Type::Time => scalars::time(out, value.bytes()?, 0)?,
            Type::MicroTime => scalars::time(out, value.bytes()?, 6)?,
            Type::Quantity => scalars::quantity(out, value.bytes()?)?,
            Type::IntOrText => scalars::int_or_text(out, value.bytes()?)?,
            Type::Json => scalars::raw_json(out, value.bytes()?)?,
        }
        Ok(())
    }
}
