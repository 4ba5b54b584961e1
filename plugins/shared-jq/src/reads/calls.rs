//! Follows values through definitions and builtins.

use jaq_core::load::Arena;

use super::flow::Flow;
use super::path::Step;
use super::scope::{Binding, Scope};
use super::terms::{Reader, items};
use crate::builtins;
use crate::compile::parse_definition;
use crate::compile::tree::{Def, Term};
use crate::value::Val;

/// No more calls are followed, since each definition may double them.
const MOST_CALLS: usize = 10_000;

impl Reader<'_> {
    pub fn call<'a>(
        &mut self,
        name: &str,
        arguments: &'a [Term<'a>],
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        self.calls.count += 1;
        if self.calls.count > MOST_CALLS {
            return self.notes.give_up();
        }
        match scope.find(name, arguments.len()) {
            Some((Binding::Argument(_, argument, caller), _)) => {
                self.visit(argument, input, caller)
            }
            Some((Binding::Definition(definition), home)) => {
                self.enter(definition, home, arguments, input, scope)
            }
            _ => self.builtin(name, arguments, input, scope),
        }
    }

    /// `home` is the scope of the definition, and `caller` that of the call.
    fn enter<'a>(
        &mut self,
        definition: &'a Def<'a>,
        home: &Scope<'a>,
        arguments: &'a [Term<'a>],
        input: &Flow,
        caller: &Scope<'a>,
    ) -> Flow {
        let address = std::ptr::from_ref(definition).addr();
        if self.calls.active.contains(&address) {
            return self.notes.give_up();
        }
        let mut inner = home.clone();
        for (parameter, argument) in definition.args.iter().zip(arguments) {
            let name = parameter.trim_start_matches('$');
            inner = inner.with(Binding::Argument(name, argument, caller.clone()));
            if parameter.starts_with('$') {
                let value = self.visit(argument, input, caller);
                inner = inner.with(Binding::Variable(parameter, value));
            }
        }
        self.calls.active.push(address);
        let outputs = self.visit(&definition.body, input, &inner);
        self.calls.active.pop();
        outputs
    }

    fn builtin<'a>(
        &mut self,
        name: &str,
        arguments: &'a [Term<'a>],
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        match (name, arguments) {
            ("empty", []) => Flow::default(),
            ("null", []) => Flow::constant(Val::Null),
            ("true" | "false", []) => Flow::constant(name == "true"),
            ("not", []) => {
                self.notes.consume(input);
                input.negated()
            }
            ("first" | "last", [source]) => self.visit(source, input, scope),
            ("limit" | "skip", [count, source]) => {
                self.consume(count, input, scope);
                self.visit(source, input, scope)
            }
            // These look at no member's value.
            ("keys" | "keys_unsorted", []) => {
                self.notes.need(input);
                Flow::computed()
            }
            ("has", [key]) => {
                let keys = self.visit(key, input, scope);
                let member = self.notes.index(input, &keys);
                self.notes.need(&member);
                Flow::computed()
            }
            ("getpath", [Term::Arr(Some(keys))]) if items(keys).into_iter().all(is_one_key) => {
                items(keys).into_iter().fold(input.clone(), |from, key| {
                    let keys = self.visit(key, input, scope);
                    let outputs = self.notes.index(&from, &keys);
                    self.bounded(outputs)
                })
            }
            ("now", []) => Flow::computed(),
            ("get" | "lookup", [kind, others @ ..]) => {
                for other in others {
                    self.consume(other, input, scope);
                }
                let kinds = self.consume(kind, input, scope);
                let found = self.notes.find(&kinds);
                match name {
                    "lookup" => found.wrapped(&Step::Element),
                    _ => found,
                }
            }
            ("pick", [wanted]) => {
                self.consume(wanted, input, scope);
                self.notes.consume(input)
            }
            ("sort_by" | "unique_by" | "group_by" | "min_by" | "max_by", [key]) => {
                let element = self.notes.step(input, &Step::Each);
                self.consume(key, &element, scope);
                Flow::computed().or(match name {
                    "group_by" => input.clone().wrapped(&Step::Element),
                    "min_by" | "max_by" => element,
                    _ => input.clone(),
                })
            }
            ("sort" | "unique" | "reverse", []) | ("delpaths", [_]) => {
                self.opaque(name, arguments, input, scope).or(input.clone())
            }
            _ => {
                let arena = Arena::default();
                let source = builtins::definition(name, arguments.len());
                match source.and_then(|source| parse_definition(source, &arena).ok()) {
                    Some(it) => self.enter(&it, &Scope::default(), arguments, input, scope),
                    None => self.opaque(name, arguments, input, scope),
                }
            }
        }
    }

    /// A builtin that may use all of its input and of its arguments' outputs.
    fn opaque<'a>(
        &mut self,
        name: &str,
        arguments: &'a [Term<'a>],
        input: &Flow,
        scope: &Scope<'a>,
    ) -> Flow {
        let output = self.notes.consume(input);
        let native = builtins::native(name, arguments.len());
        let takes_values = name == "range" || native.is_some_and(|it| it.is_function);
        for argument in arguments {
            self.consume(argument, if takes_values { input } else { &output }, scope);
        }
        output
    }
}

fn is_one_key(term: &Term) -> bool {
    matches!(term, Term::Str(..) | Term::Num(_) | Term::Var(_))
}
