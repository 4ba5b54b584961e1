//! Showing text that someone else wrote.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::limits;

/// Stands for a secret in a message.
pub const HIDDEN: &str = "(hidden)";

/// Eight hex digits that keep apart names which were shortened or made plain. Stored names end in them.
pub fn short_digest(whole: impl AsRef<[u8]>) -> String {
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(whole.as_ref()) as u32)
}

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

/// A JSON or YAML `document`, with each character that could drive a terminal escaped as both have it
/// between double quotes.
pub fn document(document: &str) -> String {
    let mut out = String::with_capacity(document.len());
    for c in document.chars() {
        if is_unprintable(c) && !['\n', '\t'].contains(&c) {
            out += &format!("\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

/// `text` as one escaped line, cut to the length that a log line or a status may have.
pub fn message(text: &str) -> String {
    let end = text.floor_char_boundary(limits::MESSAGE_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", line(&text[..end]))
}

/// `secret` as it is, and as JSON, Rust and [`line`] would escape it.
fn spellings(secret: &str) -> BTreeSet<String> {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    BTreeSet::from([
        secret.to_owned(),
        unquoted(serde_json::Value::from(secret).to_string()),
        unquoted(format!("{secret:?}")),
        line(secret).into_owned(),
    ])
}

/// `message` without the `secrets`. Whoever quotes a value may cut it short, so the start of a secret is
/// hidden too.
pub fn without_secrets(message: &str, secrets: &[String]) -> String {
    // Hiding less than these would garble every message. A text of many lines often begins with common words.
    const SHORTEST_SECRET: usize = 4;
    const SHORTEST_START: usize = 8;
    const SHORTEST_START_OF_LINES: usize = 32;
    // Nothing is replaced before all are found, or one secret could be found in what stands for another.
    let mut is_secret = vec![false; message.len()];
    for secret in secrets.iter().filter(|it| it.len() >= SHORTEST_SECRET) {
        let shortest = match secret.contains('\n') {
            true => SHORTEST_START_OF_LINES,
            false => SHORTEST_START,
        };
        for spelling in spellings(secret) {
            let start = &spelling[..spelling.ceil_char_boundary(shortest)];
            let mut from = 0;
            while let Some(offset) = message[from..].find(start) {
                let at = from + offset;
                let pairs = message[at..].chars().zip(spelling.chars());
                let same = pairs.take_while(|(ours, theirs)| ours == theirs);
                from = at + same.map(|(c, _)| c.len_utf8()).sum::<usize>();
                is_secret[at..from].fill(true);
            }
        }
    }
    let (mut shown, mut at) = (String::new(), 0);
    for run in is_secret.chunk_by(|a, b| a == b) {
        shown += if run[0] {
            HIDDEN
        } else {
            &message[at..at + run.len()]
        };
        at += run.len();
    }
    shown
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

/// A kind behind its article, as in `a Pod` and `an Ingress`.
pub fn one(kind: &str) -> String {
    let has_vowel = kind.starts_with(['A', 'E', 'I', 'O']);
    format!("{} {kind}", if has_vowel { "an" } else { "a" })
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
    fn a_secret_is_hidden_whole_escaped_or_cut_short() {
        let secrets = ["glc_0123456789".to_owned(), "a\"b\nc".to_owned()];
        assert_eq!(
            without_secrets(r#"glc_0123456789, "glc_01234..., "a\"b\nc", glc"#, &secrets),
            r#"(hidden), "(hidden)..., "(hidden)", glc"#
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let cut = message(&format!("a{}", "é".repeat(2000)));
        assert_eq!(cut, format!("a{}…", "é".repeat(1023)));
    }

    #[test]
    fn secrets_that_are_parts_of_the_word_for_one_do_not_multiply() {
        let secrets = Vec::from_iter(["(hid", "den)"].repeat(16).into_iter().map(String::from));
        assert_eq!(
            without_secrets("a (hid b den) c", &secrets),
            "a (hidden) b (hidden) c"
        );
    }

    #[test]
    fn a_secret_of_many_lines_is_hidden_however_it_is_escaped_or_cut() {
        let secret = format!("{}\u{1b}", "a line of a private key\n".repeat(200));
        let as_json = serde_json::json!(secret).to_string();
        for quoted in [format!("\"{secret}\""), format!("{secret:?}"), as_json] {
            let secrets = [secret.clone()];
            assert_eq!(without_secrets(&quoted, &secrets), "\"(hidden)\"");
            assert_eq!(without_secrets(&message(&quoted), &secrets), "\"(hidden)…");
        }
    }
}
