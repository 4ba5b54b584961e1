//! JSON into the plugin's own types.

use serde::Deserialize;
use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, VariantAccess, Visitor,
};
use serde_path_to_error::Track;

use crate::{Error, Result};

/// Decodes an object of the watch `watch`. An error names the path and never the value, which may
/// be a secret.
pub(crate) fn object<T: DeserializeOwned>(watch: &str, json: &str) -> Result<T> {
    let mut input = serde_json::Deserializer::from_str(json);
    if let Ok(object) = T::deserialize(Root {
        input: &mut input,
        watch,
        json,
    }) {
        return Ok(object);
    }
    // Tracking the path costs an allocation per key, so only a failure pays for it.
    let mut track = Track::new();
    let mut input = serde_json::Deserializer::from_str(json);
    let input = serde_path_to_error::Deserializer::new(&mut input, &mut track);
    T::deserialize(Root { input, watch, json })
        .map_err(|error| undecodable(&track.path().to_string(), &error))
}

/// As [`object`], for JSON in which an enum is tagged in serde's usual way.
pub(crate) fn plain<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| undecodable(&error.path().to_string(), error.inner()))
}

/// Decodes settings. They too may hold secrets, but the name of an unknown key is safe to show.
pub(crate) fn config<T: DeserializeOwned>(json: &str) -> Result<T> {
    plain(if json.trim() == "null" { "{}" } else { json })
}

fn undecodable(path: &str, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let message = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(message, _)| message);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| message.starts_with(prefix));
    // Serde's own messages are "WHAT VALUE, expected TYPE". Any other may hold the value anywhere.
    let reason = match message.rsplit_once(", expected ") {
        _ if starts(&["missing field `", "unknown field `", "duplicate field `"]) => {
            message.to_owned()
        }
        Some((_, expected))
            if starts(&[
                "invalid type: ",
                "invalid value: ",
                "invalid length ",
                "unknown variant `",
            ]) =>
        {
            format!("expected {expected}")
        }
        _ => "the value is not valid".to_owned(),
    };
    Error::reject(format!("cannot decode `{path}`: {reason}"))
}

/// Hands everything to `input`, except that an enum at the top is not tagged in the JSON: its
/// variant is chosen by the watch's name or the object's kind.
struct Root<'a, D> {
    input: D,
    watch: &'a str,
    json: &'a str,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.input.$method($($argument,)* visitor)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Root<'_, D> {
    type Error = D::Error;

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let input = self.input;
        if let Some(name) = variant_like(variants, self.watch) {
            return visitor.visit_enum(Variant { name, input });
        }
        let kind = kind_of(self.json);
        // With no match serde decides: the enum may have a `#[serde(other)]` variant.
        let name = variant_like(variants, &kind).unwrap_or(&kind);
        visitor.visit_enum(Variant { name, input })
    }

    forward! {
        deserialize_any() deserialize_ignored_any() deserialize_option() deserialize_map()
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_newtype_struct(name: &'static str)
    }

    // An object is a map, so each of these fails, and says what was expected.
    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct identifier
    }
}

fn variant_like(variants: &[&'static str], name: &str) -> Option<&'static str> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|byte| !matches!(byte, b'-' | b'_'))
            .map(|byte| byte.to_ascii_lowercase())
    }
    variants
        .iter()
        .copied()
        .find(|variant| letters(variant).eq(letters(name)))
}

fn kind_of(json: &str) -> String {
    #[derive(Deserialize)]
    struct Typed {
        kind: String,
    }
    serde_json::from_str::<Typed>(json)
        .map(|typed| typed.kind)
        .unwrap_or_default()
}

struct Variant<'a, D> {
    name: &'a str,
    input: D,
}

impl<'de, D: Deserializer<'de>> EnumAccess<'de> for Variant<'_, D> {
    type Error = D::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), D::Error> {
        Ok((
            seed.deserialize(StrDeserializer::<D::Error>::new(self.name))?,
            self,
        ))
    }
}

impl<'de, D: Deserializer<'de>> VariantAccess<'de> for Variant<'_, D> {
    type Error = D::Error;

    fn unit_variant(self) -> Result<(), D::Error> {
        IgnoredAny::deserialize(self.input).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, D::Error> {
        seed.deserialize(self.input)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, D::Error> {
        self.input.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.input.deserialize_struct("", fields, visitor)
    }
}
