//! Runs a program along all its ways at once, a character at a time.
//!
//! Of the ways that reach one instruction at one position, only the one that backtracking would try
//! first goes on. So time grows with the text times the pattern, and memory with the pattern alone.
//! The content of a look-around is still run by backtracking.

use super::Result;
use super::matcher::{Goal, MAX_FORKS, Matcher, Slots};
use super::program::Instruction;

/// The ways that wait at one position for a character or to be accepted, the preferred first.
#[derive(Default)]
struct Ways {
    instructions: Vec<usize>,
    /// The slots of each way, end to end.
    slots: Slots,
}

struct Lockstep<'a> {
    matcher: Matcher<'a>,
    /// For each instruction, the last position at which a way reached it.
    reached_at: Vec<Option<usize>>,
}

/// The first match at `from` or later. The program must not need backtracking.
pub fn find(matcher: Matcher, from: usize) -> Result<Option<Slots>> {
    let (program, text) = (matcher.program, matcher.text);
    let mut search = Lockstep {
        matcher,
        reached_at: vec![None; program.instructions.len()],
    };
    let (mut here, mut ahead) = (Ways::default(), Ways::default());
    let mut found = None;
    for at in (from..=text.len()).filter(|at| text.is_char_boundary(*at)) {
        search.matcher.forks_left = MAX_FORKS;
        if found.is_none() && (at == 0 || !program.is_anchored()) {
            search.start(at, &mut here)?;
        } else if here.instructions.is_empty() {
            break;
        }
        // A way that is accepted later was preferred to the one that was accepted before.
        found = search.advance(&here, at, &mut ahead)?.or(found);
        std::mem::swap(&mut here, &mut ahead);
    }
    Ok(found.or(search.matcher.into_longest()))
}

impl Lockstep<'_> {
    /// Adds the ways of a match that starts at `at`.
    fn start(&mut self, at: usize, ways: &mut Ways) -> Result<()> {
        if !self.matcher.may_start_at(at) {
            return Ok(());
        }
        self.matcher.slots.fill(None);
        self.matcher.slots[0] = Some(at);
        self.spread(0, at, ways)
    }

    /// Fills `ahead` with the ways that get past the character at `at`. If one is accepted, it gives
    /// up those behind it, and returns its slots.
    fn advance(&mut self, here: &Ways, at: usize, ahead: &mut Ways) -> Result<Option<Slots>> {
        let program = self.matcher.program;
        ahead.instructions.clear();
        ahead.slots.clear();
        for (&number, slots) in here
            .instructions
            .iter()
            .zip(here.slots.chunks(program.slots))
        {
            if let Some((next, after)) = self.matcher.execute(number, at)? {
                self.matcher.slots.copy_from_slice(slots);
                self.spread(next, after, ahead)?;
            } else if matches!(program.instructions[number], Instruction::Accept) {
                self.matcher.slots.copy_from_slice(slots);
                if self.matcher.accepts(at, Goal::Match) {
                    self.matcher.slots[1] = Some(at);
                    return Ok(Some(self.matcher.slots.clone()));
                }
            }
        }
        Ok(None)
    }

    /// Adds each way from the instruction `next` to one that waits.
    fn spread(&mut self, mut next: usize, at: usize, ways: &mut Ways) -> Result<()> {
        loop {
            let is_first_here = self.reached_at[next].replace(at) != Some(at);
            let step = match self.matcher.program.instructions[next] {
                _ if !is_first_here => None,
                Instruction::Character(_) | Instruction::Class(_) | Instruction::Accept => {
                    ways.instructions.push(next);
                    ways.slots.extend_from_slice(&self.matcher.slots);
                    None
                }
                _ => self.matcher.execute(next, at)?,
            };
            match step.or_else(|| self.matcher.backtrack(0)) {
                Some((instruction, _)) => next = instruction,
                None => return Ok(()),
            }
        }
    }
}
