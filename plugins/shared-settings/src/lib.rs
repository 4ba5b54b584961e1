//! The settings that several plugins have.

mod fields;
mod files;
mod vars;

pub use fields::{Coverage, Fields, check_not_redacted, field_text, left_out};
pub use files::file_options;
pub use vars::check_vars;
