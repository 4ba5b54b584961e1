//! Our jq beside the real jq 1.8, which `INFORMLET_JQ` names.
//!
//! For a longer search, set `INFORMLET_JQ_CASES` and `INFORMLET_JQ_SEED`.

mod comparison;
mod filters;
mod generator;
mod hidden;
mod plugins;
mod reads;
mod real;
