//! Runs a program by backtracking.

use super::class::{is_word, lower};
use super::program::{Instruction, Program};
use super::syntax::{Look, Place};
use super::{Error, Options, Result};

/// The most forks that an attempt at one position may pass, as in jq.
pub const MAX_FORKS: u64 = 10_000_000;
/// The longest way back that is kept, so that it fits in the sandbox's memory.
const MAX_UNDO: usize = 2_000_000;

/// The positions that `Instruction::Save` has recorded.
pub type Slots = Vec<Option<usize>>;

/// The number of an instruction, and the position in the text at which it is to run.
type Step = (usize, usize);

/// What a run of instructions is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// A match of the whole pattern.
    Match,
    /// The content of a look-ahead or an atomic group.
    AnyEnd,
    /// The content of a look-behind.
    EndAt(usize),
}

/// What to do on the way back from a dead end.
enum Undo {
    Resume(Step),
    Restore { slot: usize, old: Option<usize> },
}

pub struct Matcher<'a> {
    pub program: &'a Program,
    options: Options,
    pub text: &'a str,
    pub slots: Slots,
    undo: Vec<Undo>,
    /// The length and slots of the longest match so far, if `options` ask for that.
    longest: Option<(usize, Slots)>,
    /// To pass more forks than this is an error.
    pub forks_left: u64,
}

impl<'a> Matcher<'a> {
    pub fn new(program: &'a Program, options: Options, text: &'a str) -> Self {
        Self {
            program,
            options,
            text,
            slots: vec![None; program.slots],
            undo: Vec::new(),
            longest: None,
            forks_left: MAX_FORKS,
        }
    }

    /// The first match at `from` or later. It is an error to pass more than `most_forks` in all.
    pub fn find(mut self, from: usize, mut most_forks: u64) -> Result<Option<Slots>> {
        for start in from..=self.text.len() {
            if start > 0 && self.program.is_anchored() {
                break;
            }
            if !self.may_start_at(start) {
                continue;
            }
            let allowed = most_forks.min(MAX_FORKS);
            self.forks_left = allowed;
            self.slots[0] = Some(start);
            if let Some(end) = self.run(0, start, Goal::Match)? {
                self.slots[1] = Some(end);
                return Ok(Some(self.slots));
            }
            most_forks -= allowed - self.forks_left;
        }
        Ok(self.into_longest())
    }

    pub fn into_longest(self) -> Option<Slots> {
        self.longest.map(|(_, slots)| slots)
    }

    /// A quick test that rules out most positions.
    pub fn may_start_at(&self, at: usize) -> bool {
        self.text.is_char_boundary(at)
            && match self.program.instructions[0] {
                Instruction::Character(wanted) => self.text[at..].starts_with(wanted),
                _ => true,
            }
    }

    /// Runs from the instruction `next` and the position `at` to an `Accept`, and returns the
    /// position there. If it reaches none, the slots are as they were.
    fn run(&mut self, mut next: usize, mut at: usize, goal: Goal) -> Result<Option<usize>> {
        let floor = self.undo.len();
        loop {
            let is_at_end = matches!(self.program.instructions[next], Instruction::Accept);
            if is_at_end && self.accepts(at, goal) {
                return Ok(Some(at));
            }
            match self.execute(next, at)?.or_else(|| self.backtrack(floor)) {
                Some(step) => (next, at) = step,
                None => return Ok(None),
            }
        }
    }

    /// Runs one instruction. Returns the step after it, or `None` at a dead end.
    #[inline(always)]
    pub fn execute(&mut self, number: usize, at: usize) -> Result<Option<Step>> {
        let mut next = number + 1;
        let moved_to = match self.program.instructions[number] {
            Instruction::Character(wanted) => self.step(at, |it| it == wanted),
            Instruction::Class(ref class) => self.step(at, |it| class.contains(it)),
            Instruction::Place(place) => self.is_at(place, at).then_some(at),
            Instruction::BackReference { group, ignore_case } => {
                self.repeat_group(group, ignore_case, at)
            }
            Instruction::Fork { first, second } => {
                self.keep_alternative((second, at))?;
                next = first;
                Some(at)
            }
            Instruction::Jump(to) => {
                next = to;
                Some(at)
            }
            Instruction::Save(slot) => {
                let old = self.slots[slot].replace(at);
                self.undo.push(Undo::Restore { slot, old });
                Some(at)
            }
            Instruction::LeaveIfStuck { slot, to } => {
                if self.slots[slot] == Some(at) {
                    next = to;
                }
                Some(at)
            }
            Instruction::Atomic { then } => {
                next = then;
                self.run_once(number + 1, at, Goal::AnyEnd)?
            }
            Instruction::Look { look, reach, then } => {
                next = then;
                self.look(look, reach, number + 1, at)?.then_some(at)
            }
            Instruction::Accept => None,
        };
        Ok(moved_to.map(|at| (next, at)))
    }

    fn keep_alternative(&mut self, alternative: Step) -> Result<()> {
        if self.forks_left == 0 {
            return Err(Error("retry-limit-in-match over"));
        }
        if self.undo.len() >= MAX_UNDO {
            return Err(Error("match-stack limit over"));
        }
        self.forks_left -= 1;
        self.undo.push(Undo::Resume(alternative));
        Ok(())
    }

    /// As [`Self::run`], but forgets the other ways in which it might have matched.
    fn run_once(&mut self, body: usize, at: usize, goal: Goal) -> Result<Option<usize>> {
        let floor = self.undo.len();
        let end = self.run(body, at, goal)?;
        let mut added = self.undo.split_off(floor);
        added.retain(|undo| matches!(undo, Undo::Restore { .. }));
        self.undo.append(&mut added);
        Ok(end)
    }

    /// Goes back to the latest alternative above `floor`, and returns it.
    pub fn backtrack(&mut self, floor: usize) -> Option<Step> {
        while self.undo.len() > floor {
            match self.undo.pop()? {
                Undo::Resume(alternative) => return Some(alternative),
                Undo::Restore { slot, old } => self.slots[slot] = old,
            }
        }
        None
    }

    /// Whether a run that has reached an `Accept` at `at` is done.
    pub fn accepts(&mut self, at: usize, goal: Goal) -> bool {
        if goal != Goal::Match {
            return goal == Goal::AnyEnd || goal == Goal::EndAt(at);
        }
        let length = at.saturating_sub(self.slots[0].unwrap_or(at));
        if self.options.not_empty && length == 0 {
            return false;
        }
        if self.options.longest && self.longest.as_ref().is_none_or(|best| length > best.0) {
            let mut slots = self.slots.clone();
            slots[1] = Some(at);
            self.longest = Some((length, slots));
        }
        // The search for the longest match goes on after each match.
        !self.options.longest
    }

    fn look(&mut self, look: Look, reach: usize, body: usize, at: usize) -> Result<bool> {
        if !look.is_behind {
            return Ok(self.run_once(body, at, Goal::AnyEnd)?.is_some() != look.is_negated);
        }
        let earlier = self.text[..at].char_indices().rev().take(reach);
        for start in std::iter::once(at).chain(earlier.map(|(start, _)| start)) {
            if self.run_once(body, start, Goal::EndAt(at))?.is_some() {
                return Ok(!look.is_negated);
            }
        }
        Ok(look.is_negated)
    }

    /// The position after the character at `at`, if that is wanted.
    fn step(&self, at: usize, is_wanted: impl Fn(char) -> bool) -> Option<usize> {
        let character = match *self.text.as_bytes().get(at)? {
            byte if byte.is_ascii() => char::from(byte),
            _ => self.text[at..].chars().next()?,
        };
        is_wanted(character).then(|| at + character.len_utf8())
    }

    fn repeat_group(&self, group: usize, ignore_case: bool, at: usize) -> Option<usize> {
        let captured = (self.text).get(self.slots[2 * group]?..self.slots[2 * group + 1]?)?;
        captured.chars().try_fold(at, |at, wanted| {
            self.step(at, |it| {
                it == wanted || ignore_case && lower(it) == lower(wanted)
            })
        })
    }

    fn is_at(&self, place: Place, at: usize) -> bool {
        let (before, after) = self.text.split_at(at);
        match place {
            Place::Start => before.is_empty(),
            Place::End => after.is_empty(),
            Place::EndOrFinalNewline => after.is_empty() || after == "\n",
            Place::LineStart => before.is_empty() || before.ends_with('\n') && !after.is_empty(),
            Place::LineEnd => after.is_empty() || after.starts_with('\n'),
            Place::WordBoundary => before.ends_with(is_word) != after.starts_with(is_word),
            Place::NoWordBoundary => before.ends_with(is_word) == after.starts_with(is_word),
        }
    }
}
