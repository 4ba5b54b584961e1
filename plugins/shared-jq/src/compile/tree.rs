//! jaq-core's syntax tree, and short ways to build one.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse;

pub type Term<'s> = parse::Term<&'s str>;
pub type Def<'s> = parse::Def<&'s str>;
pub type Pattern<'s> = parse::Pattern<&'s str>;
pub type Operator<'s> = parse::BinaryOp<&'s str>;
pub type Piece<'s> = StrPart<&'s str, Term<'s>>;
pub type Part<'s> = jaq_core::path::Part<Term<'s>>;
pub use jaq_core::path::{Opt, Path};

pub fn string(text: &str) -> Term<'_> {
    Term::Str(None, vec![StrPart::Str(text)])
}

pub fn binary<'s>(left: Term<'s>, operator: Operator<'s>, right: Term<'s>) -> Term<'s> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

pub fn pipe<'s>(left: Term<'s>, right: Term<'s>) -> Term<'s> {
    binary(left, Operator::Pipe(None), right)
}

/// `source as VARIABLE | body`
pub fn bind<'s>(source: Term<'s>, variable: &'s str, body: Term<'s>) -> Term<'s> {
    binary(source, Operator::Pipe(Some(Pattern::Var(variable))), body)
}

/// `term` followed by one more step, such as `.key` or `[]`.
pub fn step<'s>(term: Term<'s>, part: Part<'s>, opt: Opt) -> Term<'s> {
    match term {
        Term::Path(start, mut path) => {
            path.0.push((part, opt));
            Term::Path(start, path)
        }
        other => Term::Path(Box::new(other), Path(vec![(part, opt)])),
    }
}

/// The text of a string that has no interpolation.
pub fn literal_text(term: &Term) -> Option<String> {
    let Term::Str(_, pieces) = term else {
        return None;
    };
    let mut text = String::new();
    for piece in pieces {
        match piece {
            StrPart::Str(plain) => text.push_str(plain),
            StrPart::Char(escaped) => text.push(*escaped),
            StrPart::Term(_) => return None,
        }
    }
    Some(text)
}

/// The variables that `pattern` binds.
pub fn variables<'s>(pattern: &Pattern<'s>) -> Vec<&'s str> {
    match pattern {
        Pattern::Var(name) => vec![name],
        Pattern::Arr(items) => items.iter().flat_map(variables).collect(),
        Pattern::Obj(members) => members.iter().flat_map(|(_, it)| variables(it)).collect(),
    }
}
