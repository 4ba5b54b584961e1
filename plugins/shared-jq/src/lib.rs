//! jq 1.8's language. Whatever goes wrong in an expression is an error, and never a panic.
//!
//! jaq-core splits the text into tokens and runs the expression. It speaks a dialect of jq, so the
//! parts that decide a result are here: the grammar and the order of evaluation in `compile`, the
//! data in `value`, and the standard library in `builtins`. Regular expressions are fancy-regex's,
//! and the calendar is chrono's.

mod builtins;
mod compile;
mod reads;
mod regex;
mod surroundings;
mod value;

use jaq_core::{Ctx, Vars};

pub use builtins::{amount_of_quantity, seconds_of_timestamp};
pub use compile::is_balanced;
pub use reads::{Facts, InputPath, Reads, Step};
pub use surroundings::Surroundings;
use surroundings::{Carried, Data};
pub use value::{JsonError, Val, parse};

/// Errors are cut to this length, since they quote values, which may be whole objects.
const MAX_ERROR_CHARS: usize = 200;
/// Longer code is not quoted, since the host would cut the reason off the message. Nor is a part of
/// it: see [`compile::Refusal`].
const MAX_QUOTED_BYTES: usize = 200;
/// Ends the refusal of what jq refuses too.
const REWRITE: &str = "rewrite it so that jq 1.8 accepts it";

/// What an expression can read beside its input.
#[derive(Default)]
pub struct Given<'a> {
    /// Names such as `$vars`.
    pub variables: &'a [&'a str],
    /// It is run with [`Surroundings`], so it may call `now`, `get` and `lookup`.
    pub has_surroundings: bool,
}

/// A compiled expression.
pub struct Expression {
    filter: jaq_core::Filter<Data>,
    broken_regex: Option<String>,
}

impl Expression {
    /// Compiles `code`, which reads only its input. The error says what is wrong, and where.
    pub fn compile(code: &str) -> Result<Self, String> {
        Self::compile_with(code, &Given::default())
    }

    /// As [`Expression::compile`], for code that is run with [`Expression::run_with`].
    pub fn compile_with(code: &str, given: &Given) -> Result<Self, String> {
        compile::compile(code, given).map_err(|refusal| {
            let subject = match code.len() {
                ..=MAX_QUOTED_BYTES => format!("{code:?}"),
                _ => "it".to_owned(),
            };
            if refusal.is_for_the_sandbox() {
                format!("{subject} cannot be run: {refusal}")
            } else {
                let advice = refusal.advice(code).unwrap_or(REWRITE);
                format!("{subject} is not valid jq: {refusal}; {advice}")
            }
        })
    }

    /// Fails for a literal regex that is not valid, which jq would find only when it runs. The error
    /// continues a sentence that names the expression.
    pub fn check_regexes(&self) -> Result<(), String> {
        self.broken_regex.clone().map_or(Ok(()), Err)
    }

    /// The expression's outputs for `input`, computed lazily. The caller should stop at the first
    /// error. An error may quote the input: see [`safe_error`].
    pub fn run(&self, input: Val) -> impl Iterator<Item = Result<Val, String>> {
        self.run_with(input, Vec::new(), None)
    }

    /// As [`Expression::run`], with what was [`Given`]: a value for each variable, in order.
    pub fn run_with<'a>(
        &'a self,
        input: Val,
        variables: Vec<Val>,
        surroundings: Option<&'a dyn Surroundings>,
    ) -> impl Iterator<Item = Result<Val, String>> {
        let lut = &self.filter.lut;
        let context = Ctx::<Data>::new(Carried { lut, surroundings }, Vars::new(variables));
        self.filter.id.run((context, input)).map(|output| {
            output.map_err(|exception| match exception.get_err() {
                Ok(error) => {
                    let message = error.into_val().to_text();
                    message.chars().take(MAX_ERROR_CHARS).collect()
                }
                Err(_) => "it halted".to_owned(),
            })
        })
    }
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

#[cfg(test)]
mod tests;
