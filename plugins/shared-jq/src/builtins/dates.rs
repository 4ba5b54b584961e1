//! Builtins for dates, all in UTC. A date is a number of seconds, or an array of its fields:
//! year, month from 0, day, hour, minute, second, weekday from Sunday, and day of the year from 0.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Utc};

use super::{Native, function};
use crate::value::{Result, Val, error};

pub const NATIVES: &[Native] = &[
    function!("gmtime", 0, gmtime),
    function!("mktime", 0, mktime),
    function!("strftime", 1, strftime),
    function!("strptime", 1, strptime),
];

/// What jq's `strptime` gives for a time of day without a date. Three of the fields are impossible.
const NO_DATE: [f64; 8] = [1900.0, 0.0, 0.0, 0.0, 0.0, 0.0, 8.0, 367.0];

fn time_of_seconds(seconds: f64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp(seconds as i64, 0)
        .filter(|_| !seconds.is_nan())
        .ok_or_else(|| error("error converting number of seconds since epoch to datetime"))
}

/// A field beyond its range carries over, so that adding 30 to the day gives a date 30 days later.
fn time_of_fields(fields: &[Val]) -> Option<DateTime<Utc>> {
    let mut numbers = [1900, 0, 0, 0, 0, 0, 0, 0];
    for (number, field) in numbers.iter_mut().zip(fields) {
        *number = i64::from(field.as_f64().filter(|it| !it.is_nan())? as i32);
    }
    let [year, month, day, hour, minute, second, ..] = numbers;
    let year = i32::try_from(year + month.div_euclid(12)).ok()?;
    let first_day = NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1)?;
    let start = first_day.and_hms_opt(0, 0, 0)?.and_utc().timestamp();
    let since_start = (((day - 1) * 24 + hour) * 60 + minute) * 60 + second;
    DateTime::from_timestamp(start + since_start, 0)
}

fn fields_of(time: DateTime<Utc>) -> [f64; 8] {
    [
        time.year().into(),
        time.month0().into(),
        time.day().into(),
        time.hour().into(),
        time.minute().into(),
        time.second().into(),
        time.weekday().num_days_from_sunday().into(),
        time.ordinal0().into(),
    ]
}

fn gmtime(input: Val) -> Result {
    let seconds = (input.as_f64()).ok_or_else(|| error("gmtime() requires numeric inputs"))?;
    let mut fields = fields_of(time_of_seconds(seconds)?);
    fields[5] += seconds - seconds.floor();
    Ok(fields.into_iter().map(Val::from).collect())
}

fn mktime(input: Val) -> Result {
    let fields = (input.as_array()).ok_or_else(|| error("mktime requires array inputs"))?;
    let time =
        time_of_fields(fields).ok_or_else(|| error("mktime requires parsed datetime inputs"))?;
    Ok((time.timestamp() as f64).into())
}

/// The parts of a format. It refuses those that chrono lacks, and those that only chrono has.
fn items(format: &str) -> Result<Vec<Item<'_>>> {
    use Fixed::*;
    let is_shared = |item: &Item| match item {
        Item::Error | Item::Numeric(Numeric::Nanosecond | Numeric::Quarter, _) => false,
        Item::Fixed(ShortMonthName | LongMonthName | ShortWeekdayName | LongWeekdayName) => true,
        Item::Fixed(LowerAmPm | UpperAmPm | TimezoneName | TimezoneOffset) => true,
        Item::Fixed(_) => false,
        _ => true,
    };
    let items = StrftimeItems::new(format).map(|item| Some(item).filter(is_shared));
    items.collect::<Option<_>>().ok_or_else(|| {
        error(format!(
            r#"date format "{format}" has a % field that is not supported"#
        ))
    })
}

fn strftime(input: Val, format: Val) -> Result {
    let no_date = || error("strftime/1 requires parsed datetime inputs");
    let time = match &input {
        Val::Number(seconds) => Some(time_of_seconds(seconds.to_f64())?),
        Val::Array(fields) => time_of_fields(fields),
        _ => return Err(no_date()),
    };
    let format = (format.as_str()).ok_or_else(|| error("strftime/1 requires a string format"))?;
    let time = time.ok_or_else(no_date)?;
    let year = time.year().to_string();
    let items = items(format)?.into_iter().map(|item| match item {
        // chrono would write "UTC", and would pad or sign a year that has not four digits.
        Item::Fixed(Fixed::TimezoneName) => Item::Literal("GMT"),
        Item::Numeric(Numeric::Year, _) => Item::Literal(&year),
        other => other,
    });
    Ok(time.format_with_items(items).to_string().into())
}

/// As in jq, an offset is read and then ignored. Text after the date is allowed if it starts with
/// white space, and becomes a ninth field.
fn strptime(input: Val, format: Val) -> Result {
    let (Some(text), Some(format)) = (input.as_str(), format.as_str()) else {
        return Err(error("strptime/1 requires string inputs and arguments"));
    };
    let mismatch = || error(format!(r#"date "{text}" does not match format "{format}""#));
    let items = items(format)?;
    let has_date = items.iter().any(is_part_of_date);
    let items = items.into_iter().map(|item| match item {
        // This one also reads "Z".
        Item::Fixed(Fixed::TimezoneOffset) => Item::Fixed(Fixed::TimezoneOffsetZ),
        other => other,
    });
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, items).map_err(|_| mismatch())?;
    if rest.starts_with(|next: char| !next.is_ascii_whitespace()) {
        return Err(mismatch());
    }

    let fields = if let Some(seconds) = parsed.timestamp() {
        fields_of(time_of_seconds(seconds as f64)?)
    } else if has_date {
        let date = parsed.to_naive_date().map_err(|_| {
            error(format!(
                r#"date "{text}" does not give the year, month and day of a date that exists"#
            ))
        })?;
        let midnight = date.and_time(NaiveTime::MIN).and_utc();
        with_time_of_day(fields_of(midnight), &parsed)
    } else {
        with_time_of_day(NO_DATE, &parsed)
    };
    let rest = Some(rest).filter(|it| !it.is_empty()).map(Val::from);
    Ok(fields.into_iter().map(Val::from).chain(rest).collect())
}

fn is_part_of_date(item: &Item) -> bool {
    use {Fixed::*, Numeric::*};
    match item {
        Item::Numeric(field, _) => !matches!(field, Hour | Hour12 | Minute | Second),
        Item::Fixed(field) => {
            !matches!(field, LowerAmPm | UpperAmPm | TimezoneName | TimezoneOffset)
        }
        _ => false,
    }
}

/// What the format leaves out is 0.
fn with_time_of_day(mut fields: [f64; 8], parsed: &Parsed) -> [f64; 8] {
    let number = |field: Option<u32>| f64::from(field.unwrap_or(0));
    fields[3] = number(parsed.hour_div_12()) * 12.0 + number(parsed.hour_mod_12());
    fields[4] = number(parsed.minute());
    fields[5] = number(parsed.second());
    fields
}
