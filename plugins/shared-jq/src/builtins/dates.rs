//! Builtins for dates. A date is a number of seconds, or an array of its fields.

use super::calendar::Time;
use super::{Native, function, strftime, strptime};
use crate::value::{Result, Val, error};

pub const NATIVES: &[Native] = &[
    function!("gmtime", 0, gmtime),
    function!("mktime", 0, mktime),
    function!("strftime", 1, format),
    function!("strptime", 1, parse),
];

fn time_of_seconds(seconds: f64) -> Result<Time> {
    Time::from_seconds(seconds as i64)
        .filter(|_| !seconds.is_nan())
        .ok_or_else(|| error("error converting number of seconds since epoch to datetime"))
}

/// The fields that the array lacks are those of C's zero time.
fn time_of_fields(fields: &[Val]) -> Option<Time> {
    let mut numbers = [1900, 0, 0, 0, 0, 0, 0, 0];
    for (number, field) in numbers.iter_mut().zip(fields) {
        *number = i64::from(field.as_f64().filter(|it| !it.is_nan())? as i32);
    }
    let [year, month, day, hour, minute, second, ..] = numbers;
    Some(Time {
        year,
        month,
        day,
        hour,
        minute,
        second,
    })
}

fn fields_of(time: Time, weekday: i64, day_of_year: i64) -> Vec<Val> {
    let numbers = [
        time.year,
        time.month,
        time.day,
        time.hour,
        time.minute,
        time.second,
        weekday,
        day_of_year,
    ];
    numbers.map(|number| Val::from(number as f64)).into()
}

fn gmtime(input: Val) -> Result {
    let seconds = (input.as_f64()).ok_or_else(|| error("gmtime() requires numeric inputs"))?;
    let time = time_of_seconds(seconds)?;
    let mut fields = fields_of(time, time.weekday(), time.day_of_year());
    fields[5] = (time.second as f64 + (seconds - seconds.floor())).into();
    Ok(fields.into())
}

fn mktime(input: Val) -> Result {
    let fields = (input.as_array()).ok_or_else(|| error("mktime requires array inputs"))?;
    let time =
        time_of_fields(fields).ok_or_else(|| error("mktime requires parsed datetime inputs"))?;
    Ok((time.to_seconds() as f64).into())
}

fn format(input: Val, format: Val) -> Result {
    let no_date = || error("strftime/1 requires parsed datetime inputs");
    let time = match &input {
        Val::Number(seconds) => Some(time_of_seconds(seconds.to_f64())?),
        Val::Array(fields) => {
            time_of_fields(fields).and_then(|time| Time::from_seconds(time.to_seconds()))
        }
        _ => return Err(no_date()),
    };
    let format = (format.as_str()).ok_or_else(|| error("strftime/1 requires a string format"))?;
    Ok(strftime::format(time.ok_or_else(no_date)?, format).into())
}

/// Text after the date is allowed if it starts with white space, and becomes a ninth field.
fn parse(input: Val, format: Val) -> Result {
    let (Some(text), Some(format)) = (input.as_str(), format.as_str()) else {
        return Err(error("strptime/1 requires string inputs and arguments"));
    };
    let mismatch = || error(format!(r#"date "{text}" does not match format "{format}""#));
    let parsed = strptime::parse(text, format).ok_or_else(mismatch)?;
    // jq shows these two impossible days where the format tells neither.
    let weekday = parsed.weekday.unwrap_or(8);
    let day_of_year = parsed.day_of_year.unwrap_or(367);
    let mut fields = fields_of(parsed.time, weekday, day_of_year);
    match parsed.rest.chars().next() {
        None => {}
        Some(next) if next.is_ascii_whitespace() => fields.push(parsed.rest.into()),
        Some(_) => return Err(mismatch()),
    }
    Ok(fields.into())
}
