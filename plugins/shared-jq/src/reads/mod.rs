//! Tells, without running an expression, what it reads of its input.
//!
//! It goes through the expression with a stand-in for each value, which says where in the input the
//! value may come from. Where it cannot follow a value, it counts all of that value as needed.

mod calls;
mod flow;
mod notes;
mod path;
mod scope;
mod terms;

use std::collections::BTreeSet;

use jaq_core::load::Arena;

use crate::compile::parse;
use crate::value::Val;
use flow::{Flow, Source};
pub use path::{InputPath, Step};
use scope::{Binding, Scope};
use terms::Reader;

/// What is known before the expression runs. A branch that it rules out reads nothing.
#[derive(Default)]
pub struct Facts<'a> {
    /// The value of `$vars`.
    pub vars: Option<Val>,
    /// Fields of the input, each with the string that it has.
    pub texts: &'a [(&'a [&'a str], &'a str)],
}

impl Facts<'_> {
    fn text_at(&self, path: &InputPath) -> Option<&str> {
        if path.found_in().is_some() {
            return None;
        }
        let keys = path.keys();
        let known = self.texts.iter().find(|(field, _)| *field == keys);
        known.map(|(_, text)| *text)
    }
}

#[derive(Default)]
pub struct Reads {
    named: BTreeSet<InputPath>,
    /// The paths whose values go into an output or a decision.
    pub used: BTreeSet<InputPath>,
    /// The outputs are the same for any two inputs that are equal at and below these paths.
    pub needed: BTreeSet<InputPath>,
    /// Each KIND that it spells out to `get` or `lookup`.
    pub kinds: BTreeSet<String>,
}

impl Reads {
    /// Code that is not valid reads nothing.
    pub fn of(code: &str, facts: &Facts) -> Self {
        let arena = Arena::default();
        let Ok(term) = parse(code, &arena) else {
            return Self::default();
        };
        let vars = facts.vars.clone();
        let vars = Binding::Variable("$vars", vars.map_or_else(Flow::computed, Flow::constant));
        let input = Source::at(InputPath::default()).into();
        let mut reader = Reader::new(facts);
        reader.consume(&term, &input, &Scope::default().with(vars));
        reader.notes.reads
    }

    /// The paths that the expression spells out, less those that only lead to another.
    pub fn named(&self) -> impl Iterator<Item = &InputPath> {
        // In this order, what lies below a path comes right after it.
        let next = self.named.iter().skip(1).map(Some).chain([None]);
        let pairs = self.named.iter().zip(next);
        pairs.filter_map(|(path, next)| match next {
            Some(next) if next.0.starts_with(&path.0) => None,
            _ => Some(path),
        })
    }
}
