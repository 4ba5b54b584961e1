//! Stepping through the fields of a protobuf message. A field is passed over by its length.

use super::Unfit;
use crate::model::projection::Fault;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn number(self) -> Result<u64, Unfit> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Bytes(_) => Err(Unfit::Malformed),
        }
    }

    pub fn bytes(self) -> Result<&'a [u8], Unfit> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Unfit::Malformed),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Number(0) | Self::Bytes([]))
    }
}

/// What comes before a field's content.
#[derive(Clone, Copy)]
pub struct Header {
    pub number: u64,
    /// The value itself, if it is a variable-length number.
    value: Option<u64>,
    /// How many bytes of content follow.
    pub length: usize,
}

#[inline(always)]
fn varint(input: &mut &[u8]) -> Result<u64, Fault> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first().ok_or(Fault::Incomplete)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Fault::Malformed)
}

impl Header {
    /// Takes it from the start of `input`.
    #[inline(always)]
    pub fn take(input: &mut &[u8]) -> Result<Self, Fault> {
        let tag = varint(input)?;
        let (value, length) = match tag & 7 {
            0 => (Some(varint(input)?), 0),
            1 => (None, 8),
            2 => (None, varint(input)?),
            5 => (None, 4),
            _ => return Err(Fault::Malformed),
        };
        Ok(Self {
            number: tag >> 3,
            value,
            length: usize::try_from(length).map_err(|_| Fault::Malformed)?,
        })
    }
}

/// Takes a field from the start of `message`, and returns its number and its value.
#[inline(always)]
pub fn take_field<'a>(message: &mut &'a [u8]) -> Result<(u64, Value<'a>), Unfit> {
    let header = Header::take(message).map_err(|_| Unfit::Malformed)?;
    let content = message.split_off(..header.length).ok_or(Unfit::Malformed)?;
    let value = header.value.map_or(Value::Bytes(content), Value::Number);
    Ok((header.number, value))
}

/// The fields with the numbers 1 to `N` of a small message.
pub fn first_fields<const N: usize>(mut message: &[u8]) -> Result<[Option<Value<'_>>; N], Unfit> {
    let mut values = [None; N];
    while !message.is_empty() {
        let (number, value) = take_field(&mut message)?;
        if (1..=N as u64).contains(&number) {
            values[number as usize - 1] = Some(value);
        }
    }
    Ok(values)
}

/// An absent field is empty.
pub fn bytes_of(value: Option<Value<'_>>) -> Result<&[u8], Unfit> {
    value.map_or(Ok(&[]), Value::bytes)
}

/// An absent field is zero. A negative number has 64 bits, whatever its type.
pub fn integer_of(value: Option<Value<'_>>) -> Result<i64, Unfit> {
    Ok(value.map_or(Ok(0), Value::number)? as i64)
}
