//! jq expressions, run by jaq. Whatever goes wrong in one is an error, and never a panic.

mod regex;

use jaq_core::data::JustLut;
use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::native::Fun;
use jaq_core::{Compiler, Ctx, Vars};

pub use jaq_json::Val;

/// The builtins that are left out. The sandbox has no clock, time zone or environment, and asking
/// for the time would trap.
const UNAVAILABLE: [&str; 4] = ["now", "localtime", "strflocaltime", "env"];
/// Errors are cut to this length, since they quote values, which may be whole objects.
const MAX_ERROR_CHARS: usize = 200;

/// A compiled expression.
pub struct Expression(jaq_core::Filter<JustLut<Val>>);

impl Expression {
    /// Compiles `code`. The error says what is wrong, and where.
    pub fn compile(code: &str) -> Result<Self, String> {
        let invalid =
            |reasons: Vec<String>| format!("{code:?} is not valid jq: {}", reasons.join("; "));

        let arena = Arena::default();
        let definitions = jaq_core::defs()
            .chain(jaq_std::defs())
            .chain(jaq_json::defs());
        let loaded = Loader::new(definitions).load(&arena, File { code, path: () });
        let modules = loaded.map_err(|errors| {
            let reasons = errors
                .into_iter()
                .flat_map(|(_, error)| syntax_errors(code, error));
            invalid(reasons.collect())
        })?;

        let compiled = Compiler::default().with_funs(builtins()).compile(modules);
        let filter = compiled.map_err(|errors| {
            let undefined = errors.into_iter().flat_map(|(_, undefined)| undefined);
            invalid(undefined.map(undefined_name_error).collect())
        })?;
        Ok(Self(filter))
    }

    /// The expression's outputs for `input`, computed lazily. The caller should stop at the first
    /// error. An error may quote the input: see [`safe_error`].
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

/// Makes an error from [`Expression::run`] fit for a log. If the input's `kind` is Secret the error
/// is withheld, since it might quote a value.
pub fn safe_error<'a>(error: &'a str, kind: &str) -> &'a str {
    if kind == "Secret" {
        "the reason is not shown for a Secret"
    } else {
        error
    }
}

/// jaq's builtins, less the unavailable ones, and with our own for regular expressions.
fn builtins() -> impl Iterator<Item = Fun<JustLut<Val>>> {
    let all = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs());
    let kept = all.filter(|(name, ..)| !UNAVAILABLE.contains(name) && !regex::NAMES.contains(name));
    kept.chain(regex::builtins())
}

fn undefined_name_error((name, what): jaq_core::compile::Error<&str>) -> String {
    if UNAVAILABLE.contains(&name) {
        format!("`{name}` is not available in the sandbox")
    } else {
        format!("the {} `{name}` is not defined", what.as_str())
    }
}

/// Describes each syntax error by its position, and quotes no part of `code`. The code may come
/// from a Secret, and the host can redact a secret value only where it appears whole.
fn syntax_errors(code: &str, error: load::Error<&str>) -> Vec<String> {
    let expected = |what: &str, found: &str| match position_in(code, found) {
        Some(position) => format!("expected {what} at character {position}"),
        None => format!("expected {what} at the end"),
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

/// The character of `code`, counted from 1, at which its slice `part` starts. jaq gives the place
/// of an error only as such a slice, which is empty at the end of the code.
fn position_in(code: &str, part: &str) -> Option<usize> {
    if part.is_empty() {
        return None;
    }
    let byte_offset = part.as_ptr().addr().wrapping_sub(code.as_ptr().addr());
    let before = code.get(..byte_offset)?;
    Some(before.chars().count() + 1)
}

#[cfg(test)]
mod tests;
