//! The log, on stderr.

use std::io::IsTerminal;

use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use crate::base::stderr::{self, Stderr};
use crate::base::{task, text};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
}

/// A panic's message follows the lines that were logged before it. It is left out if stderr is not
/// read, since a thread that waited to print it would never be seen to have died.
fn flush_before_panic_messages() {
    let print_message = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !task::is_catching_panics() && stderr::flush() {
            print_message(panic);
        }
    }));
}

/// Ends the log, with `error` as its last line.
pub fn finish(format: Format, error: Option<&anyhow::Error>) {
    stderr::keep_for_last_words();
    if let Some(error) = error {
        let error = format!("{error:#}");
        match format {
            Format::Json => tracing::error!("{error}"),
            Format::Text => stderr::write(format!("error: {}\n", text::block(&error)).as_bytes()),
        }
    }
    stderr::flush();
}

pub fn init(format: Format, level: Level) {
    flush_before_panic_messages();
    let level = match level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Only our own events: libraries log response bodies and URLs.
    let registry =
        tracing_subscriber::registry().with(Targets::new().with_target("informlet", level));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(|| Stderr)
        .with_target(false)
        .log_internal_errors(false);
    let fields = debug_fn(|out, field, value| {
        let value = format!("{value:?}");
        match (field.name(), text::line(&value)) {
            ("message", value) => write!(out, "{value}"),
            (name, value) if value.contains(' ') && !value.starts_with('"') => {
                write!(out, "{name}={value:?}")
            }
            (name, value) => write!(out, "{name}={value}"),
        }
    });
    match format {
        Format::Json => registry.with(layer.json().flatten_event(true)).init(),
        Format::Text if std::io::stderr().is_terminal() => registry
            .with(layer.fmt_fields(fields.delimited(" ")).without_time())
            .init(),
        Format::Text => registry
            .with(layer.fmt_fields(fields.delimited(" ")))
            .init(),
    }
}
