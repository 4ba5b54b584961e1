//! Showing text that someone else wrote.

use std::borrow::Cow;

use super::limits;

/// Whether a terminal or a line reader would act on `c` instead of showing it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let needs_escape = |c| is_unprintable(c) && !kept.contains(&c);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out.into()
}

/// `text` as one line that cannot forge another or drive a terminal.
pub fn line(text: &str) -> Cow<'_, str> {
    escape(text, &[])
}

/// `text` with its line breaks and tabs, and with all else that could drive a terminal escaped.
pub fn block(text: &str) -> Cow<'_, str> {
    escape(text, &['\n', '\t'])
}

/// `text` as one escaped line, cut to the length that a log line or a status may have.
pub fn message(text: &str) -> String {
    let end = text.floor_char_boundary(limits::MESSAGE_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", line(&text[..end]))
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A limit in bytes, as the docs write it.
pub fn size(bytes: usize) -> String {
    if bytes.is_multiple_of(limits::MIB) {
        format!("{} MiB", bytes / limits::MIB)
    } else {
        format!("{bytes} bytes")
    }
}

/// An error and its sources on one line, without the repeats that wrappers tend to add.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut out = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let text = cause.to_string();
        if !out.contains(&text) {
            out = format!("{out}: {text}");
        }
        source = cause.source();
    }
    message(&out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_holds_no_break_and_no_terminal_escape() {
        assert_eq!(line("a\nb\u{1b}[2J\u{9b}é"), r"a\nb\u{1b}[2J\u{9b}é");
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let cut = message(&format!("a{}", "é".repeat(2000)));
        assert_eq!(cut, format!("a{}…", "é".repeat(1023)));
    }
}
