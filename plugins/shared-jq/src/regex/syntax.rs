//! Reads a pattern into a tree. The errors have Oniguruma's words.

use std::rc::Rc;

use super::class::{self, Class, Item};
use super::{Error, Options, Result};

/// Reading and compiling recurse once for each level, and the sandbox's stack is small.
const MAX_DEPTH: usize = 100;
const MAX_COUNT: usize = 100_000;
const UNSUPPORTED: Error = Error("this syntax is not supported");
const UNCLOSED_GROUP: Error = Error("end pattern with unmatched parenthesis");
const UNCLOSED_CLASS: Error = Error("premature end of char-class");
const TOO_DEEP: Error = Error("parse depth limit over");

pub enum Node {
    Character(char),
    Class(Rc<Class>),
    Place(Place),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Group(usize, Box<Node>),
    Repeat(Box<Node>, Repeat),
    /// Matches as its content first does, and never in another way.
    Atomic(Box<Node>),
    Look(Box<Node>, Look),
    BackReference {
        group: usize,
        ignore_case: bool,
    },
    /// `\K`, which leaves what came before it out of the match.
    Restart,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Start,
    End,
    EndOrFinalNewline,
    LineStart,
    LineEnd,
    WordBoundary,
    NoWordBoundary,
}

#[derive(Clone, Copy)]
pub struct Repeat {
    pub least: usize,
    pub most: Option<usize>,
    pub is_lazy: bool,
}

#[derive(Clone, Copy)]
pub struct Look {
    pub is_behind: bool,
    pub is_negated: bool,
}

/// Returns the tree, and the name of each group.
pub fn parse(pattern: &str, options: Options) -> Result<(Node, Vec<Option<Rc<str>>>)> {
    let mut parser = Parser {
        rest: pattern,
        options,
        names: Vec::new(),
        depth: 0,
    };
    let tree = parser.choice()?;
    if !parser.rest.is_empty() {
        return Err(Error("unmatched close parenthesis"));
    }
    Ok((tree, parser.names))
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    names: Vec<Option<Rc<str>>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, text: &str) -> bool {
        let rest = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Returns the text before `end`, and steps over both.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn skip_comments(&mut self) -> Result<()> {
        loop {
            if self.options.extended {
                self.rest = self.rest.trim_ascii_start();
            }
            if self.options.extended && self.eat("#") {
                self.rest = self.rest.trim_start_matches(|it| it != '\n');
            } else if self.eat("(?#") {
                self.until(")").ok_or(Error("end pattern in group"))?;
            } else {
                return Ok(());
            }
        }
    }

    fn choice(&mut self) -> Result<Node> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("|") {
            let mut sequence = Vec::new();
            self.skip_comments()?;
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
                let atom = if self.eat(r"\Q") {
                    // A quantifier after `\E` repeats only the last character.
                    let mut characters = self.quoted();
                    let last = characters.pop();
                    sequence.append(&mut characters);
                    last.unwrap_or(Node::Sequence(Vec::new()))
                } else {
                    self.atom()?
                };
                sequence.push(self.repeated(atom)?);
            }
            branches.push(Node::Sequence(sequence));
        }
        self.depth -= 1;
        Ok(Node::Choice(branches))
    }

    /// Reads the plain characters between `\Q` and `\E`.
    fn quoted(&mut self) -> Vec<Node> {
        let text = (self.until(r"\E")).unwrap_or_else(|| std::mem::take(&mut self.rest));
        Vec::from_iter(text.chars().map(|it| self.node_of(Item::Range(it, it))))
    }

    /// Applies the quantifiers that follow `node`.
    fn repeated(&mut self, mut node: Node) -> Result<Node> {
        for _ in self.depth..=MAX_DEPTH {
            self.skip_comments()?;
            let Some((least, most)) = self.quantifier()? else {
                return Ok(node);
            };
            if matches!(node, Node::Place(_)) {
                return Err(Error("target of repeat operator is invalid"));
            }
            let is_lazy = self.eat("?");
            let repeat = Repeat {
                least,
                most,
                is_lazy,
            };
            node = Node::Repeat(Box::new(node), repeat);
            if !is_lazy && self.eat("+") {
                node = Node::Atomic(Box::new(node));
            }
        }
        Err(TOO_DEEP)
    }

    fn quantifier(&mut self) -> Result<Option<(usize, Option<usize>)>> {
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(bounds));
            }
        }
        // A brace that starts no count is an ordinary character.
        let Some((least, most, rest)) = counts(self.rest) else {
            return Ok(None);
        };
        if most.unwrap_or(least).max(least) > MAX_COUNT {
            return Err(Error("too big number for repeat range"));
        }
        if most.is_some_and(|most| most < least) {
            return Err(Error("upper is smaller than lower in repeat range"));
        }
        self.rest = rest;
        Ok(Some((least, most)))
    }

    fn atom(&mut self) -> Result<Node> {
        if self.quantifier()?.is_some() {
            return Err(Error("target of repeat operator is not specified"));
        }
        Ok(match self.next().ok_or(UNCLOSED_GROUP)? {
            '(' => self.group()?,
            '[' => self.class()?,
            '\\' => self.escape()?,
            '.' if self.options.dot_matches_newline => self.node_of(Item::Is(|_| true)),
            '.' => self.node_of(Item::Is(|it| it != '\n')),
            '^' if self.options.multi_line => Node::Place(Place::LineStart),
            '^' => Node::Place(Place::Start),
            '$' if self.options.multi_line => Node::Place(Place::LineEnd),
            '$' => Node::Place(Place::EndOrFinalNewline),
            other => self.node_of(Item::Range(other, other)),
        })
    }

    fn node_of(&self, item: Item) -> Node {
        match item {
            Item::Range(only, _) if !self.options.ignore_case => Node::Character(only),
            _ => self.class_of(vec![item], false),
        }
    }

    fn class_of(&self, items: Vec<Item>, is_negated: bool) -> Node {
        Node::Class(Rc::new(Class {
            items,
            is_negated,
            ignore_case: self.options.ignore_case,
        }))
    }

    fn group(&mut self) -> Result<Node> {
        if !self.eat("?") {
            return self.capture(None);
        }
        for opener in ["=", "!", "<=", "<!"] {
            if self.eat(opener) {
                let look = Look {
                    is_behind: opener.starts_with('<'),
                    is_negated: opener.ends_with('!'),
                };
                return Ok(Node::Look(self.group_body()?, look));
            }
        }
        for (opener, closer) in [("<", ">"), ("'", "'")] {
            if self.eat(opener) {
                let name = self.until(closer).ok_or(UNCLOSED_GROUP)?;
                if !name.starts_with(|it: char| it.is_alphabetic() || it == '_') {
                    return Err(Error("invalid group name"));
                }
                return self.capture(Some(name));
            }
        }
        if self.eat(">") {
            return Ok(Node::Atomic(self.group_body()?));
        }
        self.options_group()
    }

    fn capture(&mut self, name: Option<&str>) -> Result<Node> {
        self.names.push(name.map(Rc::from));
        Ok(Node::Group(self.names.len(), self.group_body()?))
    }

    fn group_body(&mut self) -> Result<Box<Node>> {
        let outer = self.options;
        let body = self.choice()?;
        self.options = outer;
        if !self.eat(")") {
            return Err(UNCLOSED_GROUP);
        }
        Ok(Box::new(body))
    }

    /// Reads the end of `(?i:…)`, or of `(?i)`, which holds to the end of the group around it.
    fn options_group(&mut self) -> Result<Node> {
        let outer = self.options;
        let mut is_on = true;
        loop {
            match self.next().ok_or(Error("end pattern in group"))? {
                '-' => is_on = false,
                'i' => self.options.ignore_case = is_on,
                'x' => self.options.extended = is_on,
                's' => self.options.dot_matches_newline = is_on,
                'm' => self.options.multi_line = is_on,
                ')' => return Ok(Node::Sequence(Vec::new())),
                ':' => break,
                _ => return Err(Error("undefined group option")),
            }
        }
        let body = self.group_body()?;
        self.options = outer;
        Ok(*body)
    }

    /// Reads what follows a backslash outside a class.
    fn escape(&mut self) -> Result<Node> {
        let ignore_case = self.options.ignore_case;
        let letter = self.next().ok_or(Error("end pattern at escape"))?;
        Ok(match letter {
            'A' => Node::Place(Place::Start),
            'z' => Node::Place(Place::End),
            'Z' => Node::Place(Place::EndOrFinalNewline),
            'b' => Node::Place(Place::WordBoundary),
            'B' => Node::Place(Place::NoWordBoundary),
            'K' => Node::Restart,
            'N' => self.node_of(Item::Is(|it| it != '\n')),
            'k' if self.eat("<") => {
                let name = self.until(">");
                let at = (self.names.iter()).rposition(|it| it.is_some() && it.as_deref() == name);
                let group = at.ok_or(Error("undefined name reference"))? + 1;
                Node::BackReference { group, ignore_case }
            }
            '1'..='9' if !self.rest.starts_with(|it: char| it.is_ascii_digit()) => {
                let group = letter as usize - '0' as usize;
                Node::BackReference { group, ignore_case }
            }
            'G' | 'O' | 'R' | 'X' | 'Y' | 'g' | 'k' | 'y' => return Err(UNSUPPORTED),
            _ => {
                let item = self.escaped_item(letter)?;
                self.node_of(item)
            }
        })
    }

    /// Reads the escapes that mean the same inside and outside a class.
    fn escaped_item(&mut self, letter: char) -> Result<Item> {
        let test = match letter.to_ascii_lowercase() {
            'd' => char::is_numeric,
            's' => char::is_whitespace,
            'w' => class::is_word,
            'p' if self.eat("{") => (self.until("}").and_then(class::named))
                .ok_or(Error("invalid character property name"))?,
            _ => return self.escaped_character(letter).map(|it| Item::Range(it, it)),
        };
        Ok(if letter.is_ascii_lowercase() {
            Item::Is(test)
        } else {
            Item::IsNot(test)
        })
    }

    fn escaped_character(&mut self, letter: char) -> Result<char> {
        let code = match letter {
            'a' => Some(0x07),
            'b' => Some(0x08),
            'e' => Some(0x1b),
            'f' => Some(0x0c),
            'n' => Some(0x0a),
            'r' => Some(0x0d),
            't' => Some(0x09),
            'x' if self.eat("{") => {
                (self.until("}")).and_then(|it| u32::from_str_radix(it, 16).ok())
            }
            'x' => Some(self.two_digits(16)),
            '0' => Some(self.two_digits(8)),
            '1'..='9' | 'Q' | 'c' | 'o' => return Err(UNSUPPORTED),
            other => Some(other.into()),
        };
        (code.and_then(char::from_u32)).ok_or(Error("invalid code point value"))
    }

    /// Reads two digits, or as many as there are.
    fn two_digits(&mut self, radix: u32) -> u32 {
        let mut code = 0;
        for digit in self.rest.chars().take(2).map_while(|it| it.to_digit(radix)) {
            code = code * radix + digit;
            self.next();
        }
        code
    }

    fn class(&mut self) -> Result<Node> {
        let is_negated = self.eat("^");
        let mut items = Vec::new();
        // A `]` that comes first is an ordinary character.
        while items.is_empty() || !self.eat("]") {
            let mut item = self.class_item()?;
            if let Item::Range(first, _) = item
                && !self.rest.starts_with("-]")
                && self.eat("-")
            {
                item = match self.class_item()? {
                    Item::Range(last, _) if first <= last => Item::Range(first, last),
                    Item::Range(..) => return Err(Error("empty range in char class")),
                    _ => return Err(Error("char-class value at end of range")),
                };
            }
            items.push(item);
        }
        Ok(self.class_of(items, is_negated))
    }

    fn class_item(&mut self) -> Result<Item> {
        if self.rest.contains(":]") && self.eat("[:") {
            let is_negated = self.eat("^");
            let test = (self.until(":]").and_then(class::named))
                .ok_or(Error("invalid POSIX bracket type"))?;
            return Ok(if is_negated {
                Item::IsNot(test)
            } else {
                Item::Is(test)
            });
        }
        match self.next().ok_or(UNCLOSED_CLASS)? {
            '\\' => {
                let letter = self.next().ok_or(UNCLOSED_CLASS)?;
                self.escaped_item(letter)
            }
            other => Ok(Item::Range(other, other)),
        }
    }
}

/// Reads `{2}`, `{2,}` or `{2,5}` at the start of `text`. Also returns what follows it.
fn counts(text: &str) -> Option<(usize, Option<usize>, &str)> {
    let (inside, rest) = text.strip_prefix('{')?.split_once('}')?;
    // `parse` would take a sign.
    if inside.contains('+') {
        return None;
    }
    let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
    let most = match most {
        "" => None,
        digits => Some(digits.parse().ok()?),
    };
    Some((least.parse().ok()?, most, rest))
}
