//! jq expressions, run by jaq. Whatever goes wrong in one is an error, never the instance's end.

mod regex;

use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars};

pub use jaq_json::Val;

/// The sandbox has no clock, time zone or environment, and asking for the time would trap.
const UNAVAILABLE: [&str; 4] = ["now", "localtime", "strflocaltime", "env"];
/// An error quotes values, which may be whole objects.
const MAX_ERROR_CHARS: usize = 200;

/// A compiled expression.
pub struct Expression(jaq_core::Filter<JustLut<Val>>);

impl Expression {
    /// The error says what is wrong, and where.
    pub fn compile(code: &str) -> Result<Self, String> {
        let invalid =
            |faults: Vec<String>| format!("{code:?} is not valid jq: {}", faults.join("; "));
        let arena = Arena::default();
        let modules = Loader::new(
            jaq_core::defs()
                .chain(jaq_std::defs())
                .chain(jaq_json::defs()),
        )
        .load(&arena, File { code, path: () })
        .map_err(|errors| {
            invalid(
                errors
                    .into_iter()
                    .flat_map(|(_, error)| syntax_faults(code, error))
                    .collect(),
            )
        })?;
        let builtins = jaq_core::funs()
            .chain(jaq_std::funs())
            .chain(jaq_json::funs());
        let kept = builtins
            .filter(|(name, ..)| !UNAVAILABLE.contains(name) && !regex::NAMES.contains(name));
        let compiler = Compiler::default().with_funs(kept.chain(regex::builtins()));
        compiler.compile(modules).map(Self).map_err(|errors| {
            let undefined = errors.into_iter().flat_map(|(_, undefined)| undefined);
            let fault =
                |(name, what): jaq_core::compile::Error<&str>| match UNAVAILABLE.contains(&name) {
                    true => format!("`{name}` is not available in the sandbox"),
                    false => format!("the {} `{name}` is not defined", what.as_str()),
                };
            invalid(undefined.map(fault).collect())
        })
    }

    /// The outputs, lazily. Stop at the first error. It may quote the input.
    pub fn run(&self, input: Val) -> impl Iterator<Item = Result<Val, String>> {
        let context = Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new([]));
        self.0.id.run((context, input)).map(|output| {
            output.map_err(|exception| match exception.get_err() {
                Ok(error) => error.to_string().chars().take(MAX_ERROR_CHARS).collect(),
                Err(_) => "it halted".to_owned(),
            })
        })
    }
}

/// Reads an expression's input.
pub fn parse(json: &str) -> Result<Val, impl std::error::Error + use<>> {
    jaq_json::read::parse_single(json.as_bytes())
}

/// `error` from [`Expression::run`], fit for a log: from a Secret it might quote a value.
pub fn safe_error<'a>(error: &'a str, kind: &str) -> &'a str {
    if kind == "Secret" {
        "the reason is not shown for a Secret"
    } else {
        error
    }
}

/// They quote no part of `code`, which may come from a Secret: the host can hide only the whole.
fn syntax_faults(code: &str, error: load::Error<&str>) -> Vec<String> {
    let expected = |what: &str, found: &str| {
        let offset = found.as_ptr().addr().wrapping_sub(code.as_ptr().addr());
        match code.get(..offset).filter(|_| !found.is_empty()) {
            Some(before) => format!(
                "expected {what} at character {}",
                before.chars().count() + 1
            ),
            None => format!("expected {what} at the end"),
        }
    };
    match error {
        load::Error::Io(_) => vec!["modules cannot be loaded".to_owned()],
        load::Error::Lex(errors) => errors
            .iter()
            .map(|(what, found)| expected(what.as_str(), found))
            .collect(),
        load::Error::Parse(errors) => errors
            .iter()
            .map(|(what, found)| expected(what.as_str(), found))
            .collect(),
    }
}

#[cfg(test)]
mod tests;
