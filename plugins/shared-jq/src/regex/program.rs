//! Compiles a pattern's tree into instructions for the matcher.

use std::rc::Rc;

use super::class::Class;
use super::syntax::{Look, Node, Place, Repeat};
use super::{Error, Result};

/// A count such as `{1,63}` is compiled into that many copies. This bounds the nodes of all copies.
const MAX_NODES: usize = 200_000;

pub enum Instruction {
    Character(char),
    Class(Rc<Class>),
    Place(Place),
    BackReference {
        group: usize,
        ignore_case: bool,
    },
    /// Goes to `first`, and to `second` if no match follows.
    Fork {
        first: usize,
        second: usize,
    },
    Jump(usize),
    /// Records the position in a slot.
    Save(usize),
    /// Leaves a loop whose last round, which began at the position in `slot`, matched nothing.
    LeaveIfStuck {
        slot: usize,
        to: usize,
    },
    /// The next instructions, up to an `Accept`, are run apart. Matching then goes on at `then`.
    Atomic {
        then: usize,
    },
    /// As `Atomic`. What it looks for has at most `reach` characters.
    Look {
        look: Look,
        reach: usize,
        then: usize,
    },
    Accept,
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    /// Two for each group, and then one for each loop.
    pub slots: usize,
    /// It has a back-reference or an atomic group, which cannot run in lockstep.
    pub needs_backtracking: bool,
    groups: usize,
    nodes: usize,
}

pub fn compile(tree: &Node, groups: usize) -> Result<Program> {
    let mut program = Program {
        instructions: Vec::new(),
        slots: 2 * (groups + 1),
        needs_backtracking: false,
        groups,
        nodes: 0,
    };
    program.add(tree)?;
    program.push(Instruction::Accept);
    Ok(program)
}

impl Program {
    /// Whether it can match only at the start of the text.
    pub fn is_anchored(&self) -> bool {
        matches!(self.instructions[0], Instruction::Place(Place::Start))
    }

    fn push(&mut self, instruction: Instruction) {
        self.instructions.push(instruction);
    }

    fn end(&self) -> usize {
        self.instructions.len()
    }

    /// Leaves room for an instruction whose target is not known yet.
    fn reserve(&mut self) -> usize {
        self.push(Instruction::Accept);
        self.end() - 1
    }

    /// Makes the instruction `at` choose between going on, and skipping all that has been added.
    fn fill_fork(&mut self, at: usize, prefers_to_skip: bool) {
        let (first, second) = if prefers_to_skip {
            (self.end(), at + 1)
        } else {
            (at + 1, self.end())
        };
        self.instructions[at] = Instruction::Fork { first, second };
    }

    fn add(&mut self, node: &Node) -> Result<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(Error("the pattern is too large"));
        }
        match node {
            Node::Character(character) => self.push(Instruction::Character(*character)),
            Node::Class(class) => self.push(Instruction::Class(class.clone())),
            Node::Place(place) => self.push(Instruction::Place(*place)),
            Node::Restart => self.push(Instruction::Save(0)),
            &Node::BackReference { group, ignore_case } => {
                if group > self.groups {
                    return Err(Error("invalid backref number/name"));
                }
                self.needs_backtracking = true;
                self.push(Instruction::BackReference { group, ignore_case });
            }
            Node::Sequence(nodes) => nodes.iter().try_for_each(|node| self.add(node))?,
            Node::Choice(branches) => self.add_choice(branches)?,
            Node::Repeat(body, repeat) => self.add_repeat(body, *repeat)?,
            Node::Group(number, body) => {
                self.push(Instruction::Save(2 * number));
                self.add(body)?;
                self.push(Instruction::Save(2 * number + 1));
            }
            Node::Atomic(body) | Node::Look(body, _) => {
                self.needs_backtracking |= matches!(node, Node::Atomic(_));
                let at = self.reserve();
                self.add(body)?;
                self.push(Instruction::Accept);
                let then = self.end();
                let reach = lengths(body).1;
                self.instructions[at] = match *node {
                    Node::Look(_, look) => Instruction::Look { look, reach, then },
                    _ => Instruction::Atomic { then },
                };
            }
        }
        Ok(())
    }

    fn add_choice(&mut self, branches: &[Node]) -> Result<()> {
        let Some((last, others)) = branches.split_last() else {
            return Ok(());
        };
        let mut exits = Vec::new();
        for branch in others {
            let fork = self.reserve();
            self.add(branch)?;
            exits.push(self.reserve());
            self.fill_fork(fork, false);
        }
        self.add(last)?;
        for exit in exits {
            self.instructions[exit] = Instruction::Jump(self.end());
        }
        Ok(())
    }

    fn add_repeat(&mut self, body: &Node, repeat: Repeat) -> Result<()> {
        for _ in 0..repeat.least {
            self.add(body)?;
        }
        let mut forks = Vec::new();
        if let Some(most) = repeat.most {
            for _ in repeat.least..most {
                forks.push(self.reserve());
                self.add(body)?;
            }
        } else {
            let start = self.reserve();
            forks.push(start);
            self.add_round(body)?;
            self.push(Instruction::Jump(start));
        }
        for fork in forks {
            self.fill_fork(fork, repeat.is_lazy);
        }
        Ok(())
    }

    /// Adds the body of a loop. The jump back to the loop's start must follow.
    fn add_round(&mut self, body: &Node) -> Result<()> {
        if lengths(body).0 > 0 {
            return self.add(body);
        }
        let slot = self.slots;
        self.slots += 1;
        self.push(Instruction::Save(slot));
        self.add(body)?;
        let to = self.end() + 2;
        self.push(Instruction::LeaveIfStuck { slot, to });
        Ok(())
    }
}

/// The fewest and the most characters that `node` can match.
fn lengths(node: &Node) -> (usize, usize) {
    match node {
        Node::Character(_) | Node::Class(_) => (1, 1),
        Node::Place(_) | Node::Look(..) | Node::Restart => (0, 0),
        Node::BackReference { .. } => (0, usize::MAX),
        Node::Group(_, body) | Node::Atomic(body) => lengths(body),
        Node::Sequence(nodes) => nodes.iter().map(lengths).fold((0, 0), |sum, next| {
            (sum.0.saturating_add(next.0), sum.1.saturating_add(next.1))
        }),
        Node::Choice(nodes) => (nodes.iter().map(lengths)).fold((usize::MAX, 0), |all, next| {
            (all.0.min(next.0), all.1.max(next.1))
        }),
        Node::Repeat(body, repeat) => {
            let (fewest, most) = lengths(body);
            (
                fewest.saturating_mul(repeat.least),
                most.saturating_mul(repeat.most.unwrap_or(usize::MAX)),
            )
        }
    }
}
