//! Settings that hold jq: the one language of `changes`, `expire`, `generate` and `metrics`.
//!
//! In `init`, a [`Compiler`] makes each setting into an [`Expression`], a [`Text`] or a [`Tree`], and
//! refuses what cannot work. For an event, those are evaluated in a [`Scope`].
//!
//! A setting is taken apart once, before any object is seen. What an expression gives is only ever put
//! into the parts, so an object's text is never evaluated and never becomes structure.
//!
//! Each error starts with the path of its setting in backquotes, by which the host finds the line.

mod checks;
mod compiler;
mod expression;
mod lookups;
mod problems;
mod scope;
mod text;
mod tree;

pub use compiler::{Compiler, Vars};
pub use expression::Expression;
pub use informlet_plugin_shared_jq::Val;
pub use problems::Problems;
pub use scope::{Input, Scope};
pub use text::{Piece, Text};
pub use tree::{Tree, setting_below};

#[cfg(test)]
mod tests;
