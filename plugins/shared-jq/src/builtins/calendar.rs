//! The Gregorian calendar, in UTC.

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

const SECONDS_IN_DAY: i64 = 24 * 60 * 60;

/// A time as jq takes it apart. A field may be out of its range, and then carries over.
#[derive(Clone, Copy, Default)]
pub struct Time {
    pub year: i64,
    /// January is 0.
    pub month: i64,
    /// The first of the month is 1.
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
}

impl Time {
    /// `seconds` count from the start of 1970. The year must fit in 32 bits, as it must in C.
    pub fn from_seconds(seconds: i64) -> Option<Self> {
        let days = seconds.div_euclid(SECONDS_IN_DAY);
        let in_day = seconds.rem_euclid(SECONDS_IN_DAY);
        // 400 years have 146,097 days, so this is at most two years late.
        let mut year = 1971 + (days * 400).div_euclid(146_097);
        i32::try_from(year).ok()?;
        while days_until(year, 0) > days {
            year -= 1;
        }
        let month = (0..12).rfind(|month| days_until(year, *month) <= days)?;
        Some(Self {
            year,
            month,
            day: days - days_until(year, month) + 1,
            hour: in_day / 3600,
            minute: in_day / 60 % 60,
            second: in_day % 60,
        })
    }

    pub fn to_seconds(self) -> i64 {
        self.days() * SECONDS_IN_DAY + self.hour * 3600 + self.minute * 60 + self.second
    }

    fn days(self) -> i64 {
        days_until(self.year, self.month) + self.day - 1
    }

    /// Sunday is 0.
    pub fn weekday(self) -> i64 {
        // 1970 began on a Thursday.
        (self.days() + 4).rem_euclid(7)
    }

    /// The first of January is 0.
    pub fn day_of_year(self) -> i64 {
        self.days() - days_until(self.year, 0)
    }

    /// The year and week by ISO 8601, where a week belongs to the year of its Thursday.
    pub fn iso_week(self) -> (i64, i64) {
        let thursday = self.days() - (self.weekday() + 6) % 7 + 3;
        let is_begun = |year: &i64| days_until(*year, 0) <= thursday;
        let later_years = [self.year + 1, self.year];
        let year = (later_years.into_iter().find(is_begun)).unwrap_or(self.year - 1);
        (year, (thursday - days_until(year, 0)) / 7 + 1)
    }
}

/// The days from the start of 1970 to the start of a month.
fn days_until(year: i64, month: i64) -> i64 {
    const BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let leap_days_through =
        |year: i64| year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    let year = year + month.div_euclid(12);
    let month = month.rem_euclid(12);
    let last_february = if month > 1 { year } else { year - 1 };
    let leap_days = leap_days_through(last_february) - leap_days_through(1969);
    (year - 1970) * 365 + leap_days + BEFORE_MONTH[month as usize]
}

/// What a conversion that stands for several others, such as `%F`, is short for.
pub fn expansion(conversion: char) -> Option<&'static str> {
    match conversion {
        'c' => Some("%a %b %e %H:%M:%S %Y"),
        'D' | 'x' => Some("%m/%d/%y"),
        'F' => Some("%Y-%m-%d"),
        'r' => Some("%I:%M:%S %p"),
        'R' => Some("%H:%M"),
        'T' | 'X' => Some("%H:%M:%S"),
        _ => None,
    }
}
