//! Numbers. jq computes with doubles, but a number that was written down keeps its digits until
//! arithmetic touches it: `1.50` and a 20-digit ID pass through unchanged.

use std::cmp::Ordering;
use std::fmt;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub enum Number {
    Computed(f64),
    /// Written with digits alone. This is the common case of `Decimal`, and allocates nothing.
    Integer(i64),
    Decimal(Rc<Decimal>),
}

/// `digits` times ten to the power `exponent`.
#[derive(Clone, Debug)]
pub struct Decimal {
    /// The nearest double. It also holds the sign.
    rounded: f64,
    /// Has no leading zero, and so is empty for zero.
    digits: String,
    exponent: i64,
}

impl Number {
    /// Reads all of `text`. Like jq, it takes more than JSON allows: `+1`, `.5`, `01`, `nan`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(integer) = text.parse::<i64>()
            && (integer != 0 || !text.starts_with('-'))
        {
            return Some(Self::Integer(integer));
        }
        let rounded: f64 = text.parse().ok()?;
        let unsigned = text.trim_start_matches(['+', '-']);
        if unsigned.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Some(Self::Computed(rounded));
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let Ok(exponent) = exponent.parse::<i32>() else {
            return Some(Self::Computed(rounded));
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        Some(Self::Decimal(Rc::new(Decimal {
            rounded,
            digits: [whole, fraction].concat().trim_start_matches('0').into(),
            exponent: i64::from(exponent) - fraction.len() as i64,
        })))
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Computed(value) => *value,
            Self::Integer(value) => *value as f64,
            Self::Decimal(decimal) => decimal.rounded,
        }
    }

    /// The digits, if the number was written down.
    fn to_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Computed(_) => None,
            Self::Integer(value) => Some(Decimal {
                rounded: *value as f64,
                digits: value.to_string().trim_start_matches(['-', '0']).into(),
                exponent: 0,
            }),
            Self::Decimal(decimal) => Some(Decimal::clone(decimal)),
        }
    }

    pub fn negated(&self) -> Self {
        if let Self::Integer(value) = self
            && let Some(negated) = value.checked_neg()
        {
            return Self::Integer(negated);
        }
        let Some(mut decimal) = self.to_decimal() else {
            return Self::Computed(-self.to_f64());
        };
        let is_zero = decimal.digits.is_empty();
        decimal.rounded = if is_zero { 0.0 } else { -decimal.rounded };
        Self::Decimal(Rc::new(decimal))
    }

    pub fn magnitude(&self) -> Self {
        if self.to_f64().is_sign_negative() {
            self.negated()
        } else {
            self.clone()
        }
    }

    /// Two written numbers are compared by all their digits. NaN is less than any number.
    pub fn compare(&self, other: &Self) -> Ordering {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return left.cmp(right);
        }
        match self.to_f64().partial_cmp(&other.to_f64()) {
            None if self.to_f64().is_nan() => Ordering::Less,
            None => Ordering::Greater,
            Some(Ordering::Equal) => match (self, other) {
                (Self::Computed(_), _) | (_, Self::Computed(_)) => Ordering::Equal,
                _ => Option::zip(self.to_decimal(), other.to_decimal())
                    .map_or(Ordering::Equal, |(left, right)| left.compare(&right)),
            },
            Some(order) => order,
        }
    }
}

impl Decimal {
    fn sign(&self) -> i8 {
        if self.digits.is_empty() {
            0
        } else if self.rounded.is_sign_negative() {
            -1
        } else {
            1
        }
    }

    /// Where the decimal point is, counted in digits from the left.
    fn point(&self) -> i64 {
        self.digits.len().max(1) as i64 + self.exponent
    }

    /// Orders numbers of one sign by their distance from zero.
    fn size(&self) -> (i64, &str) {
        (self.point(), self.digits.trim_end_matches('0'))
    }

    fn compare(&self, other: &Self) -> Ordering {
        match (self.sign(), other.sign()) {
            (1, 1) => self.size().cmp(&other.size()),
            (-1, -1) => other.size().cmp(&self.size()),
            (left, right) => left.cmp(&right),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Computed(value) => write_double(f, *value),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Decimal(decimal) => write_decimal(f, decimal),
        }
    }
}

/// Writes the fewest digits that give the same double. JSON has neither NaN nor infinity, so jq
/// writes `null` and the greatest double for them.
fn write_double(f: &mut fmt::Formatter<'_>, value: f64) -> fmt::Result {
    if value.is_nan() {
        return f.write_str("null");
    }
    if value.is_sign_negative() {
        f.write_str("-")?;
    }
    let value = value.abs().min(f64::MAX);
    if value < 1e15 && value.fract() == 0.0 {
        return write!(f, "{}", value as u64);
    }
    let scientific = format!("{value:e}");
    let (mantissa, exponent) = scientific.split_once('e').ok_or(fmt::Error)?;
    let exponent: i64 = exponent.parse().map_err(|_| fmt::Error)?;
    let digits = mantissa.replace('.', "");
    let point = exponent + 1;
    if point < -3 || point > digits.len() as i64 + 15 {
        write!(f, "{mantissa}e{exponent:+03}")
    } else {
        write_positional(f, &digits, point)
    }
}

fn write_decimal(f: &mut fmt::Formatter<'_>, decimal: &Decimal) -> fmt::Result {
    if decimal.rounded.is_sign_negative() {
        f.write_str("-")?;
    }
    let digits = match decimal.digits.as_str() {
        "" => "0",
        digits => digits,
    };
    let point = decimal.point();
    if decimal.exponent > 0 || point < -5 {
        write_positional(f, digits, 1)?;
        write!(f, "E{:+}", point - 1)
    } else {
        write_positional(f, digits, point)
    }
}

/// Writes `digits` with the decimal point after `point` of them, and zeros as needed.
fn write_positional(f: &mut fmt::Formatter<'_>, digits: &str, point: i64) -> fmt::Result {
    let distance = point.unsigned_abs() as usize;
    if point <= 0 {
        write!(f, "0.{}{digits}", "0".repeat(distance))
    } else if distance < digits.len() {
        write!(f, "{}.{}", &digits[..distance], &digits[distance..])
    } else {
        write!(f, "{digits:0<distance$}")
    }
}
