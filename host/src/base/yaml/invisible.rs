//! Characters that look like a space, or like nothing, and that YAML takes for letters. They come
//! with text that is copied from a web page or a chat.

use super::{Error, Position};

pub fn is_invisible(c: char) -> bool {
    (c.is_whitespace() && !c.is_ascii()) || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

/// What to tell whoever has to find `c`.
pub fn describe(c: char) -> String {
    let name = match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        _ => "an invisible character",
    };
    format!("{name} (U+{:04X})", u32::from(c))
}

fn advice(c: char) -> String {
    format!(
        "{} is no space to YAML or JSON: type a plain one, or quote text that is meant to have it",
        describe(c)
    )
}

/// Refuses an unquoted scalar that has one where a space would have ended it: at either end, or
/// after the `-` of an item or the `:` of a key.
pub(super) fn check_plain(text: &str, at: Position) -> Result<(), Error> {
    let found = text.char_indices().find(|&(offset, c)| {
        let before = &text[..offset];
        let is_last = offset + c.len_utf8() == text.len();
        is_invisible(c) && (is_last || matches!(before, "" | "-") || before.ends_with(':'))
    });
    let Some((offset, c)) = found else {
        return Ok(());
    };
    let column = at.column + text[..offset].chars().count();
    Err(Error::new(Position { column, ..at }, advice(c)))
}

/// Adds to a syntax error in `text` the first such character near it. A parser may notice a line
/// or two later that something is wrong.
pub fn explain(mut error: Error, text: &str) -> Error {
    let lines = (1..).zip(text.lines());
    let mut near = lines.skip(error.at.line.saturating_sub(3)).take(3);
    let found = near.find_map(|(number, line)| {
        let c = line.chars().find(|c| is_invisible(*c))?;
        Some((number, c))
    });
    if let Some((number, c)) = found {
        error.message += &format!("; on line {number}, {}", advice(c));
    }
    error
}
