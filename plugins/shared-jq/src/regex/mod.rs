//! Compiles jq's regular expressions with fancy-regex, and keeps those that were used lately.

use std::cell::RefCell;
use std::rc::Rc;

use fancy_regex::{Captures, CompileError, Error, ParseError, Regex, RegexBuilder, RuntimeError};

/// A pattern may be built from the object, so the cache is bounded.
const MAX_CACHED: usize = 16;
/// A search for a look-around uses a step at each position, and an object can hold over 1 MB of text.
const MAX_BACKTRACKING_STEPS: usize = 10_000_000;
/// `\w` stands for all of Unicode's letters, and this leaves room for `[\w.-]{1,253}`, the longest name.
const MAX_COMPILED_BYTES: usize = 16 << 20;
/// Finds each escape, class and `$` of a pattern. A `$` inside one of the others is a plain character.
const TOKEN: &str = r"\\.|\[\^?\]?(?:\\.|\[:\^?[a-z]+:\]|[^\]])*\]|\$";

thread_local! {
    /// The most recently used is first.
    static CACHE: RefCell<Vec<(Options, Rc<Regex>)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub ignore_case: bool,
    /// White space and comments in the pattern are ignored.
    pub extended: bool,
    pub dot_matches_newline: bool,
    pub not_empty: bool,
}

/// The regex that finds in `text` what jq's `pattern` finds there.
///
/// The library reads a few common forms otherwise than jq, so they are respelled. The last two are
/// left alone for a text in which the difference cannot show, since their other spelling is slower.
pub fn for_text(text: &str, pattern: &str, options: Options) -> Result<Rc<Regex>, Error> {
    // The library would take the dash in `[\w-.]` for a range.
    let mut pattern = pattern.replace(r"\w-", r"\w\-");
    refuse_set_operators(&pattern)?;
    if text.ends_with('\n') {
        pattern = with_end_before_last_newline(&pattern)?;
    }
    if pattern.contains("[:") && !text.is_ascii() {
        pattern = with_unicode_classes(pattern);
    }
    cached(&pattern, options)
}

/// In jq, `[a-z--]` matches a dash. The library would subtract one set from another.
fn refuse_set_operators(pattern: &str) -> Result<(), Error> {
    let has_operator = |text: &str| ["--", "&&", "~~"].iter().any(|it| text.contains(it));
    if !has_operator(pattern) {
        return Ok(());
    }
    for token in cached(TOKEN, Options::default())?.find_iter(pattern) {
        let token = token?;
        if has_operator(token.as_str()) {
            let fault = "a class holds --, && or ~~; write the character once, with a backslash";
            let fault = ParseError::GeneralParseError(fault.to_owned());
            return Err(Error::ParseError(token.start(), fault));
        }
    }
    Ok(())
}

/// In jq, `true$` matches "true\n", as a value in a ConfigMap often is.
fn with_end_before_last_newline(pattern: &str) -> Result<String, Error> {
    let respell = |token: &Captures<'_, str>| match &token[0] {
        "$" => r"(?=\n?$)".to_owned(),
        r"\Z" => r"(?=\n?\z)".to_owned(),
        other => other.to_owned(),
    };
    let tokens = cached(TOKEN, Options::default())?;
    Ok(tokens.try_replacen(pattern, 0, respell)?.into_owned())
}

/// In jq, `[[:alpha:]]` matches "é".
fn with_unicode_classes(mut pattern: String) -> String {
    for name in "alnum alpha blank cntrl digit graph lower print space upper word".split(' ') {
        pattern = pattern
            .replace(&format!("[:{name}:]"), &format!(r"\p{{{name}}}"))
            .replace(&format!("[:^{name}:]"), &format!(r"\P{{{name}}}"));
    }
    pattern
}

/// Compiles `pattern`, unless that was done lately. A full cache gives up the entry that has been
/// unused for the longest.
fn cached(pattern: &str, options: Options) -> Result<Rc<Regex>, Error> {
    CACHE.with_borrow_mut(|cache| {
        let found = (cache.iter()).position(|it| it.0 == options && it.1.as_str() == pattern);
        let regex = match found {
            Some(at) => cache.remove(at).1,
            None => Rc::new(compile(pattern, options)?),
        };
        cache.truncate(MAX_CACHED - 1);
        cache.insert(0, (options, regex.clone()));
        Ok(regex)
    })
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
