//! Regular expressions in the dialect of Oniguruma that jq uses.
//!
//! The regex crates that are small enough for the sandbox have no look-around or back-references,
//! and give other answers for `$`, for empty matches and for text that is not ASCII.

mod class;
mod lockstep;
mod matcher;
mod program;
mod syntax;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use matcher::Matcher;

/// A pattern may be built from the object, so the cache is bounded.
const MAX_CACHED: usize = 16;
/// How many forks a search may pass by backtracking before it starts again in lockstep.
const PATIENCE: u64 = 10_000;

thread_local! {
    /// The most recently used is first.
    static CACHE: RefCell<Vec<Rc<Regex>>> = const { RefCell::new(Vec::new()) };
}

/// Why a pattern is refused, or a search given up.
#[derive(Debug)]
pub struct Error(pub &'static str);

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    pub ignore_case: bool,
    /// White space and comments in the pattern are ignored.
    pub extended: bool,
    pub dot_matches_newline: bool,
    /// `^` and `$` also match at the ends of each line.
    pub multi_line: bool,
    pub not_empty: bool,
    /// The longest match in the text is wanted, and not the first.
    pub longest: bool,
}

pub struct Regex {
    pattern: String,
    options: Options,
    program: program::Program,
    /// One for each group, in the order of their opening parentheses.
    pub group_names: Vec<Option<Rc<str>>>,
}

/// The offsets in bytes at which each group starts and ends. Group 0 is the whole match.
pub struct Match(Vec<Option<usize>>);

impl Match {
    pub fn whole(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    pub fn group(&self, number: usize) -> Option<Range<usize>> {
        let (start, end) = Option::zip(self.0[2 * number], self.0[2 * number + 1])?;
        Some(start.min(end)..end)
    }
}

impl Regex {
    fn new(pattern: &str, options: Options) -> Result<Self> {
        let (tree, group_names) = syntax::parse(pattern, options)?;
        Ok(Self {
            pattern: pattern.to_owned(),
            options,
            program: program::compile(&tree, group_names.len())?,
            group_names,
        })
    }

    /// The first match that starts at the byte `from` or later.
    ///
    /// Backtracking is the quickest over short text, but text from the cluster can make it take
    /// exponential time, or much memory.
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Match>> {
        let matcher = || Matcher::new(&self.program, self.options, text);
        let slots = if self.program.needs_backtracking {
            matcher().find(from, u64::MAX)?
        } else {
            let by_backtracking = matcher().find(from, PATIENCE);
            by_backtracking.or_else(|_| lockstep::find(matcher(), from))?
        };
        Ok(slots.map(Match))
    }
}

/// Compiles `pattern`, unless that was done lately. A full cache gives up the entry that has been
/// unused for the longest.
pub fn cached(pattern: &str, options: Options) -> Result<Rc<Regex>> {
    CACHE.with_borrow_mut(|cache| {
        let is_wanted = |regex: &Rc<Regex>| regex.pattern == pattern && regex.options == options;
        let regex = match cache.iter().position(is_wanted) {
            Some(at) => cache.remove(at),
            None => Rc::new(Regex::new(pattern, options)?),
        };
        cache.truncate(MAX_CACHED - 1);
        cache.insert(0, regex.clone());
        Ok(regex)
    })
}

#[cfg(test)]
mod tests;
