//! The functions of C's math library.

use super::{Native, VALUE, function, one};
use crate::value::{Result, Val};

/// A builtin that applies a function to its input.
macro_rules! unary {
    ($name:literal, $body:expr) => {
        function!($name, 0, |input| of_one(&input, $body))
    };
}

/// A builtin that applies a function to its two arguments.
macro_rules! binary {
    ($name:literal, $body:expr) => {
        function!($name, 2, |_, left, right| of_two(&left, &right, $body))
    };
}

pub const NATIVES: &[Native] = &[
    function!("nan", 0, |_| Ok(f64::NAN.into())),
    function!("infinite", 0, |_| Ok(f64::INFINITY.into())),
    function!("isnan", 0, |input| is(&input, f64::is_nan)),
    function!("isinfinite", 0, |input| is(&input, f64::is_infinite)),
    function!("isfinite", 0, |input| is(&input, |x| !x.is_infinite())),
    function!("isnormal", 0, |input| is(&input, f64::is_normal)),
    unary!("floor", f64::floor),
    unary!("ceil", f64::ceil),
    unary!("round", libm::round),
    unary!("trunc", f64::trunc),
    unary!("rint", libm::rint),
    unary!("nearbyint", libm::rint),
    unary!("fabs", f64::abs),
    unary!("sqrt", f64::sqrt),
    unary!("cbrt", libm::cbrt),
    unary!("exp", libm::exp),
    unary!("exp2", libm::exp2),
    unary!("exp10", libm::exp10),
    unary!("expm1", libm::expm1),
    unary!("log", libm::log),
    unary!("log2", libm::log2),
    unary!("log10", libm::log10),
    unary!("log1p", libm::log1p),
    unary!("logb", logb),
    unary!("significand", |x| 2.0 * libm::frexp(x).0),
    unary!("sin", libm::sin),
    unary!("cos", libm::cos),
    unary!("tan", libm::tan),
    unary!("asin", libm::asin),
    unary!("acos", libm::acos),
    unary!("atan", libm::atan),
    unary!("sinh", libm::sinh),
    unary!("cosh", libm::cosh),
    unary!("tanh", libm::tanh),
    unary!("asinh", libm::asinh),
    unary!("acosh", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    unary!("atanh", libm::atanh),
    unary!("erf", libm::erf),
    unary!("erfc", libm::erfc),
    unary!("gamma", libm::lgamma),
    unary!("lgamma", libm::lgamma),
    unary!("tgamma", libm::tgamma),
    unary!("j0", libm::j0),
    unary!("j1", libm::j1),
    unary!("y0", libm::y0),
    unary!("y1", libm::y1),
    function!("frexp", 0, |it| Ok(pair(libm::frexp(number(&it)?)))),
    function!("modf", 0, |it| Ok(pair(libm::modf(number(&it)?)))),
    function!("lgamma_r", 0, |it| Ok(pair(libm::lgamma_r(number(&it)?)))),
    binary!("pow", libm::pow),
    binary!("atan2", libm::atan2),
    binary!("hypot", libm::hypot),
    binary!("fmod", libm::fmod),
    binary!("remainder", libm::remainder),
    binary!("drem", libm::remainder),
    binary!("copysign", libm::copysign),
    binary!("fdim", libm::fdim),
    binary!("fmax", libm::fmax),
    binary!("fmin", libm::fmin),
    binary!("nextafter", libm::nextafter),
    binary!("nexttoward", libm::nextafter),
    binary!("ldexp", |x, exponent| libm::scalbn(x, exponent as i32)),
    binary!("scalbln", |x, exponent| libm::scalbn(x, exponent as i32)),
    binary!("scalb", scalb),
    binary!("jn", |order, x| libm::jn(order as i32, x)),
    binary!("yn", |order, x| libm::yn(order as i32, x)),
    function!("fma", [VALUE; 3], |(mut arguments, _)| {
        let mut next = || number(&arguments.pop_var());
        let mut result = || Ok(libm::fma(next()?, next()?, next()?).into());
        one(result())
    }),
];

fn number(value: &Val) -> Result<f64> {
    value.as_f64().ok_or_else(|| value.error("number required"))
}

fn of_one(input: &Val, body: fn(f64) -> f64) -> Result {
    Ok(body(number(input)?).into())
}

fn of_two(left: &Val, right: &Val, body: fn(f64, f64) -> f64) -> Result {
    Ok(body(number(left)?, number(right)?).into())
}

fn is(input: &Val, test: fn(f64) -> bool) -> Result {
    Ok(input.as_f64().is_some_and(test).into())
}

fn pair((first, second): (f64, impl Into<f64>)) -> Val {
    vec![first.into(), second.into().into()].into()
}

fn logb(x: f64) -> f64 {
    if x == 0.0 {
        f64::NEG_INFINITY
    } else if x.is_finite() {
        libm::ilogb(x).into()
    } else {
        x.abs()
    }
}

fn scalb(x: f64, exponent: f64) -> f64 {
    if exponent == exponent.trunc() {
        libm::scalbn(x, exponent as i32)
    } else {
        f64::NAN
    }
}
