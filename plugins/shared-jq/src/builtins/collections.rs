//! Builtins for arrays and objects.

use std::cmp::Ordering;

use jaq_core::ValX;
use jaq_core::box_iter::box_once;

use super::{Call, FILTER, Native, Outputs, function};
use crate::value::{Members, Result, Val, error, sort_order, sorted_keys};

pub const NATIVES: &[Native] = &[
    function!("length", 0, length),
    function!("keys", 0, keys),
    function!("keys_unsorted", 0, keys_unsorted),
    function!("has", 1, has),
    function!("contains", 1, contains),
    function!("to_entries", 0, to_entries),
    function!("from_entries", 0, from_entries),
    function!("add", 0, add),
    function!("reverse", 0, reverse),
    function!("flatten", 0, |input| flatten(input, f64::INFINITY.into())),
    function!("flatten", 1, flatten),
    function!("bsearch", 1, bsearch),
    function!("sort", 0, |input| by_value(&input, sort)),
    function!("unique", 0, |input| by_value(&input, unique)),
    function!("min", 0, |input| extreme_by_value(&input, min)),
    function!("max", 0, |input| extreme_by_value(&input, max)),
    Native::new("sort_by", &[FILTER], |call| by_key(call, sort, UNSORTABLE)),
    Native::new("group_by", &[FILTER], |call| {
        by_key(call, group, UNSORTABLE)
    }),
    Native::new("unique_by", &[FILTER], |call| {
        by_key(call, unique, UNSORTABLE)
    }),
    Native::new("min_by", &[FILTER], |call| by_key(call, min, NOT_ITERABLE)),
    Native::new("max_by", &[FILTER], |call| by_key(call, max, NOT_ITERABLE)),
    Native::new("walk", &[FILTER], |(mut arguments, input)| {
        let (change, scope) = arguments.pop_fun();
        walk(input, &|value| change.run((scope.clone(), value)))
    }),
];

const UNSORTABLE: &str = "cannot be sorted, as they are not both arrays";
const NOT_ITERABLE: &str = "cannot be iterated over";

fn length(input: Val) -> Result {
    Ok(match &input {
        Val::Null => 0.0.into(),
        Val::Bool(_) => return Err(input.error("has no length")),
        Val::Number(number) => Val::Number(number.magnitude()),
        Val::String(text) => text.chars().count().into(),
        Val::Array(items) => items.len().into(),
        Val::Object(members) => members.len().into(),
    })
}

fn keys(input: Val) -> Result {
    match &input {
        Val::Object(members) => {
            let keys = sorted_keys(members).into_iter().cloned();
            Ok(keys.map(Val::String).collect())
        }
        _ => keys_unsorted(input),
    }
}

fn keys_unsorted(input: Val) -> Result {
    let entries = input.entries().ok_or_else(|| input.error("has no keys"))?;
    Ok(entries.into_iter().map(|(key, _)| key).collect())
}

fn has(input: Val, key: Val) -> Result {
    match (&input, &key) {
        (Val::Null, _) => Ok(false.into()),
        (Val::Object(members), Val::String(key)) => Ok(members.contains_key(key).into()),
        (Val::Array(items), Val::Number(index)) => {
            let indices = 0.0..items.len() as f64;
            Ok(indices.contains(&index.to_f64().trunc()).into())
        }
        _ => Err(error(format!(
            "Cannot check whether {} has a {} key",
            input.type_name(),
            key.type_name()
        ))),
    }
}

fn contains(whole: Val, part: Val) -> Result {
    if whole.rank() != part.rank() {
        return Err(whole.error_with(&part, "cannot have their containment checked"));
    }
    Ok(is_within(&part, &whole).into())
}

fn is_within(part: &Val, whole: &Val) -> bool {
    match (part, whole) {
        (Val::String(part), Val::String(whole)) => whole.contains(&**part),
        (Val::Array(parts), Val::Array(items)) => parts
            .iter()
            .all(|part| items.iter().any(|item| is_within(part, item))),
        (Val::Object(parts), Val::Object(members)) => parts
            .iter()
            .all(|(key, part)| members.get(key).is_some_and(|it| is_within(part, it))),
        _ => part == whole,
    }
}

fn to_entries(input: Val) -> Result {
    let entries = input.entries().ok_or_else(|| input.error("has no keys"))?;
    let entry = |(key, value)| Val::object([("key", key), ("value", value)]);
    Ok(entries.into_iter().map(entry).collect())
}

fn from_entries(input: Val) -> Result {
    let mut members = Members::default();
    for entry in input.into_elements()? {
        let no_fields = Members::default();
        let fields = match &entry {
            Val::Object(fields) => fields,
            Val::Null => &no_fields,
            _ => return Err(entry.cannot_index(&"key".into())),
        };
        let key = ["key", "Key", "name"]
            .into_iter()
            .find_map(|name| fields.get(name).filter(|key| key.is_truthy()))
            .or_else(|| fields.get("Name"));
        let value = fields.get("value").or_else(|| fields.get("Value"));
        members.insert(
            key.cloned().unwrap_or_default().into_key()?,
            value.cloned().unwrap_or_default(),
        );
    }
    Ok(members.into())
}

fn add(input: Val) -> Result {
    let items = input.into_elements()?;
    // Adding strings one by one would copy the sum each time.
    let is_text = |item: &Val| matches!(item, Val::String(_) | Val::Null);
    if items.iter().all(is_text) && items.iter().any(Val::is_truthy) {
        return Ok(String::from_iter(items.iter().filter_map(Val::as_str)).into());
    }
    items
        .into_iter()
        .try_fold(Val::Null, |sum, item| sum + item)
}

/// jq indexes any input by its length, so that what is empty gives `[]`, and the rest an error.
fn reverse(input: Val) -> Result {
    if let Some(items) = input.as_array() {
        return Ok(items.iter().rev().cloned().collect());
    }
    match length(input.clone())?.as_f64() {
        Some(length) if length > 0.0 => Err(input.cannot_index(&(length - 1.0).into())),
        _ => Ok(Vec::new().into()),
    }
}

fn flatten(input: Val, depth: Val) -> Result {
    fn push_flat(items: &[Val], depth: &Val, flat: &mut Vec<Val>) -> Result<()> {
        for item in items {
            match item {
                Val::Array(inner) if *depth != Val::from(0.0) => {
                    push_flat(inner, &(depth.clone() - 1.0.into())?, flat)?;
                }
                _ => flat.push(item.clone()),
            }
        }
        Ok(())
    }

    if depth < Val::from(0.0) {
        return Err(error("flatten depth must not be negative"));
    }
    let mut flat = Vec::new();
    push_flat(&input.into_elements()?, &depth, &mut flat)?;
    Ok(flat.into())
}

/// Gives the index of `wanted`, or else -1 less the index at which it would be inserted.
fn bsearch(input: Val, wanted: Val) -> Result {
    let items = (input.as_array()).ok_or_else(|| input.error("cannot be searched from"))?;
    let mut span = 0..items.len();
    while !span.is_empty() {
        let middle = span.start.midpoint(span.end);
        match wanted.compare(&items[middle]) {
            Ordering::Equal => return Ok(middle.into()),
            Ordering::Less => span.end = middle,
            Ordering::Greater => span.start = middle + 1,
        }
    }
    Ok((-1.0 - span.start as f64).into())
}

/// Makes a result of an array's elements, and of the key by which each is compared.
type Arrange = fn(items: &[Val], keys: &[Val]) -> Val;

fn by_value(input: &Val, arrange: Arrange) -> Result {
    match input.as_array() {
        Some(items) => Ok(arrange(items, items)),
        None => Err(input.error("cannot be sorted, as it is not an array")),
    }
}

fn extreme_by_value(input: &Val, arrange: Arrange) -> Result {
    match input.as_array() {
        Some(items) => Ok(arrange(items, items)),
        None => Err(input.error_with(input, NOT_ITERABLE)),
    }
}

/// An element's key is the array of the filter's outputs for it. `complaint` is for an object.
fn by_key<'a>((mut arguments, input): Call<'a>, arrange: Arrange, complaint: &str) -> Outputs<'a> {
    let (filter, scope) = arguments.pop_fun();
    let result = || {
        let items = input.clone().into_elements()?;
        let mut keys = Vec::new();
        for item in &items {
            let outputs = filter.run((scope.clone(), item.clone()));
            keys.push(outputs.collect::<std::result::Result<Val, _>>()?);
        }
        match input {
            Val::Array(_) => Ok(arrange(&items, &keys)),
            _ => Err(input.error_with(&keys.into(), complaint).into()),
        }
    };
    box_once(result())
}

fn pick(items: &[Val], positions: &[usize]) -> Val {
    positions.iter().map(|at| items[*at].clone()).collect()
}

fn sort(items: &[Val], keys: &[Val]) -> Val {
    pick(items, &sort_order(keys))
}

fn group(items: &[Val], keys: &[Val]) -> Val {
    sort_order(keys)
        .chunk_by(|left, right| keys[*left] == keys[*right])
        .map(|positions| pick(items, positions))
        .collect()
}

fn unique(items: &[Val], keys: &[Val]) -> Val {
    let mut order = sort_order(keys);
    order.dedup_by(|later, earlier| keys[*later] == keys[*earlier]);
    pick(items, &order)
}

/// Of equal elements, gives the first.
fn min(items: &[Val], keys: &[Val]) -> Val {
    let least = (0..keys.len()).reduce(|best, at| if keys[at] < keys[best] { at } else { best });
    least.map_or(Val::Null, |at| items[at].clone())
}

/// Of equal elements, gives the last.
fn max(items: &[Val], keys: &[Val]) -> Val {
    let greatest = (0..keys.len()).reduce(|best, at| if keys[at] < keys[best] { best } else { at });
    greatest.map_or(Val::Null, |at| items[at].clone())
}

/// Written in jq, it would need more stack than the sandbox has for the deepest objects.
fn walk<'a>(value: Val, change: &dyn Fn(Val) -> Outputs<'a>) -> Outputs<'a> {
    match walk_children(value, change) {
        Ok(walked) => change(walked),
        Err(error) => box_once(Err(error)),
    }
}

/// An array takes all outputs for each element, and an object the first for each member.
fn walk_children<'a>(value: Val, change: &dyn Fn(Val) -> Outputs<'a>) -> ValX<'a, Val> {
    match value {
        Val::Array(items) => {
            let mut walked = Vec::new();
            for item in items.iter() {
                for output in walk(item.clone(), change) {
                    walked.push(output?);
                }
            }
            Ok(walked.into())
        }
        Val::Object(members) => {
            let mut walked = Members::default();
            for (key, member) in members.iter() {
                if let Some(output) = walk(member.clone(), change).next() {
                    walked.insert(key.clone(), output?);
                }
            }
            Ok(walked.into())
        }
        scalar => Ok(scalar),
    }
}
