//! Warns of a `lookup` by a path that no object has. It would only look as if nothing matched.

use std::collections::BTreeSet;

use informlet_sdk::prelude::*;

/// The keys that lead to a field.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct Misspelt {
    /// Each watch and path is looked into only once.
    seen: BTreeSet<(String, Path)>,
    unchecked: Vec<(String, Path)>,
}

/// One label may well be on no object, so only the lack of all labels counts. So it is with annotations.
fn part_that_counts(path: &[String]) -> &[String] {
    match path {
        [metadata, _, _] if metadata == "metadata" => &path[..2],
        _ => path,
    }
}

/// A path passes through lists. It must end in a single value, or else in a map if `is_map`.
fn has(value: &Value, path: &[String], is_map: bool) -> bool {
    match (value, path) {
        (Value::Array(items), _) => items.iter().any(|item| has(item, path, is_map)),
        (_, [key, rest @ ..]) => has(&value[key], rest, is_map),
        (_, []) => !value.is_null() && value.is_object() == is_map,
    }
}

/// Whether `watch` has objects, and none of them has `path`.
fn never_has(cx: &Context, watch: &str, path: &[String]) -> bool {
    let part = part_that_counts(path);
    let mut objects = cx.list::<Value>(watch).flatten().peekable();
    objects.peek().is_some() && !objects.any(|(_, it)| has(&it, part, part.len() < path.len()))
}

impl Misspelt {
    /// A lookup of `watch` by `path` has found nothing.
    pub fn note(&mut self, watch: &str, path: &[String]) {
        let part = part_that_counts(path).to_vec();
        if self.seen.insert((watch.to_owned(), part)) {
            self.unchecked.push((watch.to_owned(), path.to_vec()));
        }
    }

    /// For the flush. In an event, its reads would make that object's file depend on the whole watch.
    pub fn warn(&mut self, cx: &Context, shows_details: bool) {
        for (watch, path) in self.unchecked.drain(..) {
            if never_has(cx, &watch, &path) {
                // The name of a label may come from an object, and so from a Secret's values.
                let shown = if shows_details { path.len() } else { 1 };
                log::warn(format!(
                    "the template looks up {watch:?} by {:?}, which none of its objects has; is it misspelt?",
                    path[..shown].join(".")
                ));
            }
        }
    }
}
