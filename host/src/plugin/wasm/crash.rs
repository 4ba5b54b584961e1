//! What a plugin says as it dies, made into one line with its place.

use crate::base::{limits, text};

/// How Go, the Rust SDK and Python begin.
const BEGINNINGS: [&str; 4] = [
    "panic: ",
    "fatal error: ",
    "panicked at ",
    "Traceback (most recent call last):",
];

pub struct Crash {
    message: String,
    stack: GoStack,
    /// The file and line at which Go code outside its runtime failed.
    place: Option<String>,
    /// The nearest caller in the package `main`, if that is another place.
    caller: Option<String>,
}

/// Go prints two lines for each frame, the innermost first: its function, and after a tab its place.
enum GoStack {
    NotBegun,
    /// With the last function.
    Open(String),
    Done,
}

impl Crash {
    pub fn beginning_with(line: &str) -> Option<Self> {
        BEGINNINGS.iter().find(|it| line.starts_with(**it))?;
        Some(Self {
            message: line.to_owned(),
            stack: GoStack::NotBegun,
            place: None,
            caller: None,
        })
    }

    pub fn add(&mut self, line: &str) {
        match (&self.stack, line.strip_prefix('\t')) {
            (GoStack::NotBegun, _) if line.starts_with("goroutine ") => {
                self.stack = GoStack::Open(String::new());
            }
            (GoStack::NotBegun, _) if self.message.len() < limits::MESSAGE_BYTES => {
                self.message = format!("{} {}", self.message, line.trim());
            }
            (GoStack::NotBegun | GoStack::Done, _) => {}
            (GoStack::Open(_), None) => self.stack = GoStack::Open(line.to_owned()),
            (GoStack::Open(function), Some(path)) => {
                let is_in = |packages: &[&str]| packages.iter().any(|it| function.starts_with(it));
                if is_in(&["panic(", "runtime.", "internal/"]) {
                    return;
                }
                let file = path.rsplit('/').next().unwrap_or(path);
                let place = file.split(" +0x").next().map(str::to_owned);
                let is_main = is_in(&["main."]);
                if self.place.is_none() {
                    self.place = place;
                } else if is_main {
                    self.caller = place;
                }
                if is_main {
                    self.stack = GoStack::Done;
                }
            }
        }
    }

    /// The place comes first, so that a long message does not cut it off.
    pub fn line(&self) -> String {
        let message = &self.message;
        text::message(&match (&self.place, &self.caller) {
            (Some(place), Some(caller)) => format!("{place}, called from {caller}: {message}"),
            (Some(place), None) => format!("{place}: {message}"),
            (None, _) => message.clone(),
        })
    }
}
