//! Reads, changes and deletes what a path of keys leads to.

use std::collections::HashSet;
use std::mem::take;
use std::rc::Rc;

use super::index::{position, span_of_key};
use super::{Members, Result, Val, error, sort_order};

/// Changing and deleting recurse once for each key, and the sandbox's stack is small.
const MAX_KEYS: usize = 1000;
/// Assigning past the end of an array fills the gap with nulls. This bounds the gap.
const MAX_INDEX: usize = 1 << 26;

/// The keys of a path that an expression gave.
pub fn keys_of(path: &Val) -> Result<&[Val]> {
    match path.as_array() {
        None => Err(error("Path must be specified as an array")),
        Some(keys) if keys.len() > MAX_KEYS => Err(error("Path too deep")),
        Some(keys) => Ok(keys),
    }
}

pub fn get(root: &Val, keys: &[Val]) -> Result {
    keys.iter()
        .try_fold(root.clone(), |value, key| value.get(key))
}

/// Replaces the value at `keys` with what `change` makes of it, and creates missing parents.
///
/// Each value on the way is moved out of its parent, so that it is copied only if it is shared.
pub fn update<E: From<super::Error>>(
    root: Val,
    keys: &[Val],
    change: &mut dyn FnMut(Val) -> std::result::Result<Val, E>,
) -> std::result::Result<Val, E> {
    let Some((key, rest)) = keys.split_first() else {
        return change(root);
    };
    match (root, key) {
        (Val::Object(mut members), Val::String(key)) => {
            let slot = Rc::make_mut(&mut members).entry(key.clone()).or_default();
            *slot = update(take(slot), rest, change)?;
            Ok(Val::Object(members))
        }
        (Val::Array(mut items), Val::Number(index)) => {
            let length = items.len();
            let slot = position(index.to_f64(), length)
                .and_then(|at| Rc::make_mut(&mut items).get_mut(at));
            let new = update(slot.map(take).unwrap_or_default(), rest, change)?;
            set_element(Rc::make_mut(&mut items), index.to_f64(), new)?;
            Ok(Val::Array(items))
        }
        (Val::Null, Val::String(_)) => update(Members::default().into(), keys, change),
        (Val::Null, Val::Number(_)) => update(Vec::new().into(), keys, change),
        (root, key) => {
            let new = update(root.get(key)?, rest, change)?;
            Ok(set_slice(root, key, &new)?)
        }
    }
}

pub fn set(root: Val, keys: &[Val], mut new: Val) -> Result {
    update(root, keys, &mut |_| Ok(take(&mut new)))
}

fn set_element(items: &mut Vec<Val>, index: f64, new: Val) -> Result<()> {
    if index.is_nan() {
        return Err(error("Cannot set array element at NaN index"));
    }
    let at =
        position(index, items.len()).ok_or_else(|| error("Out of bounds negative array index"))?;
    if at >= MAX_INDEX {
        return Err(error("Array index too large"));
    }
    if at >= items.len() {
        items.resize(at + 1, Val::Null);
    }
    items[at] = new;
    Ok(())
}

fn set_slice(root: Val, key: &Val, new: &Val) -> Result {
    let (items, bounds) = match (&root, key) {
        (Val::Array(items), Val::Object(bounds)) => (items.as_slice(), bounds),
        (Val::Null, Val::Object(bounds)) => ([].as_slice(), bounds),
        (Val::String(_), _) => return Err(error("Cannot update string slices")),
        _ => return Err(error("Cannot update field at array index of array")),
    };
    let span = span_of_key(bounds, items.len())?;
    let new = new
        .as_array()
        .ok_or_else(|| error("A slice of an array can only be assigned another array"))?;
    Ok([&items[..span.start], new, &items[span.end..]]
        .concat()
        .into())
}

/// Deletes all of `paths` at once, so that deleting one element does not move the others.
pub fn delete(root: Val, paths: &[Val]) -> Result {
    let mut sorted = Vec::new();
    for at in sort_order(paths) {
        let path = &paths[at];
        if path.as_array().is_none() {
            let found = path.type_name();
            return Err(error(format!(
                "Path must be specified as array, not {found}"
            )));
        }
        sorted.push(keys_of(path)?);
    }
    if sorted.iter().any(|keys| keys.is_empty()) {
        return Ok(Val::Null);
    }
    delete_sorted(root, &sorted)
}

/// `paths` are sorted, and none is empty.
fn delete_sorted(mut root: Val, paths: &[&[Val]]) -> Result {
    let mut doomed = Vec::new();
    for group in paths.chunk_by(|left, right| left[0] == right[0]) {
        let key = &group[0][0];
        if group.iter().any(|keys| keys.len() == 1) {
            doomed.push(key);
        } else if !matches!(root.get(key)?, Val::Null) {
            let below = Vec::from_iter(group.iter().map(|keys| &keys[1..]));
            root = update(root, &group[0][..1], &mut |child| {
                delete_sorted(child, &below)
            })?;
        }
    }
    if doomed.is_empty() {
        return Ok(root);
    }
    match &mut root {
        Val::Null => {}
        Val::Object(members) => delete_members(Rc::make_mut(members), &doomed)?,
        Val::Array(items) => delete_elements(Rc::make_mut(items), &doomed)?,
        other => {
            let found = other.type_name();
            return Err(error(format!("Cannot delete fields from {found}")));
        }
    }
    Ok(root)
}

fn delete_members(members: &mut Members, keys: &[&Val]) -> Result<()> {
    // This spares hashing every member's key.
    if let [Val::String(only)] = keys {
        members.shift_remove(only);
        return Ok(());
    }
    let mut doomed = HashSet::with_hasher(foldhash::fast::RandomState::default());
    for key in keys {
        let wrong_type = || error(format!("Cannot delete {} field of object", key.type_name()));
        doomed.insert(key.as_str().ok_or_else(wrong_type)?);
    }
    members.retain(|key, _| !doomed.contains(&**key));
    Ok(())
}

fn delete_elements(items: &mut Vec<Val>, keys: &[&Val]) -> Result<()> {
    let mut is_doomed = vec![false; items.len()];
    for key in keys {
        match key {
            Val::Number(index) => {
                let at = position(index.to_f64(), items.len());
                if let Some(flag) = at.and_then(|at| is_doomed.get_mut(at)) {
                    *flag = true;
                }
            }
            Val::Object(bounds) => is_doomed[span_of_key(bounds, items.len())?].fill(true),
            other => {
                let found = other.type_name();
                return Err(error(format!("Cannot delete {found} element of array")));
            }
        }
    }
    let mut is_doomed = is_doomed.into_iter();
    items.retain(|_| is_doomed.next() == Some(false));
    Ok(())
}
