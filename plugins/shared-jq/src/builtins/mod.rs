//! The standard library. A builtin is written in Rust, in one of these modules, or else in jq.

mod assignment;
mod collections;
mod control;
mod dates;
mod formats;
mod matching;
mod math;
mod outside;
mod strings;
mod units;

use jaq_core::box_iter::box_once;
use jaq_core::native::Fun;
use jaq_core::{Bind, Cv, PathsPtr, RunPtr, ValXs};

use crate::surroundings::Data;
use crate::value::{Result, Val};
pub use matching::broken_regex;
pub use outside::needs_surroundings;
pub use units::{amount_of_quantity, seconds_of_timestamp};

/// The builtins that are written in jq. Each `def` starts a line.
const STANDARD: &str = include_str!("standard.jq");

/// A call's arguments and its input. The arguments are popped, the last first.
type Call<'a> = Cv<'a, Data>;
type Outputs<'a> = ValXs<'a, Val>;

/// A parameter that takes each output of its argument in turn, like `$x`.
const VALUE: Bind = Bind::Var(());
/// A parameter that takes its argument as a filter to run.
const FILTER: Bind = Bind::Fun(());

/// A builtin that is written in Rust.
pub struct Native {
    name: &'static str,
    parameters: &'static [Bind],
    run: RunPtr<Data>,
    /// Runs it inside `path(…)`, `del(…)` or the left side of an assignment, if it may stand there.
    paths: Option<PathsPtr<Data>>,
    /// Whether it makes one value of its input and its arguments' values. jq evaluates the arguments
    /// of such a builtin from the last to the first, so it must be given them in that order.
    pub is_function: bool,
}

impl Native {
    const fn new(name: &'static str, parameters: &'static [Bind], run: RunPtr<Data>) -> Self {
        Self {
            name,
            parameters,
            run,
            paths: None,
            is_function: false,
        }
    }

    const fn with_paths(mut self, paths: PathsPtr<Data>) -> Self {
        self.paths = Some(paths);
        self
    }

    const fn into_function(mut self) -> Self {
        self.is_function = true;
        self
    }

    pub fn to_fun(&self) -> Fun<Data> {
        let mut body = jaq_core::Native::<Data>::new(self.run);
        if let Some(paths) = self.paths {
            body = body.with_paths(paths);
        }
        (self.name, self.parameters.into(), body)
    }
}

/// `function!("name", ARITY, body)` is a [`Native`] whose body takes the input and each argument,
/// and gives one value. It is a macro because jaq-core takes only closures that capture nothing.
macro_rules! function {
    ($name:expr, 0, $body:expr) => {
        function!($name, [], |call| $crate::builtins::apply0(call, $body))
    };
    ($name:expr, 1, $body:expr) => {
        function!($name, [$crate::builtins::VALUE], |call| {
            $crate::builtins::apply1(call, $body)
        })
    };
    ($name:expr, 2, $body:expr) => {
        function!($name, [$crate::builtins::VALUE; 2], |call| {
            $crate::builtins::apply2(call, $body)
        })
    };
    ($name:expr, $parameters:expr, $run:expr) => {
        $crate::builtins::Native::new($name, &$parameters, $run).into_function()
    };
}
use function;

// These are not inlined, so that the Wasm holds each once and not once for each builtin.
#[inline(never)]
fn apply0<'a>((_, input): Call<'a>, body: fn(Val) -> Result) -> Outputs<'a> {
    one(body(input))
}

#[inline(never)]
fn apply1<'a>((mut arguments, input): Call<'a>, body: fn(Val, Val) -> Result) -> Outputs<'a> {
    one(body(input, arguments.pop_var()))
}

#[inline(never)]
fn apply2<'a>((mut arguments, input): Call<'a>, body: fn(Val, Val, Val) -> Result) -> Outputs<'a> {
    one(body(input, arguments.pop_var(), arguments.pop_var()))
}

fn one<'a>(result: Result) -> Outputs<'a> {
    box_once(result.map_err(Into::into))
}

fn natives() -> impl Iterator<Item = &'static Native> {
    const TABLES: [&[Native]; 10] = [
        control::NATIVES,
        assignment::NATIVES,
        collections::NATIVES,
        strings::NATIVES,
        matching::NATIVES,
        formats::NATIVES,
        dates::NATIVES,
        math::NATIVES,
        units::NATIVES,
        outside::NATIVES,
    ];
    TABLES.into_iter().flatten()
}

pub fn native(name: &str, arity: usize) -> Option<&'static Native> {
    natives().find(|native| native.parameters.len() == arity && native.name == name)
}

/// The name, arity and text of each `def` in [`STANDARD`]. It parses nothing, so that an expression
/// pays only for the definitions that it calls.
fn definitions() -> impl Iterator<Item = (&'static str, usize, &'static str)> {
    let mut starts = STANDARD
        .match_indices("\ndef ")
        .map(|(at, _)| at)
        .peekable();
    std::iter::from_fn(move || {
        let start = starts.next()?;
        let text = &STANDARD[start..starts.peek().copied().unwrap_or(STANDARD.len())];
        let (signature, _) = text["\ndef ".len()..].split_once(':')?;
        Some(match signature.split_once('(') {
            Some((name, parameters)) => (name, parameters.split(';').count(), text),
            None => (signature, 0, text),
        })
    })
}

/// The text of a builtin that is written in jq.
pub fn definition(name: &str, arity: usize) -> Option<&'static str> {
    definitions()
        .find(|found| (found.0, found.1) == (name, arity))
        .map(|(_, _, text)| text)
}

/// The name and arity of each builtin that an expression can call.
pub fn signatures() -> impl Iterator<Item = (&'static str, usize)> {
    natives()
        .map(|native| (native.name, native.parameters.len()))
        .chain(definitions().map(|(name, arity, _)| (name, arity)))
        .filter(|(name, _)| !is_helper(name))
}

/// Whether only other builtins may call `name`.
pub fn is_helper(name: &str) -> bool {
    name.starts_with('_') || name.contains('%')
}
