//! Builtins for strings, and conversions to and from them.

use super::{Native, function};
use crate::value::{Number, Result, Val, error, parse};

pub const NATIVES: &[Native] = &[
    function!("tostring", 0, |input| Ok(Val::String(input.to_text()))),
    function!("tojson", 0, |input| Ok(input.to_string().into())),
    function!("fromjson", 0, from_json),
    function!("tonumber", 0, to_number),
    function!("toboolean", 0, to_boolean),
    function!("utf8bytelength", 0, |input| match input.as_str() {
        Some(text) => Ok(text.len().into()),
        None => Err(input.error("only strings have UTF-8 byte length")),
    }),
    function!("startswith", 1, |input, prefix| {
        let (text, prefix) = both_texts("startswith", &input, &prefix)?;
        Ok(text.starts_with(prefix).into())
    }),
    function!("endswith", 1, |input, suffix| {
        let (text, suffix) = both_texts("endswith", &input, &suffix)?;
        Ok(text.ends_with(suffix).into())
    }),
    function!("ltrimstr", 1, |input, prefix| {
        let (text, prefix) = both_texts("startswith", &input, &prefix)?;
        Ok(text.strip_prefix(prefix).map_or(input.clone(), Val::from))
    }),
    function!("rtrimstr", 1, |input, suffix| {
        let (text, suffix) = both_texts("endswith", &input, &suffix)?;
        Ok(text.strip_suffix(suffix).map_or(input.clone(), Val::from))
    }),
    function!("trim", 0, |it| Ok(text_for("trim", &it)?.trim().into())),
    function!("ltrim", 0, |it| Ok(text_for("trim", &it)?
        .trim_start()
        .into())),
    function!("rtrim", 0, |it| Ok(text_for("trim", &it)?
        .trim_end()
        .into())),
    function!("ascii_downcase", 0, |input| {
        Ok(text_for("explode", &input)?.to_ascii_lowercase().into())
    }),
    function!("ascii_upcase", 0, |input| {
        Ok(text_for("explode", &input)?.to_ascii_uppercase().into())
    }),
    function!("explode", 0, |input| {
        let characters = text_for("explode", &input)?.chars();
        Ok(characters.map(|it| Val::from(it as usize)).collect())
    }),
    function!("implode", 0, implode),
    function!("split", 1, |input, separator| match (&input, &separator) {
        (Val::String(_), Val::String(_)) => input / separator,
        _ => Err(error("split input and separator must be strings")),
    }),
    function!("join", 1, join),
    function!("indices", 1, indices),
];

/// `builtin` is the name in the error. jq gives that of the builtin that it calls in turn.
fn text_for<'a>(builtin: &str, input: &'a Val) -> Result<&'a str> {
    (input.as_str()).ok_or_else(|| error(format!("{builtin} input must be a string")))
}

fn both_texts<'a>(builtin: &str, input: &'a Val, argument: &'a Val) -> Result<(&'a str, &'a str)> {
    Option::zip(input.as_str(), argument.as_str())
        .ok_or_else(|| error(format!("{builtin}() requires string inputs")))
}

fn from_json(input: Val) -> Result {
    let text = (input.as_str()).ok_or_else(|| input.error("only strings can be parsed"))?;
    parse(text).map_err(|reason| error(format!("{reason} (while parsing '{text}')")))
}

fn to_number(input: Val) -> Result {
    let number = match &input {
        Val::Number(number) => Some(number.clone()),
        Val::String(text) => Number::parse(text),
        _ => None,
    };
    number
        .map(Val::Number)
        .ok_or_else(|| input.error("cannot be parsed as a number"))
}

fn to_boolean(input: Val) -> Result {
    match (&input, input.as_str()) {
        (Val::Bool(_), _) => Ok(input),
        (_, Some("true")) => Ok(true.into()),
        (_, Some("false")) => Ok(false.into()),
        _ => Err(input.error("cannot be parsed as a boolean")),
    }
}

fn implode(input: Val) -> Result {
    let codes = (input.as_array()).ok_or_else(|| error("implode input must be an array"))?;
    let mut text = String::new();
    for code in codes {
        let Some(number) = code.as_f64().filter(|number| !number.is_nan()) else {
            return Err(code.error("can't be imploded, unicode codepoint needs to be numeric"));
        };
        let character = u32::try_from(number as i64).ok().and_then(char::from_u32);
        text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    Ok(text.into())
}

fn join(input: Val, separator: Val) -> Result {
    let cannot_add = |text: &str, value| Val::from(text).error_with(value, "cannot be added");
    let mut text = String::new();
    for (at, item) in input.into_elements()?.iter().enumerate() {
        match &separator {
            _ if at == 0 => {}
            Val::Null => {}
            Val::String(separator) => text.push_str(separator),
            _ => return Err(cannot_add(&text, &separator)),
        }
        match item {
            Val::Null => {}
            Val::Array(_) | Val::Object(_) => {
                return Err(Val::from(text).error_with(item, "cannot be added"));
            }
            _ => text.push_str(&item.to_text()),
        }
    }
    Ok(text.into())
}

/// In a string the places are counted in code points, and may overlap.
fn indices(input: Val, wanted: Val) -> Result {
    match (&input, &wanted) {
        (Val::String(text), Val::String(part)) => {
            let rests = text.char_indices().map(|(at, _)| &text[at..]).enumerate();
            let found = rests.filter(|(_, rest)| !part.is_empty() && rest.starts_with(&**part));
            Ok(found.map(|(at, _)| Val::from(at)).collect())
        }
        (Val::Array(_), _) if wanted.as_array().is_none() => input.get(&vec![wanted].into()),
        _ => input.get(&wanted),
    }
}
