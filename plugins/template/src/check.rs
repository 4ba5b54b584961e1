//! Refuses at load what a render would find only when it gets there, which may be long after.

use std::collections::BTreeSet;

use informlet_plugin_shared_settings::check_not_redacted;
use informlet_sdk::{Error, Pipeline, Result};
use minijinja::machinery::{Instruction, get_compiled_template};
use minijinja::{Environment, Template, Value};

use crate::lookup::{OBJECT, OBJECTS};
use crate::methods;

/// What MiniJinja itself defines inside a loop or a macro.
const IMPLICIT_NAMES: [&str; 4] = ["loop", "caller", "varargs", "kwargs"];

/// The filter or test that `filter` is given by name, as in `map("upper")`. `earlier` are the
/// instructions before it, of which the last push its arguments.
fn named_in_arguments<'a>(
    filter: &str,
    count: usize,
    earlier: &[&'a Instruction<'_>],
) -> Option<(&'static str, &'a str)> {
    let (what, position) = match filter {
        "map" => ("filter", 0),
        "select" | "reject" => ("test", 0),
        "selectattr" | "rejectattr" => ("test", 1),
        _ => return None,
    };
    let constant = |instruction: &&'a Instruction<'_>| match instruction {
        Instruction::LoadConst(value) => Some(value),
        _ => None,
    };
    // Only where all are constants is each argument one instruction.
    let pushes = &earlier[earlier.len().checked_sub(count)?..];
    let arguments: Vec<&Value> = pushes.iter().map(constant).collect::<Option<_>>()?;
    Some((what, arguments.get(position)?.as_str()?))
}

/// `what` is `filter` or `test`.
fn is_defined(environment: &Environment<'_>, what: &str, name: &str) -> bool {
    let variables = Value::from_pairs([("name", name)]);
    let question = environment.compile_expression_owned(format!("name is {what}"));
    question
        .and_then(|it| it.eval(variables))
        .is_ok_and(|answer| answer.is_true())
}

fn instructions_of<'a>(template: &'a Template<'a, 'a>) -> Vec<&'a Instruction<'a>> {
    let compiled = &get_compiled_template(template).instructions;
    (0..).map_while(|index| compiled.get(index)).collect()
}

fn refusal(template: &Template<'_, '_>, index: usize, fault: &str) -> Error {
    let compiled = &get_compiled_template(template).instructions;
    let line = compiled.get_line(index as u32).unwrap_or(1);
    Error::reject(format!("line {line} of {}: {fault}", template.name()))
}

/// The key that `instructions` start by reading, as `.key`, `["key"]` or `.get("key")`.
fn key_read<'a>(instructions: &[&'a Instruction<'_>]) -> Option<&'a str> {
    use Instruction::{CallMethod, GetAttr, GetItem, LoadConst};
    match instructions {
        [GetAttr(key), ..] => Some(key),
        [LoadConst(key), GetItem | CallMethod("get", _), ..]
        | [LoadConst(key), LoadConst(_), CallMethod("get", _), ..] => key.as_str(),
        _ => None,
    }
}

/// Refuses a redacted annotation where the object can only be a Secret. `each` is the watch of `object`.
pub fn annotations(
    template: &Template<'_, '_>,
    pipeline: &Pipeline,
    each: Option<&str>,
) -> Result<()> {
    use Instruction::{GetAttr, Lookup};
    let instructions = instructions_of(template);
    for index in 0..instructions.len() {
        let [
            object,
            GetAttr("metadata"),
            GetAttr("annotations"),
            rest @ ..,
        ] = &instructions[index..]
        else {
            continue;
        };
        let Some(key) = key_read(rest) else {
            continue;
        };
        let only = each.filter(|_| matches!(object, Lookup(OBJECT)));
        let watches = pipeline.resolved_watches().iter();
        let faults: Option<Vec<_>> = watches
            .filter(|watch| only.is_none_or(|name| name == watch.name))
            .map(|it| check_not_redacted(pipeline, it, &["metadata", "annotations", key]).err())
            .collect();
        if let Some([fault, ..]) = faults.as_deref() {
            return Err(refusal(template, index, &format!("it {fault}")));
        }
    }
    Ok(())
}

/// Refuses a name that nothing defines. `has_object` is whether the template is rendered for one object.
pub fn names(
    environment: &Environment<'_>,
    template: &Template<'_, '_>,
    has_object: bool,
) -> Result<()> {
    let instructions = instructions_of(template);
    let mut defined: BTreeSet<&str> = environment.globals().map(|(name, _)| name).collect();
    defined.extend(IMPLICIT_NAMES);
    defined.extend(has_object.then_some(OBJECT));
    let mut reads_objects = false;
    // A template that asks `"name" is filter` may go on to use one that this host lacks.
    let mut asks_what_exists = false;
    for instruction in &instructions {
        match instruction {
            Instruction::StoreLocal(name) => {
                defined.insert(name);
            }
            Instruction::Lookup(OBJECTS) => reads_objects = true,
            Instruction::PerformTest("filter" | "test", ..) => asks_what_exists = true,
            _ => {}
        }
    }

    let lacking = |(what, name): (&str, &str)| {
        let is_lacking = !asks_what_exists && !is_defined(environment, what, name);
        is_lacking.then(|| format!("there is no {what} {name}"))
    };
    for (index, instruction) in instructions.iter().enumerate() {
        let fault = match instruction {
            Instruction::ApplyFilter(name, count, _) => lacking(("filter", name)).or_else(|| {
                // The count includes the value that is filtered.
                let count = usize::from((*count)?.checked_sub(1)?);
                lacking(named_in_arguments(name, count, &instructions[..index])?)
            }),
            Instruction::PerformTest(name, ..) => lacking(("test", name)),
            Instruction::CallMethod(name, _)
                if !methods::exists(name) && !defined.contains(name) =>
            {
                Some(format!("there is no method {name}"))
            }
            Instruction::CallFunction(name, _) if !defined.contains(name) => {
                Some(format!("there is no function {name}"))
            }
            // An undefined variable may be meant, as in `debug is defined`, but not in place of the objects.
            Instruction::Lookup(name) if !reads_objects && !defined.contains(name) => Some(
                format!("there is no variable {name}; the watched objects are in `{OBJECTS}`"),
            ),
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(refusal(template, index, &fault));
        }
    }
    Ok(())
}
