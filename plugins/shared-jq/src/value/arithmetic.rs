//! The operators `+`, `-`, `*`, `/` and `%`.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use super::{Members, Result, Val, error};

impl Add for Val {
    type Output = Result;

    fn add(self, other: Self) -> Result {
        match (self, other) {
            (Self::Null, value) | (value, Self::Null) => Ok(value),
            (Self::Number(left), Self::Number(right)) => {
                Ok((left.to_f64() + right.to_f64()).into())
            }
            (Self::String(left), Self::String(right)) => Ok([&*left, &*right].concat().into()),
            (Self::Array(mut left), Self::Array(right)) => {
                Rc::make_mut(&mut left).extend_from_slice(&right);
                Ok(Self::Array(left))
            }
            (Self::Object(mut left), Self::Object(right)) => {
                let members = Rc::make_mut(&mut left);
                for (key, value) in right.iter() {
                    members.insert(key.clone(), value.clone());
                }
                Ok(Self::Object(left))
            }
            (left, right) => Err(left.error_with(&right, "cannot be added")),
        }
    }
}

impl Sub for Val {
    type Output = Result;

    fn sub(self, other: Self) -> Result {
        match (&self, &other) {
            (Self::Number(left), Self::Number(right)) => {
                Ok((left.to_f64() - right.to_f64()).into())
            }
            (Self::Array(left), Self::Array(right)) => {
                let kept = left.iter().filter(|item| !right.contains(item));
                Ok(kept.cloned().collect())
            }
            _ => Err(self.error_with(&other, "cannot be subtracted")),
        }
    }
}

impl Mul for Val {
    type Output = Result;

    fn mul(self, other: Self) -> Result {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => {
                Ok((left.to_f64() * right.to_f64()).into())
            }
            (Self::String(text), Self::Number(times))
            | (Self::Number(times), Self::String(text)) => repeat(&text, times.to_f64()),
            (Self::Object(mut left), Self::Object(right)) => {
                merge_deeply(Rc::make_mut(&mut left), &right);
                Ok(Self::Object(left))
            }
            (left, right) => Err(left.error_with(&right, "cannot be multiplied")),
        }
    }
}

fn repeat(text: &str, times: f64) -> Result {
    if times < 0.0 || times.is_nan() {
        return Ok(Val::Null);
    }
    let times = times as i32 as usize;
    // A little under jq's limit, so that the length is one that Wasm can ask for.
    if text.len().saturating_mul(times) > i32::MAX as usize - 64 {
        return Err(error("Repeat string result too long"));
    }
    Ok(text.repeat(times).into())
}

fn merge_deeply(into: &mut Members, from: &Members) {
    for (key, new) in from {
        match (into.get_mut(key), new) {
            (Some(Val::Object(old)), Val::Object(new)) => merge_deeply(Rc::make_mut(old), new),
            _ => {
                into.insert(key.clone(), new.clone());
            }
        }
    }
}

impl Div for Val {
    type Output = Result;

    fn div(self, other: Self) -> Result {
        match (&self, &other) {
            (Self::Number(_), Self::Number(right)) if right.to_f64() == 0.0 => {
                Err(self.error_with(&other, "cannot be divided because the divisor is zero"))
            }
            (Self::Number(left), Self::Number(right)) => {
                Ok((left.to_f64() / right.to_f64()).into())
            }
            (Self::String(text), Self::String(separator)) => Ok(split(text, separator)),
            _ => Err(self.error_with(&other, "cannot be divided")),
        }
    }
}

fn split(text: &str, separator: &str) -> Val {
    if text.is_empty() || separator.is_empty() {
        text.split_inclusive(|_| true).map(Val::from).collect()
    } else {
        text.split(separator).map(Val::from).collect()
    }
}

impl Rem for Val {
    type Output = Result;

    fn rem(self, other: Self) -> Result {
        let (Some(left), Some(right)) = (self.as_f64(), other.as_f64()) else {
            return Err(self.error_with(&other, "cannot be divided (remainder)"));
        };
        if left.is_nan() || right.is_nan() {
            return Ok(f64::NAN.into());
        }
        if right as i64 == 0 {
            let complaint = "cannot be divided (remainder) because the divisor is zero";
            return Err(self.error_with(&other, complaint));
        }
        Ok(((left as i64).wrapping_rem(right as i64) as f64).into())
    }
}

impl Neg for Val {
    type Output = Result;

    fn neg(self) -> Result {
        match self {
            Self::Number(number) => Ok(Self::Number(number.negated())),
            other => Err(other.error("cannot be negated")),
        }
    }
}
