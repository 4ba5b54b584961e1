//! What stands in for a term's outputs while there is no input.

use super::path::{InputPath, Step};
use crate::value::Val;

/// What one output may be.
#[derive(Clone, PartialEq)]
pub enum Source {
    /// The input's value at `path`, or an array or object that the expression has built around it.
    /// Then `inside` are the steps that lead to it, the outermost last.
    Input {
        path: InputPath,
        inside: Vec<Step>,
    },
    Constant(Val),
    /// Any value. What it was made of has been noted as used.
    Computed,
}

/// All that a term's outputs may be. It is empty if there surely is no output.
#[derive(Clone, Default)]
pub struct Flow(Vec<Source>);

impl From<Source> for Flow {
    fn from(source: Source) -> Self {
        Self(vec![source])
    }
}

impl FromIterator<Source> for Flow {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> Self {
        let mut distinct = Vec::new();
        for source in sources {
            if !distinct.contains(&source) {
                distinct.push(source);
            }
        }
        Self(distinct)
    }
}

impl Source {
    pub fn at(path: InputPath) -> Self {
        let inside = Vec::new();
        Self::Input { path, inside }
    }

    /// The step that this takes as a key or an index.
    pub fn as_step(&self) -> Step {
        match self {
            Self::Constant(Val::String(key)) => Step::Key(key.to_string()),
            Self::Constant(Val::Number(_)) => Step::Element,
            _ => Step::Computed,
        }
    }
}

impl Flow {
    pub fn computed() -> Self {
        Source::Computed.into()
    }

    pub fn constant(value: impl Into<Val>) -> Self {
        Source::Constant(value.into()).into()
    }

    pub fn sources(&self) -> &[Source] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn or(self, other: Flow) -> Self {
        self.0.into_iter().chain(other.0).collect()
    }

    /// The parts of the input that it holds.
    pub fn paths(&self) -> impl Iterator<Item = &InputPath> {
        self.0.iter().filter_map(|source| match source {
            Source::Input { path, .. } => Some(path),
            Source::Constant(_) | Source::Computed => None,
        })
    }

    /// An array or an object that has these outputs one `step` down.
    pub fn wrapped(mut self, step: &Step) -> Self {
        for source in &mut self.0 {
            match source {
                Source::Input { inside, .. } => inside.push(step.clone()),
                other => *other = Source::Computed,
            }
        }
        self.or(Self::computed())
    }

    /// Whether an output may count as `truth` in a condition.
    pub fn may_be(&self, truth: bool) -> bool {
        self.0.iter().any(|source| match source {
            Source::Constant(value) => value.is_truthy() == truth,
            Source::Input { .. } | Source::Computed => true,
        })
    }

    /// Each of `true` and `false` that `is_possible`.
    pub fn booleans(is_possible: impl Fn(bool) -> bool) -> Self {
        let possible = [true, false].into_iter().filter(|it| is_possible(*it));
        possible.map(|it| Source::Constant(it.into())).collect()
    }

    /// The outputs of `self == other`.
    pub fn equals(&self, other: &Flow) -> Self {
        Self::booleans(|truth| {
            let may_give = |left: &Source, right: &Source| match (left, right) {
                (Source::Constant(left), Source::Constant(right)) => (left == right) == truth,
                _ => true,
            };
            (self.0.iter()).any(|left| other.0.iter().any(|right| may_give(left, right)))
        })
    }

    /// The outputs of `not`.
    pub fn negated(&self) -> Self {
        Self::booleans(|truth| self.may_be(!truth))
    }
}
