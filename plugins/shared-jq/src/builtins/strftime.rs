//! Writes a date as glibc's `strftime` does in the C locale.

use super::calendar::{MONTHS, Time, WEEKDAYS, expansion};

/// What a conversion such as `%d` stands for.
enum Field {
    Text(String),
    /// A number, its usual width, and what usually pads it.
    Number(i64, usize, char),
}

pub fn format(time: Time, format: &str) -> String {
    let mut text = String::new();
    let mut rest = format;
    while let Some((plain, directive)) = rest.split_once('%') {
        text.push_str(plain);
        match convert(time, directive) {
            Some((converted, after)) => {
                text.push_str(&converted);
                rest = after;
            }
            None => {
                text.push('%');
                rest = directive;
            }
        }
    }
    text + rest
}

/// Converts the flags, width and letter that follow a `%`. Also returns what follows them.
fn convert(time: Time, directive: &str) -> Option<(String, &str)> {
    let after_flags = directive.trim_start_matches(['-', '_', '0', '^']);
    let flags = directive.strip_suffix(after_flags)?;
    let after_width = after_flags.trim_start_matches(|it: char| it.is_ascii_digit());
    let width = after_flags.strip_suffix(after_width)?.parse::<u8>();
    let width = usize::from(width.unwrap_or(0));
    let mut rest = (after_width.strip_prefix(['E', 'O']))
        .unwrap_or(after_width)
        .chars();
    let padding = flags.chars().rfind(|flag| *flag != '^');

    let converted = match (field(time, rest.next()?)?, padding) {
        (Field::Text(text), _) if flags.contains('^') => format!("{:>width$}", text.to_uppercase()),
        (Field::Text(text), _) => format!("{text:>width$}"),
        (Field::Number(number, ..), Some('-')) => format!("{number:width$}"),
        (Field::Number(number, usual_width, usual_padding), _) => {
            let width = width.max(usual_width);
            match padding.unwrap_or(usual_padding) {
                '0' => format!("{number:0width$}"),
                _ => format!("{number:width$}"),
            }
        }
    };
    Some((converted, rest.as_str()))
}

fn field(time: Time, conversion: char) -> Option<Field> {
    let text = |text: &str| Field::Text(text.to_owned());
    let two_digits = |number| Field::Number(number, 2, '0');
    let unpadded = |number| Field::Number(number, 1, '0');
    let weekday = time.weekday();
    let days_since_monday = (weekday + 6) % 7;
    let hour_of_twelve = (time.hour + 11) % 12 + 1;
    Some(match conversion {
        'Y' => unpadded(time.year),
        'C' => unpadded(time.year.div_euclid(100)),
        'y' => two_digits(time.year.rem_euclid(100)),
        'G' => unpadded(time.iso_week().0),
        'g' => two_digits(time.iso_week().0.rem_euclid(100)),
        'V' => two_digits(time.iso_week().1),
        'U' => two_digits((time.day_of_year() + 7 - weekday) / 7),
        'W' => two_digits((time.day_of_year() + 7 - days_since_monday) / 7),
        'm' => two_digits(time.month + 1),
        'B' => text(MONTHS[time.month as usize]),
        'b' | 'h' => text(&MONTHS[time.month as usize][..3]),
        'd' => two_digits(time.day),
        'e' => Field::Number(time.day, 2, ' '),
        'j' => Field::Number(time.day_of_year() + 1, 3, '0'),
        'A' => text(WEEKDAYS[weekday as usize]),
        'a' => text(&WEEKDAYS[weekday as usize][..3]),
        'u' => unpadded(days_since_monday + 1),
        'w' => unpadded(weekday),
        'H' => two_digits(time.hour),
        'k' => Field::Number(time.hour, 2, ' '),
        'I' => two_digits(hour_of_twelve),
        'l' => Field::Number(hour_of_twelve, 2, ' '),
        'p' => text(if time.hour < 12 { "AM" } else { "PM" }),
        'P' => text(if time.hour < 12 { "am" } else { "pm" }),
        'M' => two_digits(time.minute),
        'S' => two_digits(time.second),
        's' => Field::Number(time.to_seconds(), 1, ' '),
        'z' => text("+0000"),
        'Z' => text("GMT"),
        'n' => text("\n"),
        't' => text("\t"),
        '%' => text("%"),
        other => Field::Text(format(time, expansion(other)?)),
    })
}
