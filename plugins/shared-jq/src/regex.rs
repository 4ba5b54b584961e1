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
const MAX_COMPILED: usize = 16;

thread_local! {
    /// Each with its pattern and flags.
    static COMPILED: RefCell<Vec<(Val, Val, Rc<Regex>)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Matches,
    /// The text around the matches.
    Gaps,
    Both,
}

pub fn builtins() -> impl Iterator<Item = Fun<Data>> {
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

fn search((mut context, input): Cv<'_, Data>, wanted: Wanted) -> ValR {
    let (flags, pattern) = (context.pop_var(), context.pop_var());
    let regex = compiled(&pattern, &flags)?;
    let (text, flags) = (
        input.try_as_utf8_bytes_owned()?,
        flags.try_as_utf8_bytes_owned()?,
    );
    let span = |captures: &Captures<'_>| captures.get(0).map_or(0..0, |whole| whole.range());
    let found = (regex.captures_iter(&text))
        .filter(|captures| !(flags.contains(&b'n') && span(captures).is_empty()))
        .take(if flags.contains(&b'g') { usize::MAX } else { 1 });

    let mut parts = Vec::new();
    // How far the text has been passed, in bytes and in characters.
    let (mut bytes, mut characters) = (0, 0);
    for captures in found {
        let whole = span(&captures);
        if wanted != Wanted::Matches {
            parts.push(Val::utf8_str(text.slice(bytes..whole.start)));
        }
        if wanted != Wanted::Gaps {
            let groups = captures
                .iter()
                .zip(regex.capture_names())
                .filter_map(|(group, name)| {
                    let range = group?.range();
                    let members = [
                        (
                            "offset",
                            Some(Val::from(characters + count(&text[bytes..range.start]))),
                        ),
                        ("length", Some(Val::from(count(&text[range.clone()])))),
                        ("string", Some(Val::utf8_str(text.slice(range)))),
                        ("name", name.map(|name| Val::from(name.to_owned()))),
                    ];
                    let members = members
                        .into_iter()
                        .filter_map(|(key, value)| Some((Val::from(key.to_owned()), value?)));
                    Some(Val::obj(members.collect()))
                });
            parts.push(groups.collect());
        }
        characters += count(&text[bytes..whole.end]);
        bytes = whole.end;
    }
    if wanted != Wanted::Matches {
        parts.push(Val::utf8_str(text.slice(bytes..)));
    }
    Ok(parts.into_iter().collect())
}

/// The characters in UTF-8 text: the bytes that do not continue one.
fn count(text: &[u8]) -> usize {
    text.iter().filter(|byte| *byte & 0xC0 != 0x80).count()
}

fn compiled(pattern: &Val, flags: &Val) -> Result<Rc<Regex>, Error<Val>> {
    COMPILED.with_borrow_mut(|cache| {
        if let Some((.., regex)) = cache
            .iter()
            .find(|known| (&known.0, &known.1) == (pattern, flags))
        {
            return Ok(regex.clone());
        }
        let regex = Rc::new(compile(
            &pattern.try_as_utf8_bytes_owned()?,
            &flags.try_as_utf8_bytes_owned()?,
        )?);
        cache.truncate(MAX_COMPILED - 1);
        cache.push((pattern.clone(), flags.clone(), regex.clone()));
        Ok(regex)
    })
}

fn compile(pattern: &[u8], flags: &[u8]) -> Result<Regex, Error<Val>> {
    let mut builder = RegexBuilder::new(&String::from_utf8_lossy(pattern));
    for flag in flags {
        match flag {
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
