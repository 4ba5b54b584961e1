//! The builtins under `test`, `match`, `capture`, `scan`, `split` and `sub`.

use std::ops::Range;
use std::rc::Rc;

use fancy_regex::Regex;
use jaq_core::ValX;
use jaq_core::box_iter::box_once;

use super::{Call, FILTER, Native, VALUE, function};
use crate::regex::{self, Options};
use crate::value::{Members, Result, Val, error};

pub const NATIVES: &[Native] = &[
    function!("test", 1, |input, argument| {
        let (pattern, flags) = pattern_and_flags(argument)?;
        test(input, pattern, flags)
    }),
    function!("test", 2, test),
    function!("_pattern_and_flags", 1, |_, argument| {
        let (pattern, flags) = pattern_and_flags(argument)?;
        Ok(vec![pattern, flags].into())
    }),
    function!("_matches", 2, |input, pattern, flags| {
        Ok(Search::run(&input, &pattern, &flags)?.match_objects())
    }),
    function!("_named_groups", 2, |input, pattern, flags| {
        let search = Search::run(&input, &pattern, &flags)?;
        Ok((search.matches.iter().map(|it| search.named_groups(it))).collect())
    }),
    function!("_scan", 2, |input, pattern, flags| {
        Ok(Search::run(&input, &pattern, &flags)?.scan())
    }),
    function!("_gaps", 2, |input, pattern, flags| {
        let search = Search::run(&input, &pattern, &flags)?;
        Ok(search.gaps().into_iter().map(Val::from).collect())
    }),
    Native::new("sub", &[VALUE, FILTER, VALUE], |call| {
        match substitute(call) {
            Ok(results) => Box::new(results.into_iter().map(Ok)),
            Err(error) => box_once(Err(error)),
        }
    }),
];

/// Takes apart the one argument of `test` or `match`: a pattern, or `[pattern, flags]`.
fn pattern_and_flags(argument: Val) -> Result<(Val, Val)> {
    match (&argument, argument.as_array()) {
        (Val::String(_), _) => Ok((argument, Val::Null)),
        (_, Some([pattern])) => Ok((pattern.clone(), Val::Null)),
        (_, Some([pattern, flags, ..])) => Ok((pattern.clone(), flags.clone())),
        _ => Err(error(format!(
            "{} not a string or array",
            argument.type_name()
        ))),
    }
}

/// Checks the arguments, and returns the text, the regex, and whether all matches are wanted.
fn prepare<'a>(input: &'a Val, pattern: &Val, flags: &Val) -> Result<(&'a str, Rc<Regex>, bool)> {
    let text =
        (input.as_str()).ok_or_else(|| input.error("cannot be matched, as it is not a string"))?;
    let pattern = (pattern.as_str()).ok_or_else(|| pattern.error("is not a string"))?;
    let flags = match flags {
        Val::Null => "",
        Val::String(flags) => flags,
        _ => return Err(flags.error("is not a string")),
    };
    let options = options_of(flags)
        .ok_or_else(|| error(format!("{flags} is not a valid modifier string")))?;
    let regex = regex::for_text(text, pattern, options).map_err(failure)?;
    Ok((text, regex, flags.contains('g')))
}

fn options_of(flags: &str) -> Option<Options> {
    let mut options = Options::default();
    for flag in flags.chars() {
        match flag {
            'i' => options.ignore_case = true,
            'x' => options.extended = true,
            'm' | 'p' => options.dot_matches_newline = true,
            'n' => options.not_empty = true,
            // `s` makes `^` and `$` match only at the ends of the text, as they do anyway.
            'g' | 's' => {}
            _ => return None,
        }
    }
    Some(options)
}

/// Says why a call of the builtin `name` must fail, if it is given a regex that is not valid.
/// `literals` has the text of each argument that is a plain string.
pub fn broken_regex(name: &str, literals: &[Option<String>]) -> Option<String> {
    let (pattern, flags) = match (name, literals) {
        ("test" | "match" | "capture" | "scan" | "splits", [pattern])
        | ("sub" | "gsub", [pattern, _]) => (pattern.as_deref()?, ""),
        ("test" | "match" | "capture" | "scan" | "splits" | "split", [pattern, flags])
        | ("sub" | "gsub", [pattern, _, flags]) => (pattern.as_deref()?, flags.as_deref()?),
        _ => return None,
    };
    let Some(options) = options_of(flags) else {
        return Some(format!(
            "gives `{name}` an unknown flag; the flags are g, i, m, n, p, s and x"
        ));
    };
    // Text outside ASCII takes the larger regex, which alone may be over the limit.
    let reason = regex::reason(&regex::for_text("é", pattern, options).err()?);
    Some(format!(
        "gives `{name}` a regex that is not valid: {reason}"
    ))
}

fn failure(cause: fancy_regex::Error) -> crate::value::Error {
    error(format!("Regex failure: {}", regex::reason(&cause)))
}

fn test(input: Val, pattern: Val, flags: Val) -> Result {
    let (text, regex, _) = prepare(&input, &pattern, &flags)?;
    Ok(regex.is_match(text).map_err(failure)?.into())
}

/// Spans of the text, in bytes. A group that took no part in the match has none.
struct Match {
    whole: Range<usize>,
    groups: Vec<Option<Range<usize>>>,
}

/// The first match that starts at the byte `from` or later.
fn find(regex: &Regex, text: &str, from: usize) -> Result<Option<Match>> {
    let captures = regex.captures_from_pos(text, from).map_err(failure)?;
    Ok(captures.and_then(|captures| {
        let mut spans = captures.iter().map(|group| group.map(|it| it.range()));
        Some(Match {
            whole: spans.next()??,
            groups: spans.collect(),
        })
    }))
}

struct Search<'a> {
    text: &'a str,
    /// One for each group.
    names: Vec<Option<Rc<str>>>,
    matches: Vec<Match>,
}

impl<'a> Search<'a> {
    fn run(input: &'a Val, pattern: &Val, flags: &Val) -> Result<Self> {
        let (text, regex, wants_all) = prepare(input, pattern, flags)?;
        let mut matches = Vec::new();
        let mut from = 0;
        while let Some(found) = find(&regex, text, from)? {
            let whole = found.whole.clone();
            matches.push(found);
            // With `\K` in a look-behind, a match can hold text and yet end where the search began.
            let is_stuck = whole.is_empty() || whole.end == from;
            from = whole.end;
            if is_stuck {
                from += text[from..].chars().next().map_or(1, char::len_utf8);
            }
            if !wants_all || from > text.len() {
                break;
            }
        }
        let names = regex.capture_names().skip(1).map(|it| it.map(Rc::from));
        Ok(Self {
            text,
            names: names.collect(),
            matches,
        })
    }

    fn text_of(&self, group: Option<Range<usize>>) -> Val {
        group.map_or(Val::Null, |span| self.text[span].into())
    }

    /// Each group's name, and its span if it took part in the match. jq reports each group of an
    /// empty match as empty, even one that is in a look-around.
    fn groups(
        &self,
        found: &Match,
    ) -> impl Iterator<Item = (Option<&Rc<str>>, Option<Range<usize>>)> {
        let empty = Some(found.whole.clone()).filter(Range::is_empty);
        let spans = found.groups.iter().cloned();
        let spans = spans.map(move |span| span.map(|it| empty.clone().unwrap_or(it)));
        self.names.iter().map(Option::as_ref).zip(spans)
    }

    fn named_groups(&self, found: &Match) -> Val {
        let named = (self.groups(found))
            .filter_map(|(name, span)| Some((name?.clone(), self.text_of(span))));
        Members::from_iter(named).into()
    }

    fn scan(&self) -> Val {
        let texts = |found: &Match| {
            if self.names.is_empty() {
                return self.text_of(Some(found.whole.clone()));
            }
            (self.groups(found).map(|(_, span)| self.text_of(span))).collect()
        };
        self.matches.iter().map(texts).collect()
    }

    /// The text before each match, and then the text after the last.
    fn gaps(&self) -> Vec<&'a str> {
        let mut gaps = Vec::new();
        let mut from = 0;
        for whole in self.matches.iter().map(|it| &it.whole) {
            gaps.push(self.text.get(from..whole.start).unwrap_or_default());
            from = whole.end;
        }
        gaps.push(&self.text[from..]);
        gaps
    }

    fn match_objects(&self) -> Val {
        let mut offsets = Offsets {
            text: self.text,
            byte: 0,
            character: 0,
        };
        let mut objects = Vec::new();
        for found in &self.matches {
            let mut measure = |span: &Option<Range<usize>>| match span.clone() {
                Some(span) => (
                    offsets.of(span.start).into(),
                    self.text[span].chars().count(),
                ),
                None => (Val::from(-1.0), 0),
            };
            let whole = Some(found.whole.clone());
            let (offset, length) = measure(&whole);
            let captures = self.groups(found).map(|(name, span)| {
                let (offset, length) = measure(&span);
                let offset = ("offset", offset);
                let string = ("string", self.text_of(span));
                let name = ("name", name.cloned().map_or(Val::Null, Val::String));
                // jq has the members of an empty group in another order.
                match length {
                    0 => Val::object([offset, string, ("length", length.into()), name]),
                    _ => Val::object([offset, ("length", length.into()), string, name]),
                }
            });
            objects.push(Val::object([
                ("offset", offset),
                ("length", length.into()),
                ("string", self.text_of(whole)),
                ("captures", captures.collect()),
            ]));
        }
        objects.into()
    }
}

/// Turns offsets in bytes into offsets in characters. It counts from the last that it was asked
/// about, so that many matches in a long text do not each count from the start.
struct Offsets<'a> {
    text: &'a str,
    byte: usize,
    character: usize,
}

impl Offsets<'_> {
    fn of(&mut self, byte: usize) -> usize {
        if byte >= self.byte {
            self.character += self.text[self.byte..byte].chars().count();
        } else {
            self.character -= self.text[byte..self.byte].chars().count();
        }
        self.byte = byte;
        self.character
    }
}

/// `sub($pattern; replacement; $flags)`. The first result has the first output of `replacement` for
/// each match, the second result the second, and so on.
fn substitute<'a>((mut arguments, input): Call<'a>) -> ValX<'a, Vec<Val>, Val> {
    let flags = arguments.pop_var();
    let (replacement, scope) = arguments.pop_fun();
    let search = Search::run(&input, &arguments.pop_var(), &flags)?;
    let gaps = search.gaps();

    let mut results: Vec<String> = Vec::new();
    for (found, gap) in search.matches.iter().zip(&gaps) {
        let outputs = replacement.run((scope.clone(), search.named_groups(found)));
        for (at, output) in outputs.enumerate() {
            let piece = (Val::from(*gap) + output?)?.to_text();
            match results.get_mut(at) {
                Some(result) => result.push_str(&piece),
                None => results.push(piece.as_ref().into()),
            }
        }
    }
    if results.is_empty() {
        return Ok(vec![input.clone()]);
    }
    let tail = gaps.last().copied().unwrap_or_default();
    Ok(results.into_iter().map(|it| Val::from(it + tail)).collect())
}
