//! What jaq-core needs of a value.

use std::iter::once;

use jaq_core::box_iter::BoxIter;
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{ValT, ValX};

use super::{Members, Number, Result, Val, error, slice_key};

/// jaq-core makes an integer literal with this.
impl From<isize> for Val {
    fn from(literal: isize) -> Self {
        Self::Number(Number::Integer(literal as i64))
    }
}

impl From<Range<Val>> for Val {
    fn from(range: Range<Val>) -> Self {
        slice_key(range.start, range.end)
    }
}

impl ValT for Val {
    fn from_num(literal: &str) -> Result {
        let number = Number::parse(literal).ok_or_else(|| error("Invalid numeric literal"))?;
        Ok(Self::Number(number))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Result {
        let mut members = Members::default();
        for (key, value) in entries {
            members.insert(key.into_key()?, value);
        }
        Ok(members.into())
    }

    fn key_values(self) -> BoxIter<'static, Result<(Self, Self)>> {
        match self.entries() {
            Some(entries) => Box::new(entries.into_iter().map(Ok)),
            None => Box::new(once(Err(self.cannot_iterate()))),
        }
    }

    fn values(self) -> BoxIter<'static, Result> {
        match self {
            Self::Array(items) => Box::new((0..items.len()).map(move |at| Ok(items[at].clone()))),
            Self::Object(members) => {
                Box::new((0..members.len()).map(move |at| Ok(members[at].clone())))
            }
            other => Box::new(once(Err(other.cannot_iterate()))),
        }
    }

    fn index(self, key: &Self) -> Result {
        self.get(key)
    }

    fn range(self, range: Range<&Self>) -> Result {
        let open = Self::Null;
        self.slice(range.start.or(Some(&open)), range.end.or(Some(&open)))
    }

    fn map_values<'a, I>(self, _: Opt, _: impl Fn(Self) -> I) -> ValX<'a, Self> {
        no_updates()
    }

    fn map_index<'a, I>(self, _: &Self, _: Opt, _: impl Fn(Self) -> I) -> ValX<'a, Self> {
        no_updates()
    }

    fn map_range<'a, I>(self, _: Range<&Self>, _: Opt, _: impl Fn(Self) -> I) -> ValX<'a, Self> {
        no_updates()
    }

    fn as_bool(&self) -> bool {
        self.is_truthy()
    }

    fn into_string(self) -> Self {
        Self::String(self.to_text())
    }
}

/// jaq-core's own assignments never run: `compile::lower` replaces each with one that uses paths.
fn no_updates<'a>() -> ValX<'a, Val> {
    Err(error("an assignment was not rewritten").into())
}
