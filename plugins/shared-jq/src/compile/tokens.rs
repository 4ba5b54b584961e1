//! A cursor over jaq-core's tokens.
//!
//! The tokens form a tree. What stands in brackets is one `Tok::Block`, whose last token is the
//! closing bracket. The text of every token is a slice of the code.

use jaq_core::load::Arena;
use jaq_core::load::lex::{self, Lexer, Tok};

use super::Refusal;

pub type Token<'s> = lex::Token<&'s str>;

pub fn lex(code: &str) -> Result<Vec<Token<'_>>, Refusal> {
    Lexer::new(code)
        .lex()
        .map_err(|errors| match errors.first() {
            Some((expected, found)) => syntax_error(code, expected.as_str(), found),
            None => syntax_error(code, "token", ""),
        })
}

/// `found` is a slice of `code`, and is empty at its end.
fn syntax_error(code: &str, expected: &str, found: &str) -> Refusal {
    let before = text_before(code, found);
    let line = before.matches('\n').count() + 1;
    let character = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
    Refusal::Syntax {
        expected: expected.to_owned(),
        position: (!found.is_empty()).then_some((line, character)),
    }
}

fn text_before<'s>(code: &'s str, slice: &str) -> &'s str {
    let offset = slice.as_ptr().addr().wrapping_sub(code.as_ptr().addr());
    code.get(..offset).unwrap_or(code)
}

#[derive(Clone, Copy)]
pub struct Tokens<'s, 't> {
    code: &'s str,
    /// Holds the text of what the syntax tree has and the code lacks.
    arena: &'s Arena,
    rest: &'t [Token<'s>],
    /// The bracket after `rest`. It is empty at the top level.
    closer: &'s str,
}

impl<'s, 't> Tokens<'s, 't> {
    pub fn new(code: &'s str, arena: &'s Arena, tokens: &'t [Token<'s>]) -> Self {
        Self {
            code,
            arena,
            rest: tokens,
            closer: "",
        }
    }

    pub fn keep(&self, text: String) -> &'s str {
        self.arena.alloc(text)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The text of the token that is `ahead` tokens after the next, or else nothing.
    pub fn text(&self, ahead: usize) -> &'s str {
        self.rest.get(ahead).map_or("", |token| token.0)
    }

    pub fn kind(&self, ahead: usize) -> Option<&'t Tok<&'s str>> {
        self.rest.get(ahead).map(|token| &token.1)
    }

    /// The line of the next token, counted from 1.
    pub fn line(&self) -> usize {
        text_before(self.code, self.text(0)).split('\n').count()
    }

    /// Whether the code from the next token on starts with `text`, which may span tokens.
    pub fn is_next(&self, text: &str) -> bool {
        let start = text_before(self.code, self.text(0)).len();
        !self.is_empty() && self.code[start..].starts_with(text)
    }

    /// Steps over the next token, and returns its text.
    pub fn advance(&mut self) -> &'s str {
        self.rest.split_off_first().map_or("", |token| token.0)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.text(0) == text;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub fn expect(&mut self, text: &'static str) -> Result<(), Refusal> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    pub fn expected(&self, what: &str) -> Refusal {
        let found = self.rest.first().map_or(self.closer, |token| token.0);
        syntax_error(self.code, what, found)
    }

    /// If the next token is a block that starts with `opener`, steps over it and returns its inside.
    pub fn block(&mut self, opener: char) -> Option<Self> {
        let token = self.rest.first()?;
        if !token.0.starts_with(opener) {
            return None;
        }
        self.advance();
        Some(self.inside(token))
    }

    pub fn inside(&self, block: &'t Token<'s>) -> Self {
        let (closer, rest) = match &block.1 {
            Tok::Block(tokens) if let Some((last, rest)) = tokens.split_last() => (last.0, rest),
            _ => ("", [].as_slice()),
        };
        Self {
            rest,
            closer,
            ..*self
        }
    }

    /// Leaves out the last token, if it is `text`.
    pub fn without_last(self, text: &str) -> Self {
        match self.rest.split_last() {
            Some((last, rest)) if last.0 == text => Self { rest, ..self },
            _ => self,
        }
    }

    /// Reads all that is left with `read`.
    pub fn whole<T>(mut self, read: fn(&mut Self) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let result = read(&mut self)?;
        if !self.is_empty() {
            return Err(self.expected("nothing more"));
        }
        Ok(result)
    }

    /// Reads all that is left as one or more items with `separator` between them.
    pub fn list<T>(
        mut self,
        separator: &'static str,
        read: fn(&mut Self) -> Result<T, Refusal>,
    ) -> Result<Vec<T>, Refusal> {
        let mut items = vec![read(&mut self)?];
        while !self.is_empty() {
            self.expect(separator)?;
            items.push(read(&mut self)?);
        }
        Ok(items)
    }
}
