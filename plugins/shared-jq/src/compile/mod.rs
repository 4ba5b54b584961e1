//! From an expression's text to something that jaq-core can run: `parse` builds a syntax tree by
//! jq's grammar, and `lower` rewrites it so that jaq-core gives jq's results.

mod lower;
mod operators;
mod parse;
mod rewrites;
mod tokens;
pub mod tree;

use std::fmt;

use jaq_core::Compiler;
use jaq_core::compile::Undefined;
use jaq_core::load::{Arena, File, Loader};

use crate::{Expression, Given, builtins};
pub use parse::{parse, parse_definition};
use tree::Def;

/// What jq has and the sandbox cannot offer: a time zone, an environment or files.
const UNAVAILABLE: [&str; 13] = [
    "localtime",
    "strflocaltime",
    "env",
    "$ENV",
    "$ARGS",
    "input",
    "inputs",
    "input_filename",
    "input_line_number",
    "get_jq_origin",
    "get_prog_origin",
    "get_search_list",
    "modulemeta",
];

/// Why an expression is refused.
///
/// A syntax error has a position and quotes no part of the code. The code may come from a Secret,
/// and the host can redact a secret value only where it appears whole.
#[derive(Debug)]
pub enum Refusal {
    /// `position` is a line and a character in it, each from 1. It is `None` at the end of the code.
    Syntax {
        expected: String,
        position: Option<(usize, usize)>,
    },
    Module,
    /// It calls this builtin, and is not given surroundings.
    Outside(String),
    /// Each name that is not defined, and what it should name, such as a variable.
    Undefined(Vec<(String, Undefined)>),
}

impl Refusal {
    /// What to do, if `code` has one of the usual slips.
    pub fn advice(&self, code: &str) -> Option<&'static str> {
        let Self::Undefined(names) = self else {
            return None;
        };
        let follows = |sign: char, name: &str| code.contains(&format!("{sign}{name}"));
        names
            .iter()
            .find_map(|(name, what)| match (name.as_str(), what) {
                ("$vars", _) => Some("add the setting `vars`"),
                ("$item", _) => Some("only `$each`, or a gauge's `each`, gives one"),
                ("get" | "lookup", _) if code.contains(',') => Some("put `;` between arguments"),
                (name, Undefined::Filter(0)) if follows('-', name) || follows('/', name) => Some(
                    r#"put a key that has `-` or `/` in quotes, as in `.labels."cost-center"`"#,
                ),
                _ => None,
            })
    }

    /// Whether jq has what the sandbox lacks.
    pub fn is_for_the_sandbox(&self) -> bool {
        match self {
            Self::Syntax { .. } => false,
            Self::Module | Self::Outside(_) => true,
            Self::Undefined(names) => names.iter().all(|it| UNAVAILABLE.contains(&&*it.0)),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax { expected, position } => match position {
                Some((1, character)) => write!(f, "expected {expected} at character {character}"),
                Some((line, character)) => {
                    write!(
                        f,
                        "expected {expected} at line {line}, character {character}"
                    )
                }
                None => write!(f, "expected {expected} at the end"),
            },
            Self::Module => f.write_str("modules cannot be loaded"),
            Self::Outside(name) => write!(
                f,
                "`{name}` is not available in a filter, which judges an object only when that changes"
            ),
            Self::Undefined(names) => {
                let reasons = names.iter().map(|(name, what)| why_undefined(name, what));
                f.write_str(&Vec::from_iter(reasons).join("; "))
            }
        }
    }
}

fn why_undefined(name: &str, what: &Undefined) -> String {
    if UNAVAILABLE.contains(&name) {
        return format!("`{name}` is not available in the sandbox");
    }
    let is_builtin = builtins::signatures().any(|(builtin, _)| builtin == name);
    match what {
        Undefined::Filter(arity) if is_builtin => {
            format!("`{name}` does not take this number of arguments: {arity}")
        }
        _ => format!("the {} `{name}` is not defined", what.as_str()),
    }
}

/// Whether each bracket and each string that `code` opens is closed in it.
pub fn is_balanced(code: &str) -> bool {
    tokens::lex(code).is_ok()
}

pub fn compile(code: &str, given: &Given) -> Result<Expression, Refusal> {
    let arena = Arena::default();
    let program = lower::lower(parse(code, &arena)?, &arena)?;
    let mut called = program.natives.iter().map(|(name, _, _)| *name);
    if !given.has_surroundings
        && let Some(name) = called.find(|name| builtins::needs_surroundings(name))
    {
        return Err(Refusal::Outside(name.to_owned()));
    }

    // jaq-core takes a syntax tree only as a definition, so the expression becomes one, and the
    // text that jaq-core loads is a call to it.
    let name = "__expression";
    let mut definitions = program.definitions;
    definitions.push(Def {
        name,
        args: Vec::new(),
        body: program.body,
    });
    let file = File {
        code: name,
        path: (),
    };
    let modules = Loader::new(definitions)
        .load(&arena, file)
        .map_err(|_| Refusal::Module)?;

    let compiler = Compiler::default()
        .with_funs(program.natives)
        .with_global_vars(given.variables.iter().copied());
    let filter = compiler.compile(modules).map_err(|errors| {
        let undefined = errors.into_iter().flat_map(|(_, undefined)| undefined);
        let names = undefined.map(|(name, what)| (name.to_owned(), what));
        Refusal::Undefined(names.collect())
    })?;
    Ok(Expression {
        filter,
        broken_regex: program.broken_regex,
    })
}
