//! Rewrites a syntax tree so that jaq-core gives jq's results, and collects the builtins it calls.
//!
//! A name with `%` in it cannot be written in an expression, so no expression can redefine it.

use std::mem::{replace, take};

use jaq_core::compile::Undefined;
use jaq_core::load::Arena;
use jaq_core::load::lex::StrPart;
use jaq_core::native::Fun;
use jaq_core::ops::Math;

use super::Refusal;
use super::parse::parse_definition;
use super::rewrites::{add_left_first, balanced, foreach_arguments, is_constant, right_first};
use super::tree::{self, Def, Operator, Opt, Part, Pattern, Piece, Term, binary, bind, pipe, step};
use crate::builtins;
use crate::surroundings::Data;

type Result<T> = std::result::Result<T, Refusal>;

pub struct Program<'s> {
    pub body: Term<'s>,
    /// The builtins that it needs and that are written in jq, each after those that it calls.
    pub definitions: Vec<Def<'s>>,
    /// The builtins that it needs and that are written in Rust.
    pub natives: Vec<Fun<Data>>,
    /// What is wrong with the first call whose regex is not valid.
    pub broken_regex: Option<String>,
}

pub fn lower<'s>(term: Term<'s>, arena: &'s Arena) -> Result<Program<'s>> {
    let mut lowering = Lowering {
        arena,
        scope: Vec::new(),
        definitions: Vec::new(),
        natives: Vec::new(),
        broken_regex: None,
        is_in_builtin: false,
    };
    let body = lowering.term(term)?;
    Ok(Program {
        body,
        definitions: lowering.definitions,
        natives: lowering.natives,
        broken_regex: lowering.broken_regex,
    })
}

struct Lowering<'s> {
    arena: &'s Arena,
    /// The definitions and parameters that are visible, the innermost last.
    scope: Vec<Local<'s>>,
    definitions: Vec<Def<'s>>,
    natives: Vec<Fun<Data>>,
    broken_regex: Option<String>,
    is_in_builtin: bool,
}

struct Local<'s> {
    name: &'s str,
    arity: usize,
    is_called: bool,
}

impl<'s> Lowering<'s> {
    fn term(&mut self, term: Term<'s>) -> Result<Term<'s>> {
        Ok(match term {
            Term::Id | Term::Num(_) | Term::Var(_) | Term::Arr(None) => term,
            Term::Recurse => self.builtin("recurse%", Vec::new())?,
            Term::Str(format, pieces) => self.string(format, pieces)?,
            Term::Arr(Some(items)) => Term::Arr(Some(self.boxed(*items)?)),
            Term::Obj(members) => self.object(members)?,
            Term::Neg(operand) => Term::Neg(self.boxed(*operand)?),
            Term::BinOp(left, operator, right) => self.operation(*left, operator, *right)?,
            // In jq a `break` is an error, which a `try` on its way to the label catches. The
            // label's variable has no `$`, so that it is apart from the variable of the same name.
            Term::Label(name, body) => {
                let name = &name[1..];
                let handler = self.builtin("rethrow_unless%", vec![Term::Var(name)])?;
                let body = Term::TryCatch(self.boxed(*body)?, Some(Box::new(handler)));
                bind(self.builtin("new_label%", Vec::new())?, name, body)
            }
            Term::Break(name) => self.builtin("break%", vec![Term::Var(&name[1..])])?,
            Term::Fold(keyword, source, pattern, clauses) => {
                self.fold(keyword, *source, pattern, clauses)?
            }
            Term::TryCatch(body, handler) => {
                let handler = handler.map(|handler| self.boxed(*handler)).transpose()?;
                Term::TryCatch(self.boxed(*body)?, handler)
            }
            Term::IfThenElse(branches, otherwise) => {
                let mut lowered = Vec::new();
                for (condition, branch) in branches {
                    lowered.push((self.term(condition)?, self.term(branch)?));
                }
                Term::IfThenElse(lowered, otherwise.map(|it| self.boxed(*it)).transpose()?)
            }
            Term::Def(definitions, body) => {
                let outer = self.scope.len();
                let definitions = definitions.into_iter().map(|it| self.definition(it));
                let term = Term::Def(definitions.collect::<Result<_>>()?, self.boxed(*body)?);
                self.scope.truncate(outer);
                term
            }
            Term::Call(name, arguments) => {
                let arguments = self.terms(arguments)?;
                self.call(name, arguments)?
            }
            Term::Path(start, path) => {
                let mut term = self.term(*start)?;
                for (part, opt) in path.0 {
                    term = self.step(term, part, opt)?;
                }
                term
            }
        })
    }

    fn boxed(&mut self, term: Term<'s>) -> Result<Box<Term<'s>>> {
        self.term(term).map(Box::new)
    }

    fn terms(&mut self, terms: Vec<Term<'s>>) -> Result<Vec<Term<'s>>> {
        terms.into_iter().map(|term| self.term(term)).collect()
    }

    fn pattern(&mut self, pattern: Pattern<'s>) -> Result<Pattern<'s>> {
        Ok(match pattern {
            Pattern::Var(_) => pattern,
            Pattern::Arr(items) => {
                let items = items.into_iter().map(|item| self.pattern(item));
                Pattern::Arr(items.collect::<Result<_>>()?)
            }
            Pattern::Obj(members) => {
                let mut lowered = Vec::new();
                for (key, pattern) in members {
                    lowered.push((self.term(key)?, self.pattern(pattern)?));
                }
                Pattern::Obj(lowered)
            }
        })
    }

    fn declare(&mut self, name: &'s str, arity: usize) {
        self.scope.push(Local {
            name,
            arity,
            is_called: false,
        });
    }

    /// Leaves the definition in scope.
    fn definition(&mut self, Def { name, args, body }: Def<'s>) -> Result<Def<'s>> {
        self.declare(name, args.len());
        let first_parameter = self.scope.len();
        let bare = |parameter: &'s str| parameter.trim_start_matches('$');
        for parameter in &args {
            self.declare(bare(parameter), 0);
        }
        let mut body = self.term(body)?;
        let locals = self.scope.split_off(first_parameter);

        // In jq the parameter `$x` can also be called, as `x`. In jaq-core it is only a variable.
        let mut uses = args.iter().zip(&locals);
        if !uses.any(|(parameter, local)| parameter.starts_with('$') && local.is_called) {
            return Ok(Def { name, args, body });
        }
        for variable in args.iter().rev().filter(|it| it.starts_with('$')) {
            body = bind(Term::Call(bare(variable), Vec::new()), variable, body);
        }
        let args = args.into_iter().map(bare).collect();
        Ok(Def { name, args, body })
    }

    fn call(&mut self, name: &'s str, arguments: Vec<Term<'s>>) -> Result<Term<'s>> {
        let mut innermost_first = self.scope.iter_mut().rev();
        match innermost_first.find(|it| it.name == name && it.arity == arguments.len()) {
            Some(local) => {
                local.is_called = true;
                Ok(Term::Call(name, arguments))
            }
            None if builtins::is_helper(name) && !self.is_in_builtin => {
                let what = Undefined::Filter(arguments.len());
                Err(Refusal::Undefined(vec![(name.to_owned(), what)]))
            }
            None => {
                if self.broken_regex.is_none() {
                    let literals = Vec::from_iter(arguments.iter().map(tree::literal_text));
                    self.broken_regex = builtins::broken_regex(name, &literals);
                }
                self.builtin(name, arguments)
            }
        }
    }

    /// Calls a builtin, and adds it to the program. jaq-core reports a name that is none.
    fn builtin(&mut self, name: &'s str, mut arguments: Vec<Term<'s>>) -> Result<Term<'s>> {
        let arity = arguments.len();
        if let Some(native) = builtins::native(name, arity) {
            if native.is_function {
                arguments.reverse();
            }
            let is_it =
                |(known, parameters, _): &Fun<Data>| (*known, parameters.len()) == (name, arity);
            if !self.natives.iter().any(is_it) {
                self.natives.push(native.to_fun());
            }
        } else if !(self.definitions.iter()).any(|it| it.name == name && it.args.len() == arity)
            && let Some(source) = builtins::definition(name, arity)
        {
            let caller = (
                take(&mut self.scope),
                replace(&mut self.is_in_builtin, true),
            );
            let definition = self.definition(parse_definition(source, self.arena)?)?;
            self.definitions.push(definition);
            (self.scope, self.is_in_builtin) = caller;
        }
        Ok(Term::Call(name, arguments))
    }

    fn operation(
        &mut self,
        left: Term<'s>,
        operator: Operator<'s>,
        right: Term<'s>,
    ) -> Result<Term<'s>> {
        const OPERAND: &str = "$%operand";
        let (left, right) = (self.term(left)?, self.term(right)?);
        Ok(match operator {
            Operator::Pipe(Some(pattern)) => {
                binary(left, Operator::Pipe(Some(self.pattern(pattern)?)), right)
            }
            Operator::Math(_) | Operator::Cmp(_) => right_first(left, operator, right),
            // As a path, jaq-core's `//` also gives the left side's false and null values.
            Operator::Alt if !self.has_one_output(&left) => {
                binary(self.builtin("truthy%", vec![left])?, operator, right)
            }
            Operator::Assign => self.builtin("assign%", vec![left, right])?,
            Operator::Update if self.has_one_output(&right) => {
                self.builtin("update_in_place%", vec![left, right])?
            }
            Operator::Update => self.builtin("update%", vec![left, right])?,
            Operator::UpdateMath(_) | Operator::UpdateAlt => {
                let operator = match operator {
                    Operator::UpdateMath(math) => Operator::Math(math),
                    _ => Operator::Alt,
                };
                let change = binary(Term::Id, operator, Term::Var(OPERAND));
                let update = self.builtin("update_in_place%", vec![left, change])?;
                bind(right, OPERAND, update)
            }
            _ => binary(left, operator, right),
        })
    }

    /// jq evaluates a key before the term that it indexes, and jaq-core after.
    fn step(&mut self, term: Term<'s>, part: Part<'s>, opt: Opt) -> Result<Term<'s>> {
        let mut bindings = Vec::new();
        let mut hoist = |key: Term<'s>, variable: &'s str| {
            let key = self.term(key)?;
            if is_constant(&key) {
                return Ok(key);
            }
            bindings.push((key, variable));
            Ok(Term::Var(variable))
        };
        let part = match part {
            Part::Index(key) => Part::Index(hoist(key, "$%key")?),
            Part::Range(start, end) => Part::Range(
                start.map(|start| hoist(start, "$%start")).transpose()?,
                end.map(|end| hoist(end, "$%end")).transpose()?,
            ),
        };
        let mut term = step(term, part, opt);
        for (key, variable) in bindings.into_iter().rev() {
            term = bind(key, variable, term);
        }
        Ok(term)
    }

    /// Makes a sum of the pieces, so that they are evaluated in the order of `+`.
    fn string(&mut self, format: Option<&'s str>, pieces: Vec<Piece<'s>>) -> Result<Term<'s>> {
        let mut addends = Vec::new();
        for piece in pieces {
            match (piece, addends.last_mut()) {
                (StrPart::Term(term), _) => {
                    let format = match format {
                        Some(name) => self.call(name, Vec::new())?,
                        None => self.builtin("@text", Vec::new())?,
                    };
                    addends.push(pipe(self.term(term)?, format));
                }
                (plain, Some(Term::Str(_, earlier))) => earlier.push(plain),
                (plain, _) => addends.push(Term::Str(None, vec![plain])),
            }
        }
        for addend in &mut addends {
            if let Some(text) = tree::literal_text(addend) {
                *addend = tree::string(self.arena.alloc(text));
            }
        }
        let add = |left, right| right_first(left, Operator::Math(Math::Add), right);
        Ok(balanced(addends, add).unwrap_or_else(|| tree::string("")))
    }

    /// Adds the members one by one. jaq-core would lose an error in one if a later one is `empty`.
    fn object(&mut self, members: Vec<(Term<'s>, Option<Term<'s>>)>) -> Result<Term<'s>> {
        // Each member makes the tree deeper, so a long table is built in parts.
        const MEMBERS_IN_PART: usize = 32;
        let mut parts = Vec::new();
        let mut object = Term::Obj(Vec::new());
        for (at, (key, value)) in members.into_iter().enumerate() {
            if at > 0 && at % MEMBERS_IN_PART == 0 {
                parts.push(replace(&mut object, Term::Obj(Vec::new())));
            }
            let key = self.term(key)?;
            object = match value {
                Some(value) => {
                    let value = self.term(value)?;
                    self.builtin("add_member%", vec![object, key, value])?
                }
                None => self.builtin("copy_member%", vec![object, key])?,
            };
        }
        parts.push(object);
        Ok(balanced(parts, add_left_first).unwrap_or_default())
    }

    /// Lowers `reduce` or `foreach`. jq goes on with the update's last output, or with null if it has
    /// none. jaq-core would go on once with each.
    fn fold(
        &mut self,
        keyword: &'s str,
        source: Term<'s>,
        pattern: Pattern<'s>,
        clauses: Vec<Term<'s>>,
    ) -> Result<Term<'s>> {
        let source = self.term(source)?;
        let pattern = self.pattern(pattern)?;
        let mut clauses = self.terms(clauses)?;
        match (keyword, clauses.as_mut_slice()) {
            (_, [_, update, ..]) if self.has_one_output(update) => {}
            ("reduce", [_, update]) => {
                *update = self.builtin("last_or_null%", vec![take(update)])?
            }
            ("foreach", [_, _] | [_, _, _]) => {
                return self.builtin("foreach%", foreach_arguments(source, pattern, clauses));
            }
            // jaq-core refuses any other number of clauses.
            _ => {}
        }
        Ok(Term::Fold(keyword, Box::new(source), pattern, clauses))
    }

    /// Whether a lowered term surely gives one output or an error. If in doubt, it is false.
    fn has_one_output(&self, term: &Term) -> bool {
        let one = |term| self.has_one_output(term);
        match term {
            Term::Id | Term::Num(_) | Term::Var(_) | Term::Str(..) | Term::Arr(_) => true,
            Term::Obj(members) => members.is_empty(),
            Term::Neg(operand) => one(operand),
            Term::IfThenElse(branches, otherwise) => {
                (branches.iter()).all(|(condition, branch)| one(condition) && one(branch))
                    && otherwise.as_deref().is_none_or(one)
            }
            Term::BinOp(left, operator, right) => match operator {
                Operator::Comma | Operator::Pipe(Some(Pattern::Arr(_) | Pattern::Obj(_))) => false,
                _ => one(left) && one(right),
            },
            // The keys are constants by now.
            Term::Path(start, path) => {
                let is_plain = |(part, opt): &(Part, Opt)| {
                    matches!(opt, Opt::Essential) && !matches!(part, Part::Range(None, None))
                };
                one(start) && path.0.iter().all(is_plain)
            }
            Term::Call("update%" | "update_in_place%", _) => true,
            Term::Call("assign%", left_and_right) => left_and_right.last().is_some_and(one),
            Term::Call("add_member%" | "copy_member%", arguments) => arguments.iter().all(one),
            Term::Call(name, arguments) => {
                !self.scope.iter().any(|local| local.name == *name)
                    && builtins::native(name, arguments.len()).is_some_and(|it| it.is_function)
                    && arguments.iter().all(one)
            }
            _ => false,
        }
    }
}
