//! Follows values through jq's syntax.

use jaq_core::load::lex::StrPart;
use jaq_core::ops::Cmp;

use super::Facts;
use super::flow::{Flow, Source};
use super::notes::Notes;
use super::path::Step;
use super::scope::{Binding, Scope};
use crate::compile::tree::{Operator, Part, Pattern, Term, literal_text};
use crate::value::{Val, parse};

/// No term below this depth is followed, since the sandbox's stack is small.
const MOST_DEPTH: usize = 200;
/// A flow with more sources is not followed, since each `,` in a pipe may double them.
const MOST_SOURCES: usize = 64;

#[derive(Default)]
pub struct Calls {
    pub count: usize,
    /// The addresses of the definitions that are being followed.
    pub active: Vec<usize>,
}

pub struct Reader<'f> {
    pub notes: Notes<'f>,
    pub calls: Calls,
    depth: usize,
}

/// The terms that commas join in `term`, in order.
pub fn items<'a>(mut term: &'a Term<'a>) -> Vec<&'a Term<'a>> {
    let mut items = Vec::new();
    while let Term::BinOp(left, Operator::Comma, right) = term {
        items.push(&**right);
        term = left;
    }
    items.push(term);
    items.reverse();
    items
}

impl<'f> Reader<'f> {
    pub fn new(facts: &'f Facts<'f>) -> Self {
        Self {
            notes: Notes::new(facts),
            calls: Calls::default(),
            depth: 0,
        }
    }

    /// Notes what `term` reads when it is given `input`, and returns its outputs.
    pub fn visit<'a>(&mut self, term: &'a Term<'a>, input: &Flow, scope: &Scope<'a>) -> Flow {
        if input.is_empty() {
            return Flow::default();
        }
        if self.depth == MOST_DEPTH {
            return self.notes.give_up();
        }
        self.depth += 1;
        let outputs = self.outputs(term, input, scope);
        self.depth -= 1;
        self.bounded(outputs)
    }

    /// As [`Reader::visit`], for a term whose outputs are used as a whole.
    pub fn consume<'a>(&mut self, term: &'a Term<'a>, input: &Flow, scope: &Scope<'a>) -> Flow {
        let outputs = self.visit(term, input, scope);
        self.notes.consume(&outputs);
        outputs
    }

    pub fn bounded(&mut self, flow: Flow) -> Flow {
        if flow.sources().len() > MOST_SOURCES {
            return self.notes.consume(&flow);
        }
        flow
    }

    fn outputs<'a>(&mut self, term: &'a Term<'a>, input: &Flow, scope: &Scope<'a>) -> Flow {
        match term {
            Term::Id => input.clone(),
            Term::Recurse => self.notes.consume(input),
            Term::Break(_) | Term::Arr(None) => Flow::computed(),
            Term::Num(digits) => parse(digits).map_or_else(|_| Flow::computed(), Flow::constant),
            Term::Neg(operand) => match self.consume(operand, input, scope).sources() {
                [Source::Constant(Val::Number(it))] => Flow::constant(Val::Number(it.negated())),
                _ => Flow::computed(),
            },
            Term::Str(_, pieces) => {
                for piece in pieces {
                    if let StrPart::Term(term) = piece {
                        self.consume(term, input, scope);
                    }
                }
                literal_text(term).map_or_else(Flow::computed, Flow::constant)
            }
            Term::Var(name) => match scope.find(name, 0) {
                Some((Binding::Variable(_, value), _)) => value.clone(),
                _ => Flow::computed(),
            },
            Term::Arr(Some(items)) => self.visit(items, input, scope).wrapped(&Step::Element),
            Term::Obj(members) => self.object(members, input, scope),
            Term::Path(start, path) => {
                let start = self.visit(start, input, scope);
                (path.0.iter()).fold(start, |from, (part, _)| self.part(from, part, input, scope))
            }
            Term::BinOp(_, Operator::Comma, _) => {
                items(term).into_iter().fold(Flow::default(), |all, item| {
                    let all = all.or(self.visit(item, input, scope));
                    self.bounded(all)
                })
            }
            Term::BinOp(left, operator, right) => {
                self.operation(left, operator, right, input, scope)
            }
            Term::Label(_, body) | Term::TryCatch(body, None) => self.visit(body, input, scope),
            Term::TryCatch(body, Some(handler)) => {
                let outputs = self.visit(body, input, scope);
                outputs.or(self.visit(handler, &Flow::computed(), scope))
            }
            Term::IfThenElse(branches, otherwise) => {
                self.conditional(branches, otherwise.as_deref(), input, scope)
            }
            Term::Fold(_, source, pattern, clauses) => {
                let item = self.visit(source, input, scope);
                let inner = self.bind(pattern, item, input, scope);
                for (at, clause) in clauses.iter().enumerate() {
                    match at {
                        0 => self.consume(clause, input, scope),
                        _ => self.consume(clause, &Flow::computed(), &inner),
                    };
                }
                Flow::computed()
            }
            Term::Def(definitions, body) => {
                let bindings = definitions.iter().map(Binding::Definition);
                let inner = bindings.fold(scope.clone(), |scope, it| scope.with(it));
                self.visit(body, input, &inner)
            }
            Term::Call(name, arguments) => self.call(name, arguments, input, scope),
        }
    }

    fn object<'a>(
        &mut self,
        members: &'a [(Term<'a>, Option<Term<'a>>)],
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        let mut object = Flow::computed();
        for (key, value) in members {
            let keys = self.consume(key, input, scope);
            let value = match value {
                Some(value) => self.visit(value, input, scope),
                None => self.notes.index(input, &keys),
            };
            let step = match keys.sources() {
                [key] => key.as_step(),
                _ => Step::Computed,
            };
            object = self.bounded(object.or(value.wrapped(&step)));
        }
        object
    }

    fn part<'a>(
        &mut self,
        from: Flow,
        part: &'a Part<'a>,
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        match part {
            Part::Index(key) => {
                let keys = self.visit(key, input, scope);
                let outputs = self.notes.index(&from, &keys);
                self.bounded(outputs)
            }
            Part::Range(None, None) => self.notes.step(&from, &Step::Each),
            Part::Range(start, end) => {
                for bound in start.iter().chain(end) {
                    self.consume(bound, input, scope);
                }
                self.notes.consume(&from).or(from)
            }
        }
    }

    fn conditional<'a>(
        &mut self,
        branches: &'a [(Term<'a>, Term<'a>)],
        otherwise: Option<&'a Term<'a>>,
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        let mut outputs = Flow::default();
        for (condition, branch) in branches {
            let condition = self.consume(condition, input, scope);
            if condition.may_be(true) {
                outputs = outputs.or(self.visit(branch, input, scope));
            }
            if !condition.may_be(false) {
                return outputs;
            }
        }
        outputs.or(otherwise.map_or_else(|| input.clone(), |it| self.visit(it, input, scope)))
    }

    /// `scope`, with the variables that `pattern` takes from `value`.
    fn bind<'a>(
        &mut self,
        pattern: &'a Pattern<'a>,
        value: Flow,
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Scope<'a> {
        match pattern {
            Pattern::Var(name) => scope.with(Binding::Variable(name, value)),
            Pattern::Arr(items) => items.iter().fold(scope.clone(), |scope, item| {
                let element = self.notes.step(&value, &Step::Element);
                self.bind(item, element, input, &scope)
            }),
            Pattern::Obj(members) => members.iter().fold(scope.clone(), |scope, (key, item)| {
                if literal_text(key).is_none() {
                    self.notes.consume(&input.clone().or(value.clone()));
                }
                let keys = self.visit(key, &Flow::computed(), &scope);
                let member = self.notes.index(&value, &keys);
                self.bind(item, member, input, &scope)
            }),
        }
    }

    fn operation<'a>(
        &mut self,
        left: &'a Term<'a>,
        operator: &'a Operator<'a>,
        right: &'a Term<'a>,
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        match operator {
            Operator::Pipe(None) => {
                let piped = self.visit(left, input, scope);
                self.visit(right, &piped, scope)
            }
            Operator::Pipe(Some(pattern)) => {
                let value = self.visit(left, input, scope);
                let inner = self.bind(pattern, value, input, scope);
                self.visit(right, input, &inner)
            }
            Operator::Alt => {
                // It asks only whether the value is null or false, and hands it on.
                let first = self.visit(left, input, scope);
                self.notes.need(&first);
                first.or(self.visit(right, input, scope))
            }
            Operator::And | Operator::Or => {
                let decisive = matches!(operator, Operator::Or);
                let first = self.consume(left, input, scope);
                let mut second = Flow::default();
                if first.may_be(!decisive) {
                    second = self.consume(right, input, scope);
                }
                Flow::booleans(|it| second.may_be(it) || (it == decisive && first.may_be(it)))
            }
            Operator::Assign | Operator::Update | Operator::UpdateMath(_) | Operator::UpdateAlt => {
                // The left side may be a path that only the expression uses.
                let named = std::mem::take(&mut self.notes.reads.named);
                let targets = self.visit(left, input, scope);
                self.notes.reads.named = named;
                let is_update = matches!(operator, Operator::Update);
                self.consume(right, if is_update { &targets } else { input }, scope);
                self.notes.assign(&targets);
                self.notes.consume(input).or(input.clone())
            }
            Operator::Comma | Operator::Math(_) | Operator::Cmp(_) => {
                let [left, right] = [left, right].map(|side| self.consume(side, input, scope));
                match operator {
                    Operator::Cmp(Cmp::Eq) => left.equals(&right),
                    Operator::Cmp(Cmp::Ne) => left.equals(&right).negated(),
                    _ => Flow::computed(),
                }
            }
        }
    }
}
