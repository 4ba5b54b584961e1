//! Reads JSON. Unlike serde_json, it keeps the digits of each number.

use std::fmt;
use std::rc::Rc;

use super::{Members, Number, Val};

/// Reading recurses once for each level, and the sandbox's stack is small. The host delivers no
/// object that is deeper than 256 levels.
const MAX_DEPTH: usize = 512;

/// Why a text is not JSON. It quotes none of the text.
#[derive(Debug)]
pub struct JsonError {
    expected: &'static str,
    offset: usize,
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expected {} at byte {}", self.expected, self.offset + 1)
    }
}

impl std::error::Error for JsonError {}

/// Reads one JSON value, such as an expression's input.
pub fn parse(json: &str) -> Result<Val, JsonError> {
    let mut reader = Reader {
        text: json.strip_prefix('\u{feff}').unwrap_or(json),
        at: 0,
        members: Vec::new(),
    };
    let value = reader.value(0)?;
    match reader.peek() {
        None => Ok(value),
        Some(_) => Err(reader.expected("the end")),
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    /// The members of the objects that are still open. They wait here so that each map is
    /// allocated once, at its final size.
    members: Vec<(Rc<str>, Val)>,
}

impl<'a> Reader<'a> {
    fn expected(&self, expected: &'static str) -> JsonError {
        JsonError {
            expected,
            offset: self.at,
        }
    }

    /// Steps over white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// `is_end` must accept only ASCII, so that the text is cut between characters.
    fn take_until(&mut self, is_end: impl Fn(u8) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let length = rest.bytes().position(is_end).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn value(&mut self, depth: usize) -> Result<Val, JsonError> {
        match self.peek() {
            Some(b'"') => self.string().map(Val::String),
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(self.expected("less nesting")),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.array(depth + 1),
            _ => match self.take_until(|byte| matches!(byte, 0..=b' ' | b',' | b']' | b'}')) {
                "null" => Ok(Val::Null),
                "true" => Ok(Val::Bool(true)),
                "false" => Ok(Val::Bool(false)),
                word => Number::parse(word)
                    .map(Val::Number)
                    .ok_or_else(|| self.expected("a JSON value")),
            },
        }
    }

    fn array(&mut self, depth: usize) -> Result<Val, JsonError> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.eat(b']') {
            if !items.is_empty() && !self.eat(b',') {
                return Err(self.expected("a comma or the end of the array"));
            }
            items.push(self.value(depth)?);
        }
        Ok(items.into())
    }

    fn object(&mut self, depth: usize) -> Result<Val, JsonError> {
        self.at += 1;
        let first = self.members.len();
        while !self.eat(b'}') {
            if self.members.len() > first && !self.eat(b',') {
                return Err(self.expected("a comma or the end of the object"));
            }
            let key = self.string()?;
            if !self.eat(b':') {
                return Err(self.expected("a colon"));
            }
            let value = self.value(depth)?;
            self.members.push((key, value));
        }
        Ok(Members::from_iter(self.members.drain(first..)).into())
    }

    fn string(&mut self) -> Result<Rc<str>, JsonError> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let mut unescaped = String::new();
        loop {
            let plain = self.take_until(|byte| matches!(byte, b'"' | b'\\' | 0..b' '));
            match self.text.as_bytes().get(self.at) {
                Some(b'"') => {
                    self.at += 1;
                    if unescaped.is_empty() {
                        return Ok(plain.into());
                    }
                    return Ok((unescaped + plain).into());
                }
                Some(b'\\') => {
                    unescaped.push_str(plain);
                    unescaped.push(self.escape().ok_or_else(|| self.expected("an escape"))?);
                }
                _ => return Err(self.expected("a closing quote")),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let character = match *self.text.as_bytes().get(self.at + 1)? {
            byte @ (b'"' | b'\\' | b'/') => char::from(byte),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            _ => return self.unicode_escape(),
        };
        self.at += 2;
        Some(character)
    }

    /// As in jq, half a surrogate pair is an error if it is the first half, and U+FFFD otherwise.
    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        if (0xd800..0xdc00).contains(&first) {
            return char::decode_utf16([first, self.code_unit()?]).next()?.ok();
        }
        Some(char::from_u32(first.into()).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.text.get(self.at..self.at + 6)?.strip_prefix("\\u")?;
        if digits.starts_with('+') {
            return None;
        }
        self.at += 6;
        u16::from_str_radix(digits, 16).ok()
    }
}
