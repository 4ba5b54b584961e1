//! Tells, without running an expression, which paths of its input it plainly reads.
//!
//! It follows a value only while it is sure where in the input the value comes from. So it misses
//! paths, such as those behind a computed key or the expression's own `def`, but it makes none up.

use std::fmt;

use jaq_core::load::Arena;
use jaq_core::load::lex::StrPart;

use crate::builtins;
use crate::compile::parse;
use crate::compile::tree::{self, Operator, Part, Pattern, Term, literal_text};
use crate::value::Val;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// Into one element of an array.
    Element,
    /// Into each element of an array, or each member of an object: `.[]` does not tell which.
    Each,
}

/// A path from the root of the input. `Display` writes it as jq.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputPath(pub Vec<Step>);

impl fmt::Display for InputPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_name = |key: &str| {
            key.starts_with(|it: char| !it.is_ascii_digit())
                && key
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        for (at, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if is_name(key) => write!(f, ".{key}")?,
                Step::Key(key) => write!(f, ".{}", Val::from(key.as_str()))?,
                Step::Element | Step::Each => f.write_str(if at == 0 { ".[]" } else { "[]" })?,
            }
        }
        Ok(())
    }
}

/// The paths that `code` plainly reads, less those that only lead to another. If `code` is not
/// valid, there are none.
pub fn paths_read(code: &str) -> Vec<InputPath> {
    let arena = Arena::default();
    let mut reader = Reader::default();
    if let Ok(term) = parse(code, &arena) {
        reader.visit(&term, &Some(InputPath::default()));
    }
    reader.paths
}

/// Where in the input a value comes from, if that is sure.
type Origin = Option<InputPath>;

#[derive(Default)]
struct Reader<'s> {
    paths: Vec<InputPath>,
    /// The variables in scope, the innermost last.
    variables: Vec<(&'s str, Origin)>,
    /// The names that the expression has defined, which may hide builtins.
    defined: Vec<&'s str>,
}

impl<'s> Reader<'s> {
    /// Notes what `term` reads when it is given `input`, and returns the origin of its outputs.
    fn visit(&mut self, term: &Term<'s>, input: &Origin) -> Origin {
        match term {
            Term::Id => return input.clone(),
            Term::Var(name) => return self.variables.iter().rfind(|it| it.0 == *name)?.1.clone(),
            Term::Path(start, path) => {
                let start = self.visit(start, input);
                return (path.0.iter()).fold(start, |from, (part, _)| self.part(from, part, input));
            }
            Term::BinOp(left, operator, right) => {
                return self.operation(left, operator, right, input);
            }
            Term::Call(name, arguments) if !self.defined.contains(name) => {
                return self.builtin(name, arguments, input);
            }
            Term::Def(definitions, body) => {
                self.defined.extend(definitions.iter().map(|it| it.name));
                return self.visit(body, input);
            }
            Term::TryCatch(body, None) | Term::Label(_, body) => return self.visit(body, input),
            Term::TryCatch(body, Some(_)) | Term::Neg(body) | Term::Arr(Some(body)) => {
                self.visit(body, input);
            }
            Term::IfThenElse(branches, otherwise) => {
                let terms = branches.iter().flat_map(|(condition, it)| [condition, it]);
                self.visit_all(terms.chain(otherwise.as_deref()), input);
            }
            Term::Str(_, pieces) => {
                for piece in pieces {
                    if let StrPart::Term(term) = piece {
                        self.visit(term, input);
                    }
                }
            }
            Term::Obj(members) => {
                for (key, value) in members {
                    self.visit(key, input);
                    match value {
                        Some(value) => self.visit(value, input),
                        None => self.step(input.clone(), literal_text(key).map(Step::Key)),
                    };
                }
            }
            Term::Fold(_, source, pattern, clauses) => {
                let item = self.visit(source, input);
                self.visit_all(clauses.first(), input);
                let outer = self.bind(pattern, item);
                self.visit_all(clauses.iter().skip(1), &None);
                self.variables.truncate(outer);
            }
            _ => {}
        }
        None
    }

    fn visit_all<'t>(&mut self, terms: impl IntoIterator<Item = &'t Term<'s>>, input: &Origin)
    where
        's: 't,
    {
        for term in terms {
            self.visit(term, input);
        }
    }

    /// Goes one step further, and notes the path as read.
    fn step(&mut self, from: Origin, step: Option<Step>) -> Origin {
        let mut path = from?;
        path.0.push(step?);
        if !self.paths.iter().any(|known| known.0.starts_with(&path.0)) {
            self.paths.retain(|known| !path.0.starts_with(&known.0));
            self.paths.push(path.clone());
        }
        Some(path)
    }

    fn part(&mut self, from: Origin, part: &Part<'s>, input: &Origin) -> Origin {
        match part {
            Part::Index(key) if is_number(key) => self.step(from, Some(Step::Element)),
            Part::Index(key) => {
                self.visit(key, input);
                self.step(from, literal_text(key).map(Step::Key))
            }
            Part::Range(None, None) => self.step(from, Some(Step::Each)),
            Part::Range(start, end) => {
                self.visit_all(start.iter().chain(end), input);
                from
            }
        }
    }

    /// Brings the pattern's variables into scope, and returns how many there were before.
    fn bind(&mut self, pattern: &Pattern<'s>, source: Origin) -> usize {
        let outer = self.variables.len();
        let origin = source.filter(|_| matches!(pattern, Pattern::Var(_)));
        for name in tree::variables(pattern) {
            self.variables.push((name, origin.clone()));
        }
        outer
    }

    fn operation(
        &mut self,
        left: &Term<'s>,
        operator: &Operator<'s>,
        right: &Term<'s>,
        input: &Origin,
    ) -> Origin {
        match operator {
            Operator::Pipe(None) => {
                let piped = self.visit(left, input);
                return self.visit(right, &piped);
            }
            Operator::Pipe(Some(pattern)) => {
                let source = self.visit(left, input);
                let outer = self.bind(pattern, source);
                let output = self.visit(right, input);
                self.variables.truncate(outer);
                return output;
            }
            // An empty default has nothing to read, so what follows it reads the left side.
            Operator::Alt if is_empty_container(right) => return self.visit(left, input),
            // The left side of an assignment may be a path that only the expression uses.
            Operator::Update => {}
            Operator::Assign | Operator::UpdateMath(_) | Operator::UpdateAlt => {
                self.visit(right, input);
            }
            _ => self.visit_all([left, right], input),
        }
        None
    }

    fn builtin(&mut self, name: &str, arguments: &[Term<'s>], input: &Origin) -> Origin {
        match (name, arguments) {
            ("select", [condition]) => {
                self.visit(condition, input);
                return input.clone();
            }
            ("values" | "arrays" | "objects", []) => return input.clone(),
            ("first" | "last", []) => return self.step(input.clone(), Some(Step::Element)),
            ("first" | "last", [source]) => return self.visit(source, input),
            ("has", [key]) => {
                self.visit(key, input);
                self.step(input.clone(), literal_text(key).map(Step::Key));
            }
            ("any" | "all", [source, condition]) => {
                let item = self.visit(source, input);
                self.visit(condition, &item);
            }
            (
                "map" | "any" | "all" | "sort_by" | "group_by" | "unique_by" | "min_by" | "max_by",
                [filter],
            ) => {
                let element = self.step(input.clone(), Some(Step::Each));
                self.visit(filter, &element);
            }
            ("IN" | "in" | "inside" | "index" | "isempty" | "add", _) => {
                self.visit_all(arguments, input);
            }
            _ if builtins::native(name, arguments.len()).is_some_and(|it| it.is_function) => {
                self.visit_all(arguments, input);
            }
            _ => {}
        }
        None
    }
}

fn is_empty_container(term: &Term) -> bool {
    match term {
        Term::Arr(items) => items.is_none(),
        Term::Obj(members) => members.is_empty(),
        _ => false,
    }
}

fn is_number(term: &Term) -> bool {
    match term {
        Term::Neg(operand) => is_number(operand),
        other => matches!(other, Term::Num(_)),
    }
}
