//! The three builtins under jq's `test`, `match`, `capture`, `scan`, `sub` and `split`.
//!
//! They replace those of jaq-std 3.0, which panic when a later group matches earlier in the text
//! (`(?:(a)|(b))+` on `ba`), and compile the pattern again for every object.

use std::cell::RefCell;
use std::rc::Rc;

use jaq_core::data::JustLut;
use jaq_core::native::{self, Fun};
use jaq_core::{Cv, Error, RunPtr};
use jaq_json::{Val, ValR};
use regex_bites::bytes::{Captures, Regex, RegexBuilder};

type Data = JustLut<Val>;

pub const NAMES: [&str; 3] = ["matches", "split_matches", "split_"];
/// A pattern may be built from the object, so the cache is bounded.
const MAX_CACHED: usize = 16;

thread_local! {
static CACHE: RefCell<Vec<CachedRegex>> = const { RefCell::new(Vec::new()) };
}

struct CachedRegex {
    pattern: Val,
    flags: Val,
    regex: Rc<Regex>,
}

/// What a builtin returns of the text that it searches.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Matches,
    /// The text around the matches.
    Gaps,
    Both,
}

pub fn builtins() -> impl Iterator<Item = Fun<Data>> {
    // In the order of `NAMES`. `bome` turns one result into a stream of outputs, and `v(2)`
    // declares two arguments: the pattern and the flags.
    let bodies: [RunPtr<Data>; 3] = [
        |call| native::bome(search(call, Wanted::Matches)),
        |call| native::bome(search(call, Wanted::Both)),
        |call| native::bome(search(call, Wanted::Gaps)),
    ];
    NAMES
        .into_iter()
        .zip(bodies)
        .map(|(name, body)| native::run::<Data>((name, native::v(2), body)))
}

/// Searches `input`, and returns an array of its matches, its gaps, or both in turn. A match is an
/// array with one object for each group that took part in it.
fn search((mut context, input): Cv<'_, Data>, wanted: Wanted) -> ValR {
    // The arguments come off the stack last first.
    let flags = context.pop_var();
    let pattern = context.pop_var();
    let regex = cached_or_compile(&pattern, &flags)?;
    let text = input.try_as_utf8_bytes_owned()?;
    let flags = flags.try_as_utf8_bytes_owned()?;
    let skip_empty = flags.contains(&b'n');
    let max_matches = if flags.contains(&b'g') { usize::MAX } else { 1 };
    let span = |captures: &Captures<'_>| captures.get(0).map_or(0..0, |whole| whole.range());
    let found = regex
        .captures_iter(&text)
        .filter(|captures| !(skip_empty && span(captures).is_empty()))
        .take(max_matches);

    let mut parts = Vec::new();
    // Where the last match ended. The regex counts in bytes, and jq in characters.
    let mut end_byte = 0;
    let mut end_char = 0;
    for captures in found {
        let whole = span(&captures);
        if wanted != Wanted::Matches {
            parts.push(Val::utf8_str(text.slice(end_byte..whole.start)));
        }
        if wanted != Wanted::Gaps {
            let mut groups = Vec::new();
            for (group, name) in captures.iter().zip(regex.capture_names()) {
                let Some(group) = group else { continue };
                let offset = end_char + count_chars(&text[end_byte..group.start()]);
                let length = count_chars(&text[group.range()]);
                let string = Val::utf8_str(text.slice(group.range()));
                groups.push(group_object(offset, length, string, name));
            }
            parts.push(Val::from_iter(groups));
        }
        end_char += count_chars(&text[end_byte..whole.end]);
        end_byte = whole.end;
    }
    if wanted != Wanted::Matches {
        parts.push(Val::utf8_str(text.slice(end_byte..)));
    }
    Ok(Val::from_iter(parts))
}

/// One group of a match, as jq describes it. `offset` and `length` count characters.
fn group_object(offset: usize, length: usize, string: Val, name: Option<&str>) -> Val {
    let text = |text: &str| Val::from(text.to_owned());
    let members = [
        (text("offset"), Val::from(offset)),
        (text("length"), Val::from(length)),
        (text("string"), string),
    ];
    let name = name.map(|name| (text("name"), text(name)));
    Val::obj(members.into_iter().chain(name).collect())
}

/// Counts the characters in UTF-8 text. Each has one byte that is not a continuation byte.
fn count_chars(text: &[u8]) -> usize {
    let is_continuation = |byte: u8| byte & 0b1100_0000 == 0b1000_0000;
    text.iter().filter(|byte| !is_continuation(**byte)).count()
}

fn cached_or_compile(pattern: &Val, flags: &Val) -> Result<Rc<Regex>, Error<Val>> {
    CACHE.with_borrow_mut(|cache| {
        let is_wanted =
            |cached: &&CachedRegex| cached.pattern == *pattern && cached.flags == *flags;
        if let Some(cached) = cache.iter().find(is_wanted) {
            return Ok(cached.regex.clone());
        }
        let regex = Rc::new(compile(
            &pattern.try_as_utf8_bytes_owned()?,
            &flags.try_as_utf8_bytes_owned()?,
        )?);
        // A full cache gives up its newest entry.
        cache.truncate(MAX_CACHED - 1);
        cache.push(CachedRegex {
            pattern: pattern.clone(),
            flags: flags.clone(),
            regex: regex.clone(),
        });
        Ok(regex)
    })
}

fn compile(pattern: &[u8], flags: &[u8]) -> Result<Regex, Error<Val>> {
    let mut builder = RegexBuilder::new(&String::from_utf8_lossy(pattern));
    for flag in flags {
        match flag {
            // `search` applies these two.
            b'g' | b'n' => &mut builder,
            b'i' => builder.case_insensitive(true),
            b'x' => builder.ignore_whitespace(true),
            b'l' => builder.swap_greed(true),
            b'm' => builder.multi_line(true),
            b's' => builder.dot_matches_new_line(true),
            b'p' => builder.multi_line(true).dot_matches_new_line(true),
            _ => {
                return Err(Error::str(
                    "a regex flag is not one of g, n, i, x, l, m, s, p",
                ));
            }
        };
    }
    builder
        .build()
        .map_err(|error| Error::str(format_args!("the regex is not valid: {error}")))
}
