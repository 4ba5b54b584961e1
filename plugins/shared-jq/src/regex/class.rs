//! Sets of characters, such as `[a-z]`, `\d` and `[[:alpha:]]`.

pub type Test = fn(char) -> bool;

#[derive(Clone)]
pub enum Item {
    Range(char, char),
    Is(Test),
    IsNot(Test),
}

#[derive(Clone)]
pub struct Class {
    pub items: Vec<Item>,
    pub is_negated: bool,
    pub ignore_case: bool,
}

impl Class {
    pub fn contains(&self, character: char) -> bool {
        let is_listed = self.lists(character)
            || self.ignore_case && (self.lists(lower(character)) || self.lists(upper(character)));
        is_listed != self.is_negated
    }

    fn lists(&self, character: char) -> bool {
        self.items.iter().any(|item| match item {
            Item::Range(first, last) => (*first..=*last).contains(&character),
            Item::Is(test) => test(character),
            Item::IsNot(test) => !test(character),
        })
    }
}

pub fn lower(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_lowercase();
    }
    only(character.to_lowercase()).unwrap_or(character)
}

fn upper(character: char) -> char {
    if character.is_ascii() {
        return character.to_ascii_uppercase();
    }
    only(character.to_uppercase()).unwrap_or(character)
}

fn only(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    characters.next().filter(|_| characters.len() == 0)
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The set of `[[:name:]]` or `\p{name}`.
pub fn named(name: &str) -> Option<Test> {
    Some(match name.to_ascii_lowercase().as_str() {
        "alpha" | "l" | "letter" => char::is_alphabetic,
        "upper" | "lu" => char::is_uppercase,
        "lower" | "ll" => char::is_lowercase,
        "digit" | "n" | "nd" => char::is_numeric,
        "alnum" => char::is_alphanumeric,
        "word" => is_word,
        "space" => char::is_whitespace,
        "cntrl" => char::is_control,
        "blank" => |it| it == ' ' || it == '\t',
        "ascii" => |it| it.is_ascii(),
        "xdigit" => |it| it.is_ascii_hexdigit(),
        "punct" => |it| it.is_ascii_punctuation(),
        "print" => |it| !it.is_control(),
        "graph" => |it| !it.is_control() && !it.is_whitespace(),
        _ => return None,
    })
}
