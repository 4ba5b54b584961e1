//! Errors that say what, where, and what to do.

use std::fmt;
use std::sync::Arc;

use crate::text;
use crate::yaml::{Node, Position};

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub place: Option<String>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            place: None,
            help: None,
        }
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self {
            help: help.into(),
            ..self
        }
    }
}

/// Every error that was found, so that one run shows them all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    /// Keeps the errors of `result`, and returns its value.
    pub fn take<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result
            .map_err(|errors| {
                errors
                    .into()
                    .0
                    .into_iter()
                    .for_each(|error| self.push(error))
            })
            .ok()
    }

    pub fn check(&mut self, result: Result<(), Diagnostic>) {
        self.take(result);
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }

    /// For a log line or a status.
    pub fn line(&self) -> String {
        text::message(
            &self
                .to_string()
                .replace("\n  --> ", " at ")
                .replace("\n\n", "; ")
                .replace('\n', "; "),
        )
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl std::error::Error for Diagnostics {}

/// The first `error: ` is left to whoever prints it.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Diagnostic {
                message,
                place,
                help,
            },
        ) in self.0.iter().enumerate()
        {
            write!(
                f,
                "{}{}",
                if index == 0 { "" } else { "\n\nerror: " },
                text::message(message)
            )?;
            place
                .iter()
                .try_for_each(|place| write!(f, "\n  --> {}", text::line(place)))?;
            help.iter()
                .try_for_each(|help| write!(f, "\nhelp: {}", text::message(help)))?;
        }
        Ok(())
    }
}

/// A value in a file, or on the command line, for errors to point at.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    file: Option<Arc<str>>,
    at: Position,
    pub node: Option<Arc<Node>>,
}

impl Origin {
    pub fn new(file: Option<&str>, node: Option<Node>) -> Self {
        Self {
            file: file.map(Arc::from),
            at: node.as_ref().map(|node| node.at).unwrap_or_default(),
            node: node.map(Arc::new),
        }
    }

    /// The value under a key or an index; where there is none, errors point at this one.
    pub fn get(&self, key: impl ToString) -> Self {
        let key = key.to_string();
        let child = self.node.as_ref().and_then(|node| match node.entry(&key) {
            Some(entry) => Some((entry.at, &entry.value)),
            None => node
                .items()
                .get(key.parse::<usize>().ok()?)
                .map(|item| (item.at, item)),
        });
        Self {
            file: self.file.clone(),
            at: child.map_or(self.at, |(at, _)| at),
            node: child.map(|(_, node)| Arc::new(node.clone())),
        }
    }

    pub fn is_in_a_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn with_node(&self, node: Node) -> Self {
        Self {
            node: Some(Arc::new(node)),
            ..self.clone()
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        self.error_at(self.at, message)
    }

    pub fn error_at(&self, at: Position, message: impl Into<String>) -> Diagnostic {
        let place = self.file.as_ref().map(|file| {
            if at.line == 0 {
                file.to_string()
            } else {
                format!("{file}:{}:{}", at.line, at.column)
            }
        });
        Diagnostic {
            place,
            ..Diagnostic::new(message)
        }
    }
}
