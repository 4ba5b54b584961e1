//! Errors that say what, where, and what to do.

use std::fmt;
use std::sync::Arc;

use tracing::warn;

use crate::base::text;
use crate::base::yaml::{Node, Position};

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
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        if !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    pub fn extend(&mut self, more: Diagnostics) {
        for diagnostic in more.0 {
            self.push(diagnostic);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps the errors of `result`, or returns its value.
    pub fn collect<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(errors) => {
                self.extend(errors.into());
                None
            }
        }
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Diagnostic) -> bool) {
        self.0.retain(is_wanted);
    }

    /// Rewrites the message of each error.
    pub fn edit_messages(&mut self, edit: impl Fn(&str) -> String) {
        for diagnostic in &mut self.0 {
            diagnostic.message = edit(&diagnostic.message);
        }
    }

    /// Keeps the error of `result`, if it has one.
    pub fn check(&mut self, result: Result<(), Diagnostic>) {
        self.collect(result);
    }

    /// These errors, or `value` if there are none.
    pub fn into_result<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }

    /// Each error on a line of its own.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|error| Self::from(error.clone()).line())
    }

    pub fn log_as_warnings(&self, pipeline: Option<&str>) {
        for line in self.lines() {
            warn!(pipeline, "{line}");
        }
    }

    /// All the errors on one line, for a log or a status.
    pub fn line(&self) -> String {
        let joined = self
            .to_string()
            .replace("\n  --> ", " at ")
            .replace("\n\n", "; ")
            .replace('\n', "; ");
        text::message(&joined)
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
        for (index, diagnostic) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str("\n\nerror: ")?;
            }
            f.write_str(&text::message(&diagnostic.message))?;
            if let Some(place) = &diagnostic.place {
                write!(f, "\n  --> {}", text::line(place))?;
            }
            if let Some(help) = &diagnostic.help {
                write!(f, "\nhelp: {}", text::message(help))?;
            }
        }
        Ok(())
    }
}

/// The places in an object, which has no lines. The `line` of a position is an index in here.
#[derive(Debug)]
pub struct KeyPaths {
    /// The index of each place's parent, and what leads from there to it. The root is first.
    steps: Vec<(usize, String)>,
}

impl KeyPaths {
    pub fn new(root: &str) -> Self {
        let steps = vec![(0, root.to_owned())];
        Self { steps }
    }

    pub fn add_key(&mut self, parent: Position, key: &str) -> Position {
        self.add(parent, format!(".{key}"))
    }

    pub fn add_index(&mut self, parent: Position, index: usize) -> Position {
        self.add(parent, format!("[{index}]"))
    }

    fn add(&mut self, parent: Position, step: String) -> Position {
        let line = self.steps.len();
        self.steps.push((parent.line, step));
        Position { line, column: 0 }
    }

    /// As in `spec.watch[0].kind`.
    fn path(&self, index: usize) -> String {
        match self.steps.get(index) {
            Some((parent, step)) if index > 0 => self.path(*parent) + step,
            _ => self.steps[0].1.clone(),
        }
    }
}

#[derive(Clone, Debug)]
enum Document {
    File(Arc<str>),
    Object(Arc<KeyPaths>),
}

/// A value in a file, in an object or on the command line, for errors to point at.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    document: Option<Document>,
    at: Position,
    pub node: Option<Arc<Node>>,
}

impl Origin {
    pub fn new(file: Option<&str>, node: Option<Node>) -> Self {
        Self {
            document: file.map(|name| Document::File(name.into())),
            at: node.as_ref().map(|node| node.at).unwrap_or_default(),
            node: node.map(Arc::new),
        }
    }

    /// The positions in `node` are those that `paths` gave.
    pub fn in_object(paths: KeyPaths, node: Node) -> Self {
        Self {
            document: Some(Document::Object(paths.into())),
            at: node.at,
            node: Some(Arc::new(node)),
        }
    }

    /// Whether a tenant wrote it, who has neither the host's files nor its flags.
    pub fn is_in_object(&self) -> bool {
        matches!(self.document, Some(Document::Object(_)))
    }

    /// The origin of the value under a key or an index. If there is no such value, the result has no
    /// node and keeps this position, so that an error points at the parent.
    pub fn get(&self, key: impl ToString) -> Self {
        let (at, node) = match self.child(&key.to_string()) {
            Some((at, node)) => (at, Some(Arc::new(node.clone()))),
            None => (self.at, None),
        };
        Self {
            document: self.document.clone(),
            at,
            node,
        }
    }

    /// In a mapping, the position is that of the key and not of its value.
    fn child(&self, key: &str) -> Option<(Position, &Node)> {
        let node = self.node.as_deref()?;
        if let Some(entry) = node.entry(key) {
            return Some((entry.at, &entry.value));
        }
        let item = node.items().get(key.parse::<usize>().ok()?)?;
        Some((item.at, item))
    }

    /// The origin of the deepest value that `text` starts by naming, with a path such as `a[0]."b.c"`.
    pub fn named_by(&self, text: &str) -> Self {
        let Some(node) = &self.node else {
            return self.clone();
        };
        let keys = node.entries().iter().flat_map(|entry| {
            let quoted = serde_json::Value::from(entry.key.as_str()).to_string();
            [entry.key.clone(), quoted].map(|spelling| (spelling, entry.key.clone()))
        });
        let indices = (0..node.items().len()).map(|at| (format!("[{at}]"), at.to_string()));
        for (spelling, key) in keys.chain(indices) {
            if let Some(rest) = text.strip_prefix(&spelling)
                && rest.starts_with(['.', '[', '`', ':'])
            {
                return self.get(key).named_by(rest.trim_start_matches('.'));
            }
        }
        self.clone()
    }

    /// This position alone, so that every error below it points here.
    pub fn without_node(&self) -> Self {
        Self {
            node: None,
            ..self.clone()
        }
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
        let place = self.document.as_ref().and_then(|document| match document {
            // Lines count from 1, so this is the default position: the file as a whole.
            Document::File(file) if at.line == 0 => Some(file.to_string()),
            Document::File(file) => Some(format!("{file}:{}:{}", at.line, at.column)),
            // Whoever reads the error has the object at hand.
            Document::Object(_) if at.line == 0 => None,
            Document::Object(paths) => Some(text::message(&paths.path(at.line))),
        });
        Diagnostic {
            place,
            ..Diagnostic::new(message)
        }
    }
}
