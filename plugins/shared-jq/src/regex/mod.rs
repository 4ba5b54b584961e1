//! Compiles jq's regular expressions with fancy-regex, and keeps those that were used lately.

use std::cell::RefCell;
use std::rc::Rc;

use fancy_regex::{CompileError, Error, ParseError, Regex, RegexBuilder, RuntimeError};

/// A pattern may be built from the object, so the caches are bounded. One for ASCII text is far smaller.
const MAX_CACHED_FOR_ASCII: usize = 256;
const MAX_CACHED_FOR_UNICODE: usize = 16;
/// A search for a look-around uses a step at each position, and an object can hold over 1 MB of text.
const MAX_BACKTRACKING_STEPS: usize = 10_000_000;
/// `\w` stands for all of Unicode's letters, and this leaves room for `[\w.-]{1,253}`, the longest name.
const MAX_COMPILED_BYTES: usize = 16 << 20;
/// Splits a pattern into escapes, POSIX classes, openings of a class, set operators and characters.
const TOKEN: &str = r"(?s)\\.|\[:\^?[a-z]+:\]|\[\^?\]?|--|&&|~~|.";
const UNICODE_CLASSES: [&str; 11] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "space", "upper",
    "word",
];

/// The most recently used is first.
type Cache = RefCell<Vec<(String, Reading, Rc<Regex>)>>;

thread_local! {
    static TOKENS: Regex = Regex::new(TOKEN).expect("the pattern is valid");
    static FOR_ASCII: Cache = const { RefCell::new(Vec::new()) };
    static FOR_UNICODE: Cache = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub ignore_case: bool,
    /// White space and comments in the pattern are ignored.
    pub extended: bool,
    pub dot_matches_newline: bool,
    pub not_empty: bool,
}

/// What decides, besides the pattern, which regex is used.
#[derive(Clone, Copy, PartialEq)]
struct Reading {
    options: Options,
    is_ascii: bool,
    ends_with_newline: bool,
}

/// The regex that finds in `text` what jq's `pattern` finds there. It is compiled unless that was done
/// lately. A full cache gives up the entry that has been unused for the longest.
pub fn for_text(text: &str, pattern: &str, options: Options) -> Result<Rc<Regex>, Error> {
    let reading = Reading {
        options,
        is_ascii: text.is_ascii(),
        ends_with_newline: text.ends_with('\n'),
    };
    let (cache, capacity) = match reading.is_ascii {
        true => (&FOR_ASCII, MAX_CACHED_FOR_ASCII),
        false => (&FOR_UNICODE, MAX_CACHED_FOR_UNICODE),
    };
    cache.with_borrow_mut(|cache| {
        let found = (cache.iter()).position(|it| it.0 == pattern && it.1 == reading);
        let entry = match found {
            Some(at) => cache.remove(at),
            None => {
                let respelled = TOKENS.with(|tokens| respell(tokens, pattern, reading))?;
                let regex = Rc::new(compile(&respelled, options)?);
                (pattern.to_owned(), reading, regex)
            }
        };
        cache.truncate(capacity - 1);
        cache.insert(0, entry);
        Ok(cache[0].2.clone())
    })
}

/// Respells the few common forms that the library reads otherwise than jq, or compiles slowly.
fn respell(tokens: &Regex, pattern: &str, reading: Reading) -> Result<String, Error> {
    let (mut respelled, mut is_in_class, mut follows_set) = (String::new(), false, false);
    for token in tokens.find_iter(pattern) {
        let token = token?;
        let text = token.as_str();
        let is_posix = is_in_class && text.starts_with("[:");
        match text {
            // In jq, `[a-z--]` matches a dash. The library would subtract one set from another.
            "--" | "&&" | "~~" if is_in_class => {
                let fault =
                    "a class holds --, && or ~~; write the character once, with a backslash";
                let fault = ParseError::GeneralParseError(fault.to_owned());
                return Err(Error::ParseError(token.start(), fault));
            }
            // The library would take the dash in `[\w-.]` for a range.
            "-" if is_in_class && follows_set => respelled += r"\-",
            // In jq, `true$` matches "true\n", as a value in a ConfigMap often is.
            "$" if reading.ends_with_newline && !is_in_class => respelled += r"(?=\n?$)",
            r"\Z" if reading.ends_with_newline => respelled += r"(?=\n?\z)",
            // All of Unicode's letters take milliseconds to compile, and megabytes when repeated.
            r"\w" if reading.is_ascii => respelled += "[0-9A-Za-z_]",
            r"\W" if reading.is_ascii => respelled += "[^0-9A-Za-z_]",
            // In jq, `[[:alpha:]]` matches "é".
            _ if is_posix && !reading.is_ascii => respelled += &unicode_class(text),
            _ => respelled += text,
        }
        follows_set = is_posix || matches!(text, r"\w" | r"\W" | r"\d" | r"\D" | r"\s" | r"\S");
        match text {
            "[" | "[^" | "[]" | "[^]" => is_in_class = true,
            "]" => is_in_class = false,
            _ => {}
        }
    }
    Ok(respelled)
}

/// `posix` is like `[:alpha:]` or `[:^alpha:]`.
fn unicode_class(posix: &str) -> String {
    let name = posix.trim_matches(['[', ':', '^', ']']);
    match (UNICODE_CLASSES.contains(&name), posix.contains('^')) {
        (false, _) => posix.to_owned(),
        (true, false) => format!(r"\p{{{name}}}"),
        (true, true) => format!(r"\P{{{name}}}"),
    }
}

fn compile(pattern: &str, options: Options) -> Result<Regex, Error> {
    RegexBuilder::new(pattern)
        .oniguruma_mode(true)
        .case_insensitive(options.ignore_case)
        .ignore_whitespace(options.extended)
        .dot_matches_new_line(options.dot_matches_newline)
        .find_not_empty(options.not_empty)
        .backtrack_limit(MAX_BACKTRACKING_STEPS)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build()
}

/// Why a pattern was refused or a search given up, in one line. The library's own message often
/// says only which of its parts failed.
pub fn reason(error: &Error) -> String {
    match error {
        Error::ParseError(_, ParseError::GeneralParseError(fault)) => fault.clone(),
        Error::ParseError(_, fault) => fault.to_string(),
        Error::CompileError(fault) => match &**fault {
            CompileError::InnerError(inner) => match inner.syntax_error() {
                // The lines before the last draw the pattern.
                Some(syntax) => (syntax.to_string().rsplit("error: ").take(1)).collect(),
                None => r"it is too large; repeat less, or write [A-Za-z0-9_] for \w".to_owned(),
            },
            other => other.to_string(),
        },
        Error::RuntimeError(RuntimeError::BacktrackLimitExceeded | RuntimeError::StackOverflow) => {
            "the search backtracks too much; simplify the pattern".to_owned()
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests;
