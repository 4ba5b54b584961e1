//! The clock and the other objects, which whoever runs an expression may lend it.

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};

use crate::value::Val;

/// Answers `now`, `get` and `lookup`. An error is one that `try` can catch.
pub trait Surroundings {
    /// In seconds since 1970.
    fn now(&self) -> f64;

    /// `namespace` is `None` for `get(KIND; NAME)`.
    fn get(&self, kind: &Val, namespace: Option<&Val>, name: &Val) -> Result<Val, String>;

    fn lookup(&self, kind: &Val, conditions: &Val) -> Result<Val, String>;
}

/// What jaq-core is generic over.
pub struct Data;

impl DataT for Data {
    type V<'a> = Val;
    type Data<'a> = Carried<'a>;
}

/// What jaq-core hands to each builtin.
#[derive(Clone)]
pub struct Carried<'a> {
    pub lut: &'a Lut<Data>,
    pub surroundings: Option<&'a dyn Surroundings>,
}

impl<'a> HasLut<'a, Data> for Carried<'a> {
    fn lut(&self) -> &'a Lut<Data> {
        self.lut
    }
}
