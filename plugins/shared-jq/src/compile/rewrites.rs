//! The rewrites of `lower` that need to know nothing of what is in scope.

use jaq_core::ops::Math;

use super::tree::{self, Operator, Opt, Part, Pattern, Term, binary, bind, pipe, step};

/// A builtin cannot bind variables. So the source gives their values in an array, and the update and
/// the extraction bind them again from an input of the form `[values, state]`.
pub fn foreach_arguments<'s>(
    source: Term<'s>,
    pattern: Pattern<'s>,
    clauses: Vec<Term<'s>>,
) -> Vec<Term<'s>> {
    let variables = tree::variables(&pattern);
    let values = variables.iter().copied().map(Term::Var);
    let values = values.reduce(|left, right| binary(left, Operator::Comma, right));
    let values = Term::Arr(values.map(Box::new));
    let element = |index| step(Term::Id, Part::Index(Term::Num(index)), Opt::Essential);
    let rebound = |clause| {
        let pattern = Pattern::Arr(variables.iter().copied().map(Pattern::Var).collect());
        binary(
            element("0"),
            Operator::Pipe(Some(pattern)),
            pipe(element("1"), clause),
        )
    };
    let mut clauses = clauses.into_iter();
    let mut next_clause = || clauses.next().unwrap_or(Term::Id);
    vec![
        binary(source, Operator::Pipe(Some(pattern)), values),
        next_clause(),
        rebound(next_clause()),
        rebound(next_clause()),
    ]
}

/// Whether a lowered term gives one output and cannot fail, so that it may run at any time.
pub fn is_constant(term: &Term) -> bool {
    match term {
        Term::Num(_) | Term::Var(_) | Term::Str(..) | Term::Arr(None) => true,
        Term::Neg(operand) => matches!(**operand, Term::Num(_)),
        _ => false,
    }
}

/// jq evaluates the right side of `+` or `==` first, and jaq-core the left. That decides the order
/// of the outputs if both sides have several, and the error if both fail.
pub fn right_first<'s>(left: Term<'s>, operator: Operator<'s>, right: Term<'s>) -> Term<'s> {
    const RIGHT: &str = "$%right";
    let is_harmless = |term: &Term| is_constant(term) || matches!(term, Term::Id);
    if is_harmless(&left) || is_harmless(&right) {
        return binary(left, operator, right);
    }
    bind(right, RIGHT, binary(left, operator, Term::Var(RIGHT)))
}

pub fn add_left_first<'s>(left: Term<'s>, right: Term<'s>) -> Term<'s> {
    const LEFT: &str = "$%left";
    bind(
        left,
        LEFT,
        binary(Term::Var(LEFT), Operator::Math(Math::Add), right),
    )
}

/// Joins `terms` into a tree that is as shallow as can be, since the sandbox's stack is small.
pub fn balanced<'s>(
    mut terms: Vec<Term<'s>>,
    join: fn(Term<'s>, Term<'s>) -> Term<'s>,
) -> Option<Term<'s>> {
    if terms.len() < 2 {
        return terms.pop();
    }
    let second_half = terms.split_off(terms.len() / 2);
    Some(join(balanced(terms, join)?, balanced(second_half, join)?))
}
