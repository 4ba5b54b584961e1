//! Finding where a JSON value ends, without parsing it.
//!
//! Most of an object is skipped, so this is where ingest spends its time. It looks at 64 bytes at
//! once and checks only quotes and brackets. Each class of byte becomes a `u64` mask, in which bit
//! `n` stands for byte `n` of the block.

use wide::u8x16;

use super::Fault;

const BLOCK: usize = 64;

/// The mask of the bytes in `lane` that equal `byte`.
#[inline(always)]
fn mask_of(lane: u8x16, byte: u8) -> u64 {
    u64::from(lane.simd_eq(u8x16::splat(byte)).to_bitmask())
}

/// Follows one object or array to its end, across any number of chunks.
#[derive(Clone, Default)]
pub struct Skipper {
    depth: usize,
    max_depth: usize,
    too_deep: bool,
    in_string: bool,
    /// The last byte was a backslash that escapes the next.
    escaping: bool,
}

impl Skipper {
    pub fn new(max_depth: usize) -> Self {
        Self {
            max_depth,
            ..Self::default()
        }
    }

    pub fn too_deep(&self) -> bool {
        self.too_deep
    }

    /// Reads the next chunk; the first chunk must start with the opening bracket. If the value ends
    /// in this chunk, returns how many of `bytes` belong to it.
    #[inline]
    pub fn advance(&mut self, bytes: &[u8]) -> Option<usize> {
        let (blocks, tail) = bytes.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if let Some(end) = self.scan_block(block, BLOCK) {
                return Some(index * BLOCK + end);
            }
        }
        if tail.is_empty() {
            return None;
        }
        let mut padded = [b' '; BLOCK];
        padded[..tail.len()].copy_from_slice(tail);
        self.scan_block(&padded, tail.len())
            .map(|end| blocks.len() * BLOCK + end)
    }

    /// As `advance`, for one block. Its first `len` bytes are input, and the rest is padding.
    #[inline(always)]
    fn scan_block(&mut self, block: &[u8; BLOCK], len: usize) -> Option<usize> {
        let (mut quotes, mut opens, mut closes) = (0, 0, 0);
        let mut any_backslash = u8x16::splat(0);
        let lanes = block.as_chunks::<16>().0;
        for (index, lane) in lanes.iter().enumerate() {
            let lane = u8x16::from_array(*lane);
            // Square and curly brackets differ in this one bit.
            let folded = lane | u8x16::splat(0x20);
            quotes |= mask_of(lane, b'"') << (index * 16);
            opens |= mask_of(folded, b'{') << (index * 16);
            closes |= mask_of(folded, b'}') << (index * 16);
            any_backslash |= lane.simd_eq(u8x16::splat(b'\\'));
        }
        if self.escaping || any_backslash.to_bitmask() != 0 {
            // Backslashes are rare, so their mask is only built when there is one.
            let backslashes = lanes.iter().rev().fold(0, |bits, lane| {
                bits << 16 | mask_of(u8x16::from_array(*lane), b'\\')
            });
            quotes &= !self.escaped(backslashes, len);
        }

        // A byte is in a string if an odd number of quotes come before it. The shifts XOR each bit
        // with all the bits below it, which gives that parity.
        let mut strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        // Inverts the mask, without a branch, if the block began inside a string.
        strings ^= 0u64.wrapping_sub(u64::from(self.in_string));
        self.in_string = strings >> 63 == 1;

        let mut brackets = (opens | closes) & !strings;
        while brackets != 0 {
            let at = brackets.trailing_zeros();
            // Adds one or takes one away, without a branch: the order of brackets is unpredictable.
            let is_opening = ((opens >> at) & 1) as usize;
            self.depth = (self.depth + 2 * is_opening).saturating_sub(1);
            if self.depth == 0 {
                return Some(at as usize + 1);
            }
            self.too_deep |= self.depth > self.max_depth;
            // Clears the lowest bit, which is this bracket.
            brackets &= brackets - 1;
        }
        None
    }

    /// The mask of the bytes in this block that a backslash escapes.
    #[inline]
    fn escaped(&mut self, mut backslashes: u64, len: usize) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.escaping));
        backslashes &= !escaped;
        while backslashes != 0 {
            let at = backslashes.trailing_zeros();
            self.escaping = at as usize + 1 == len;
            // The next byte is escaped. If that is a backslash too, it escapes nothing itself.
            escaped |= 0b10 << at;
            backslashes &= !(0b11 << at);
        }
        escaped
    }
}

/// A position in JSON text.
pub struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    /// Some value that was skipped had more levels than it may.
    pub too_deep: bool,
    /// [`Cursor::text_of`] met a string that is not Unicode text, such as half a surrogate pair.
    pub met_broken_text: bool,
}

/// A JSON string as it was written, quotes included.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub raw: &'a [u8],
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    /// Whether it is only its two quotes.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.raw.len() <= 2
    }

    #[inline]
    pub fn decoded(self) -> Result<std::borrow::Cow<'a, [u8]>, Fault> {
        if self.has_escapes {
            let text: String = serde_json::from_slice(self.raw).map_err(|_| Fault::Malformed)?;
            return Ok(text.into_bytes().into());
        }
        Ok(self.raw[1..self.raw.len() - 1].into())
    }
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            too_deep: false,
            met_broken_text: false,
        }
    }

    /// What `quoted` says. One that is not text reads as it was written, so that the rest of its
    /// object can still be stepped over.
    #[inline]
    pub fn text_of<'q>(&mut self, quoted: Quoted<'q>) -> std::borrow::Cow<'q, [u8]> {
        quoted.decoded().unwrap_or_else(|_| {
            self.met_broken_text = true;
            quoted.raw[1..quoted.raw.len() - 1].into()
        })
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Fault> {
        loop {
            match *self.bytes.get(self.at).ok_or(Fault::Incomplete)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        if self.peek()? != byte {
            return Err(Fault::Malformed);
        }
        self.at += 1;
        Ok(())
    }

    /// Steps to the next member of a container that ends with `close`, or past its end.
    ///
    /// `first` must start as true for each container. It records that no comma is due yet.
    #[inline(always)]
    pub fn has_next(&mut self, close: u8, first: &mut bool) -> Result<bool, Fault> {
        if self.peek()? == close {
            self.at += 1;
            return Ok(false);
        }
        if !std::mem::take(first) {
            self.expect(b',')?;
        }
        Ok(true)
    }

    /// Reads a member's key and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Quoted<'a>, Fault> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Reads a string, searching 16 bytes at a time for its next quote or backslash.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Quoted<'a>, Fault> {
        self.expect(b'"')?;
        let start = self.at - 1;
        let mut has_escapes = false;
        loop {
            let rest = self.bytes.get(self.at..).ok_or(Fault::Incomplete)?;
            if let Some(lane) = rest.first_chunk::<16>() {
                let lane = u8x16::from_array(*lane);
                let stops = (lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\')))
                    .to_bitmask();
                if stops == 0 {
                    self.at += 16;
                    continue;
                }
                self.at += stops.trailing_zeros() as usize;
            } else {
                self.at += memchr::memchr2(b'"', b'\\', rest).ok_or(Fault::Incomplete)?;
            }
            if self.bytes[self.at] == b'"' {
                self.at += 1;
                return Ok(Quoted {
                    raw: &self.bytes[start..self.at],
                    has_escapes,
                });
            }
            has_escapes = true;
            self.at += 2;
        }
    }

    /// As `value`, where the text is not needed.
    #[inline(always)]
    pub fn skip_value(&mut self, max_depth: usize) -> Result<(), Fault> {
        self.value(max_depth)?;
        Ok(())
    }

    /// Steps over one value that may have `max_depth` levels, and returns its text.
    #[inline]
    pub fn value(&mut self, max_depth: usize) -> Result<&'a [u8], Fault> {
        let first = self.peek()?;
        let rest = &self.bytes[self.at..];
        let len = match first {
            b'"' => return Ok(self.string()?.raw),
            b'{' | b'[' => {
                let mut skipper = Skipper::new(max_depth);
                let len = skipper.advance(rest).ok_or(Fault::Incomplete)?;
                self.too_deep |= skipper.too_deep();
                len
            }
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => {
                let is_in_literal =
                    |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
                rest.iter()
                    .position(|byte| !is_in_literal(byte))
                    .ok_or(Fault::Incomplete)?
            }
            _ => return Err(Fault::Malformed),
        };
        self.at += len;
        Ok(&rest[..len])
    }
}
