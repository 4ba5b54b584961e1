//! The names that a term can see.

use std::rc::Rc;

use super::flow::Flow;
use crate::compile::tree::{Def, Term};

pub enum Binding<'a> {
    Variable(&'a str, Flow),
    /// A parameter, its argument, and the scope of the call.
    Argument(&'a str, &'a Term<'a>, Scope<'a>),
    Definition(&'a Def<'a>),
}

/// The innermost binding, and the scope around it.
#[derive(Clone, Default)]
pub struct Scope<'a>(Option<Rc<(Binding<'a>, Scope<'a>)>>);

impl<'a> Scope<'a> {
    pub fn with(&self, binding: Binding<'a>) -> Self {
        Self(Some(Rc::new((binding, self.clone()))))
    }

    /// What `name` stands for, and the scope that it begins. A variable's name has its `$`.
    pub fn find(&self, name: &str, arity: usize) -> Option<(&Binding<'a>, &Self)> {
        let mut scope = self;
        loop {
            let (binding, outer) = &**scope.0.as_ref()?;
            let signature = match binding {
                Binding::Variable(name, _) | Binding::Argument(name, ..) => (*name, 0),
                Binding::Definition(definition) => (definition.name, definition.args.len()),
            };
            if signature == (name, arity) {
                return Some((binding, scope));
            }
            scope = outer;
        }
    }
}
