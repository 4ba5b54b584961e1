//! Paths, and the assignments that are built on them.
//!
//! As in jq, the left side of an assignment gives paths into the unchanged input, and these are
//! then assigned to one after another.

use jaq_core::ValX;
use jaq_core::box_iter::box_once;

use super::{Call, FILTER, Native, Outputs, VALUE, function};
use crate::value::path::{self, keys_of};
use crate::value::{Result, Val, error};

pub const NATIVES: &[Native] = &[
    Native::new("path", &[FILTER], paths),
    function!("getpath", 1, get).with_paths(|(mut arguments, (input, start))| {
        let path = arguments.pop_var();
        let found = get(input, path.clone()).map_err(Into::into);
        let keys = path.as_array().unwrap_or_default().iter().cloned();
        box_once(found.map(|value| (value, start.extend(keys))))
    }),
    function!("setpath", 2, |input, path, new| {
        path::set(input, keys_of(&path)?, new)
    }),
    function!("delpaths", 1, |input, paths| match paths.as_array() {
        Some(paths) => path::delete(input, paths),
        None => Err(error("Paths must be specified as an array")),
    }),
    Native::new("tostream", &[], |(_, input)| {
        let mut events = Vec::new();
        push_events(input, &mut Vec::new(), &mut events);
        Box::new(events.into_iter().map(Ok))
    }),
    // The rest are called by `compile::lower`.
    Native::new("assign%", &[FILTER, VALUE], |call| box_once(assign(call))),
    Native::new("update%", &[FILTER; 2], |call| box_once(update(call))),
    Native::new("update_in_place%", &[FILTER; 2], |call| {
        box_once(update_in_place(call))
    }),
];

fn get(input: Val, path: Val) -> Result {
    path::get(&input, keys_of(&path)?)
}

/// Pops a filter, and gives the path of each of its outputs.
fn paths<'a>((mut arguments, input): Call<'a>) -> Outputs<'a> {
    let (filter, scope) = arguments.pop_fun();
    let outputs = filter.paths((scope, (input, Default::default())));
    Box::new(outputs.map(|output| {
        let mut keys = Vec::from_iter(output?.1.iter().cloned());
        keys.reverse();
        Ok(keys.into())
    }))
}

/// Finds all paths before anything is assigned. While the search runs it shares the input, and an
/// assignment would have to copy that.
fn all_paths<'a>(call: Call<'a>) -> Vec<ValX<'a, Val>> {
    let mut found = Vec::new();
    for path in paths(call) {
        let is_error = path.is_err();
        found.push(path);
        if is_error {
            break;
        }
    }
    found
}

/// `left = $new`
fn assign<'a>((mut arguments, mut root): Call<'a>) -> ValX<'a, Val> {
    let new = arguments.pop_var();
    for path in all_paths((arguments, root.clone())) {
        root = path::set(root, keys_of(&path?)?, new.clone())?;
    }
    Ok(root)
}

/// `left |= change`. The paths for which `change` has no output are deleted at the end.
fn update<'a>((mut arguments, mut root): Call<'a>) -> ValX<'a, Val> {
    let (change, scope) = arguments.pop_fun();
    let mut doomed = Vec::new();
    for path in all_paths((arguments, root.clone())) {
        let path = path?;
        let keys = keys_of(&path)?;
        let first = change.run((scope.clone(), path::get(&root, keys)?)).next();
        match first {
            Some(new) => root = path::set(root, keys, new?)?,
            None => doomed.push(path),
        }
    }
    Ok(path::delete(root, &doomed)?)
}

/// As [`update`], for a `change` that always has an output. It can be given the old value itself
/// and not a share of it, so that appending to an array in a loop does not copy the array each time.
fn update_in_place<'a>((mut arguments, mut root): Call<'a>) -> ValX<'a, Val> {
    let (change, scope) = arguments.pop_fun();
    for path in all_paths((arguments, root.clone())) {
        root = path::update(root, keys_of(&path?)?, &mut |old| {
            let first = change.run((scope.clone(), old)).next();
            first.unwrap_or(Ok(Val::Null))
        })?;
    }
    Ok(root)
}

/// Appends `[path, leaf]` for each leaf, and `[path]` after the last element of each container.
fn push_events(value: Val, path: &mut Vec<Val>, events: &mut Vec<Val>) {
    let entries = value.entries().unwrap_or_default();
    let count = entries.len();
    if count == 0 {
        events.push(vec![path.clone().into(), value].into());
    }
    for (at, (key, child)) in entries.into_iter().enumerate() {
        path.push(key);
        push_events(child, path, events);
        if at + 1 == count {
            events.push(vec![Val::from(path.clone())].into());
        }
        path.pop();
    }
}
