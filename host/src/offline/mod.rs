//! Objects in files: replaying them (`--from`), recording them, and testing a plugin on them.

mod coverage;
mod digests;
pub mod from;
mod informers;
pub mod input;
pub mod record;
mod recording;
pub mod replay;
pub mod simulator;
