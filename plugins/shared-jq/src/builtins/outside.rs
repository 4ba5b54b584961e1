//! Builtins that read more than their input: the clock, and other objects.

use super::{Call, Native, Outputs, VALUE, one};
use crate::surroundings::Surroundings;
use crate::value::{Val, error};

pub const NATIVES: &[Native] = &[
    Native::new("now", &[], |call| ask(&call, |it| Ok(it.now().into()))),
    Native::new("get", &[VALUE; 2], |mut call| {
        let [name, kind] = last_first(&mut call);
        ask(&call, |it| it.get(&kind, None, &name))
    }),
    Native::new("get", &[VALUE; 3], |mut call| {
        let [name, namespace, kind] = last_first(&mut call);
        ask(&call, |it| it.get(&kind, Some(&namespace), &name))
    }),
    Native::new("lookup", &[VALUE; 2], |mut call| {
        let [conditions, kind] = last_first(&mut call);
        ask(&call, |it| it.lookup(&kind, &conditions))
    }),
];

pub fn needs_surroundings(name: &str) -> bool {
    NATIVES.iter().any(|native| native.name == name)
}

fn last_first<const N: usize>((arguments, _): &mut Call) -> [Val; N] {
    std::array::from_fn(|_| arguments.pop_var())
}

fn ask<'a>(
    (context, _): &Call<'a>,
    question: impl FnOnce(&dyn Surroundings) -> Result<Val, String>,
) -> Outputs<'a> {
    let answer = match context.data().surroundings {
        Some(surroundings) => question(surroundings),
        None => Err("there is no clock and no cluster here".to_owned()),
    };
    one(answer.map_err(error))
}
