//! Builtins that steer evaluation: errors, generators, and the parts of rewritten syntax.

use std::cell::Cell;
use std::iter::{empty, from_fn, successors};
use std::rc::Rc;

use jaq_core::box_iter::{BoxIter, box_once, flat_map_then};
use jaq_core::{Exn, ValX, ValXs};

use super::{Call, FILTER, Native, Outputs, VALUE, function, one, signatures};
use crate::value::{Error, Result, Val, error};

pub const NATIVES: &[Native] = &[
    function!("null", 0, |_| Ok(Val::Null)),
    function!("true", 0, |_| Ok(true.into())),
    function!("false", 0, |_| Ok(false.into())),
    function!("not", 0, |input| Ok((!input.is_truthy()).into())),
    function!("type", 0, |input| Ok(input.type_name().into())),
    function!("builtins", 0, builtins),
    Native::new("empty", &[], |_| Box::new(empty())).with_paths(|_| Box::new(empty())),
    Native::new("error", &[], |(_, input)| throw(input)).with_paths(|(_, (input, _))| throw(input)),
    Native::new("halt", &[], |_| box_once(Err(Exn::halt(0)))),
    Native::new("range", &[VALUE, VALUE], range),
    Native::new("first", &[FILTER], |(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        Box::new(filter.run((scope, input)).next().into_iter())
    })
    .with_paths(|(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        Box::new(filter.paths((scope, input)).next().into_iter())
    }),
    Native::new("last", &[FILTER], |call| {
        Box::new(last(call).transpose().into_iter())
    }),
    Native::new("limit", &[VALUE, FILTER], |(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        limit(arguments.pop_var(), || filter.run((scope, input)))
    })
    .with_paths(|(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        limit(arguments.pop_var(), || filter.paths((scope, input)))
    }),
    Native::new("skip", &[VALUE, FILTER], |(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        skip(arguments.pop_var(), || filter.run((scope, input)))
    })
    .with_paths(|(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        skip(arguments.pop_var(), || filter.paths((scope, input)))
    }),
    // The rest are called by `compile::lower`.
    Native::new("recurse%", &[], |(_, input)| {
        descend(input, |value| match value {
            Val::Array(_) | Val::Object(_) => value.clone().into_elements().unwrap_or_default(),
            _ => Vec::new(),
        })
    })
    .with_paths(|(_, input)| {
        descend(input, |(value, path)| {
            let entries = value.entries().unwrap_or_default().into_iter();
            Vec::from_iter(entries.map(|(key, child)| (child, path.clone().cons(key))))
        })
    }),
    Native::new("truthy%", &[FILTER], |(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        let outputs = filter.run((scope, input));
        Box::new(outputs.filter(|output| output.as_ref().map_or(true, Val::is_truthy)))
    })
    .with_paths(|(mut arguments, input)| {
        let (filter, scope) = arguments.pop_fun();
        let outputs = filter.paths((scope, input));
        Box::new(outputs.filter(|output| output.as_ref().map_or(true, |it| it.0.is_truthy())))
    }),
    Native::new("last_or_null%", &[FILTER], |call| {
        box_once(last(call).map(Option::unwrap_or_default))
    }),
    Native::new("foreach%", &[FILTER; 4], foreach),
    Native::new("new_label%", &[], |_| one(Ok(new_label()))),
    Native::new("break%", &[VALUE], |mut call| throw(call.0.pop_var()))
        .with_paths(|mut call| throw(call.0.pop_var())),
    Native::new("rethrow_unless%", &[VALUE], |(mut arguments, caught)| {
        if caught == arguments.pop_var() {
            Box::new(empty())
        } else {
            throw(caught)
        }
    }),
    Native::new("add_member%", &[VALUE; 3], |(mut arguments, _)| {
        let value = arguments.pop_var();
        let key = arguments.pop_var();
        one(add_member(arguments.pop_var(), key, value))
    }),
    Native::new("copy_member%", &[VALUE; 2], |(mut arguments, input)| {
        let key = arguments.pop_var();
        let object = arguments.pop_var();
        one((input.get(&key)).and_then(|value| add_member(object, key, value)))
    }),
];

fn throw<'a, T: 'a>(value: Val) -> ValXs<'a, T, Val> {
    fail(Error::new(value))
}

fn fail<'a, T: 'a>(error: Error) -> ValXs<'a, T, Val> {
    box_once(Err(error.into()))
}

fn builtins(_: Val) -> Result {
    let public = signatures().filter(|(name, _)| !name.starts_with('@'));
    Ok(public
        .map(|(name, arity)| Val::from(format!("{name}/{arity}")))
        .collect())
}

fn range<'a>((mut arguments, _): Call<'a>) -> Outputs<'a> {
    let end = arguments.pop_var();
    let start = arguments.pop_var();
    let (Some(_), Some(end)) = (start.as_f64(), end.as_f64()) else {
        return fail(error("Range bounds must be numeric"));
    };
    let numbers = successors(Some(start), |number| Some((number.as_f64()? + 1.0).into()));
    let is_past_end = move |number: &Val| number.as_f64().is_some_and(|number| number >= end);
    Box::new(numbers.take_while(move |it| !is_past_end(it)).map(Ok))
}

fn last<'a>((mut arguments, input): Call<'a>) -> ValX<'a, Option<Val>, Val> {
    let (filter, scope) = arguments.pop_fun();
    let mut outputs = filter.run((scope, input));
    outputs.try_fold(None, |_, output| output.map(Some))
}

/// `foreach%(source; init; update; extract)`. The last two take `[item, state]`.
fn foreach<'a>((mut arguments, input): Call<'a>) -> Outputs<'a> {
    let mut pop_filter = || {
        let (filter, scope) = arguments.pop_fun();
        move |input| filter.run((scope.clone(), input))
    };
    let [extract, update, init, source] = std::array::from_fn(|_| pop_filter());
    flat_map_then(init(input.clone()), move |start| {
        let state = Rc::new(Cell::new(start));
        let (update, extract) = (update.clone(), extract.clone());
        flat_map_then(source(input.clone()), move |item| {
            let (state, extract) = (state.clone(), extract.clone());
            let updated = update(vec![item.clone(), state.take()].into());
            flat_map_then(updated, move |new| {
                state.set(new.clone());
                extract(vec![item.clone(), new].into())
            })
        })
    })
}

/// The count of `limit` or `skip`. jq finds that it is no number only when it counts an output.
fn count(name: &str, count: &Val) -> Result<Result<f64>> {
    if *count < Val::from(0.0) {
        return Err(error(format!("{name} doesn't support negative count")));
    }
    let no_number = || count.error_with(&1.0.into(), "cannot be subtracted");
    Ok(count.as_f64().ok_or_else(no_number))
}

fn limit<'a, T: 'a>(most: Val, run: impl FnOnce() -> ValXs<'a, T, Val>) -> ValXs<'a, T, Val> {
    match count("limit", &most) {
        Ok(Ok(0.0)) => Box::new(empty()),
        Ok(Ok(most)) => Box::new(run().take(most.ceil() as usize)),
        Ok(Err(error)) => fail_on_output(run(), error),
        Err(error) => fail(error),
    }
}

fn skip<'a, T: 'a>(skipped: Val, run: impl FnOnce() -> ValXs<'a, T, Val>) -> ValXs<'a, T, Val> {
    match count("skip", &skipped) {
        Ok(Ok(skipped)) => Box::new(run().enumerate().filter_map(move |(at, output)| {
            (at >= skipped as usize || output.is_err()).then_some(output)
        })),
        Ok(Err(error)) => fail_on_output(run(), error),
        Err(error) => fail(error),
    }
}

fn fail_on_output<'a, T: 'a>(outputs: ValXs<'a, T, Val>, error: Error) -> ValXs<'a, T, Val> {
    Box::new(outputs.map(move |output| output.and(Err(error.clone().into()))))
}

/// Gives `root` and all that is below it, each parent before its children.
fn descend<'a, T: 'a, E>(
    root: T,
    children: fn(&T) -> Vec<T>,
) -> BoxIter<'a, std::result::Result<T, E>> {
    let mut pending = vec![root];
    Box::new(from_fn(move || {
        let next = pending.pop()?;
        pending.extend(children(&next).into_iter().rev());
        Some(Ok(next))
    }))
}

/// The error that a `break` to a new label throws.
fn new_label() -> Val {
    thread_local! {
        static LABELS: Cell<usize> = const { Cell::new(0) };
    }
    let number = LABELS.replace(LABELS.get().wrapping_add(1));
    Val::object([("__jq", number.into())])
}

fn add_member(mut object: Val, key: Val, value: Val) -> Result {
    if let Val::Object(members) = &mut object {
        Rc::make_mut(members).insert(key.into_key()?, value);
    }
    Ok(object)
}
