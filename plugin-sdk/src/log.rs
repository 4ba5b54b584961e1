//! Lines in the host's log. These work everywhere, also in `init`.
//!
//! ```
//! use informlet_sdk::prelude::*;
//!
//! let port = "grpc";
//! log::warn(format!("no port is named {port}"));
//! ```

use crate::imports;

/// Logs a fault of the plugin itself. To fail an event, return an [`Error`](crate::Error).
pub fn error(message: impl AsRef<str>) {
    imports::log("error", message.as_ref());
}

/// Logs something that the operator should look at.
pub fn warn(message: impl AsRef<str>) {
    imports::log("warn", message.as_ref());
}

/// Logs normal progress.
pub fn info(message: impl AsRef<str>) {
    imports::log("info", message.as_ref());
}

/// Logs detail, shown with `--log-level debug`.
pub fn debug(message: impl AsRef<str>) {
    imports::log("debug", message.as_ref());
}
