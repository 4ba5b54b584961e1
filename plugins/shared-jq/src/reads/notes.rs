//! Steps into values, and keeps the account of what that reads.

use super::flow::{Flow, Source};
use super::path::{InputPath, Step};
use super::{Facts, Reads};
use crate::value::Val;

pub struct Notes<'f> {
    pub reads: Reads,
    facts: &'f Facts<'f>,
    /// What lies under these may be the expression's own, and not the input's.
    assigned: Vec<Vec<Step>>,
}

impl<'f> Notes<'f> {
    pub fn new(facts: &'f Facts<'f>) -> Self {
        Self {
            reads: Reads::default(),
            facts,
            assigned: Vec::new(),
        }
    }

    /// Notes that a value is made of all that `flow` holds, and returns that value.
    pub fn consume(&mut self, flow: &Flow) -> Flow {
        self.reads.used.extend(flow.paths().cloned());
        self.need(flow);
        Flow::computed()
    }

    pub fn need(&mut self, flow: &Flow) {
        self.reads.needed.extend(flow.paths().cloned());
    }

    /// For what is not followed, and so may read anything.
    pub fn give_up(&mut self) -> Flow {
        self.consume(&Source::at(InputPath::default()).into())
    }

    pub fn assign(&mut self, targets: &Flow) {
        for InputPath(steps) in targets.paths() {
            let keys = steps.iter().take_while(|step| step.as_key().is_some());
            self.assigned.push(keys.cloned().collect());
        }
    }

    /// An object that is looked up by one of `kinds`.
    pub fn find(&mut self, kinds: &Flow) -> Flow {
        let found = kinds.sources().iter().map(|kind| match kind {
            Source::Constant(Val::String(kind)) => {
                self.reads.kinds.insert(kind.to_string());
                Source::at(InputPath(vec![Step::Found(kind.to_string())]))
            }
            _ => Source::Computed,
        });
        found.collect()
    }

    /// `from[keys]`
    pub fn index(&mut self, from: &Flow, keys: &Flow) -> Flow {
        self.consume(keys);
        let steps = keys.sources().iter().map(Source::as_step);
        steps.fold(Flow::default(), |all, step| all.or(self.step(from, &step)))
    }

    pub fn step(&mut self, from: &Flow, step: &Step) -> Flow {
        let mut outputs = Vec::new();
        for source in from.sources() {
            outputs.push(match (source, step) {
                (Source::Constant(value), Step::Key(key)) => {
                    let member = value.get(&Val::from(key.as_str()));
                    member.map_or(Source::Computed, Source::Constant)
                }
                (Source::Constant(_) | Source::Computed, _) => Source::Computed,
                (Source::Input { path, inside }, _) => match inside.split_last() {
                    None => self.step_into_input(path.clone(), step),
                    Some((Step::Key(built), _)) if step.as_key().is_some_and(|it| it != built) => {
                        Source::Computed
                    }
                    Some((built, rest)) if leads_to(step, built, from) => Source::Input {
                        path: path.clone(),
                        inside: rest.to_vec(),
                    },
                    Some(_) => {
                        self.consume(&source.clone().into());
                        Source::Computed
                    }
                },
            });
        }
        outputs.into_iter().collect()
    }

    fn step_into_input(&mut self, mut path: InputPath, step: &Step) -> Source {
        if step.as_key().is_none() {
            self.reads.needed.insert(path.clone());
        }
        path.0.push(step.clone());
        if !self.assigned.iter().any(|it| path.0.starts_with(it)) {
            self.reads.named.insert(path.clone());
        }
        match self.facts.text_at(&path) {
            Some(text) => Source::Constant(text.into()),
            None => Source::at(path),
        }
    }
}

/// Whether `step` is followed to what the expression has put at `built` in `container`. An index
/// does not tell which of several things it reaches.
fn leads_to(step: &Step, built: &Step, container: &Flow) -> bool {
    match step {
        Step::Each => true,
        Step::Key(_) => step == built,
        Step::Element | Step::Computed | Step::Found(_) => container.paths().count() == 1,
    }
}
