//! Reads a date as glibc's `strptime` does in the C locale.

use std::ops::RangeInclusive;

use super::calendar::{MONTHS, Time, WEEKDAYS, expansion};

#[derive(Default)]
pub struct Parsed<'a> {
    pub time: Time,
    pub weekday: Option<i64>,
    pub day_of_year: Option<i64>,
    /// The text that has not been read.
    pub rest: &'a str,
    century: Option<i64>,
    has_year: bool,
    has_month_or_day: bool,
    has_twelve_hour_clock: bool,
    is_afternoon: bool,
}

pub fn parse<'a>(text: &'a str, format: &str) -> Option<Parsed<'a>> {
    let mut parsed = Parsed {
        rest: text,
        ..Parsed::default()
    };
    parsed.time.year = 1900;
    parsed.read(format)?;
    parsed.complete()?;
    Some(parsed)
}

impl Parsed<'_> {
    fn read(&mut self, format: &str) -> Option<()> {
        let is_modifier = |it: &char| matches!(it, '-' | '_' | '^' | '#' | 'E' | 'O' | '0'..='9');
        let mut format = format.chars();
        while let Some(character) = format.next() {
            match character {
                '%' => self.convert(format.find(|it| !is_modifier(it))?)?,
                _ if character.is_ascii_whitespace() => self.skip_space(),
                _ => self.rest = self.rest.strip_prefix(character)?,
            }
        }
        Some(())
    }

    fn convert(&mut self, conversion: char) -> Option<()> {
        self.has_year |= "YyCs".contains(conversion);
        self.has_month_or_day |= "mBbhdes".contains(conversion);
        match conversion {
            'Y' => self.time.year = self.number(0..=9999)?,
            'y' => self.time.year = 1969 + (self.number(0..=99)? + 31) % 100,
            'C' => self.century = Some(self.number(0..=99)?),
            'm' => self.time.month = self.number(1..=12)? - 1,
            'B' | 'b' | 'h' => self.time.month = self.name(&MONTHS)?,
            'd' | 'e' => self.time.day = self.number(1..=31)?,
            'j' => self.day_of_year = Some(self.number(1..=366)? - 1),
            'A' | 'a' => self.weekday = Some(self.name(&WEEKDAYS)?),
            'u' => self.weekday = Some(self.number(1..=7)? % 7),
            'w' => self.weekday = Some(self.number(0..=6)?),
            'H' | 'k' => self.time.hour = self.number(0..=23)?,
            'I' | 'l' => {
                self.time.hour = self.number(1..=12)? % 12;
                self.has_twelve_hour_clock = true;
            }
            'p' => self.is_afternoon = self.name(&["AM", "PM"])? == 1,
            'M' => self.time.minute = self.number(0..=59)?,
            'S' => self.time.second = self.number(0..=61)?,
            's' => self.time = Time::from_seconds(self.number(0..=i64::MAX / 100)?)?,
            // jq reads a zone, and then ignores it.
            'z' => self.skip_offset()?,
            'Z' => {
                self.skip_space();
                self.rest = (self.rest).trim_start_matches(|it: char| !it.is_ascii_whitespace());
            }
            'n' | 't' => self.skip_space(),
            '%' => self.rest = self.rest.strip_prefix('%')?,
            other => self.read(expansion(other)?)?,
        }
        Some(())
    }

    /// Works out the fields that follow from those that were read.
    fn complete(&mut self) -> Option<()> {
        if self.has_twelve_hour_clock && self.is_afternoon {
            self.time.hour += 12;
        }
        if let Some(century) = self.century {
            self.time.year = century * 100 + self.time.year % 100;
        }
        if !self.has_year && !self.has_month_or_day {
            return Some(());
        }
        if let Some(day_of_year) = self.day_of_year
            && !self.has_month_or_day
        {
            self.time.day = day_of_year + 1;
            self.time = Time::from_seconds(self.time.to_seconds())?;
        }
        self.weekday.get_or_insert(self.time.weekday());
        self.day_of_year.get_or_insert(self.time.day_of_year());
        Some(())
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    /// Reads as many digits as the greatest allowed number has, or fewer if one more would exceed it.
    fn number(&mut self, allowed: RangeInclusive<i64>) -> Option<i64> {
        self.skip_space();
        let most_digits = allowed.end().ilog10() as usize + 1;
        let mut number = 0;
        let mut length = 0;
        for digit in self.rest.bytes().take(most_digits) {
            if !digit.is_ascii_digit() || number * 10 > *allowed.end() {
                break;
            }
            number = number * 10 + i64::from(digit - b'0');
            length += 1;
        }
        self.rest = &self.rest[length..];
        (length > 0 && allowed.contains(&number)).then_some(number)
    }

    /// Reads one of `names`, or its first three letters, and returns its index.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        for (index, name) in (0..).zip(names) {
            for spelling in [name, name.get(..3).unwrap_or(name)] {
                if let Some((start, rest)) = self.rest.split_at_checked(spelling.len())
                    && start.eq_ignore_ascii_case(spelling)
                {
                    self.rest = rest;
                    return Some(index);
                }
            }
        }
        None
    }

    /// Steps over `Z`, `+01`, `+0100` or `+01:00`.
    fn skip_offset(&mut self) -> Option<()> {
        fn after_two_digits(text: &str) -> Option<&str> {
            let (digits, rest) = text.split_at_checked(2)?;
            digits.bytes().all(|it| it.is_ascii_digit()).then_some(rest)
        }

        self.skip_space();
        if let Some(rest) = self.rest.strip_prefix('Z') {
            self.rest = rest;
            return Some(());
        }
        let after_hours = after_two_digits(self.rest.strip_prefix(['+', '-'])?)?;
        let minutes = after_hours.strip_prefix(':').unwrap_or(after_hours);
        self.rest = after_two_digits(minutes).unwrap_or(after_hours);
        Some(())
    }
}
