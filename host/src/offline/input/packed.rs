//! JSON values that are kept compressed. As trees they would take ten times the size of their file.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::Value;
use zstd::bulk::{Compressor, Decompressor};

thread_local! {
    // Making a context costs more than packing an object.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(1).expect("1 is a level of zstd"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// serde_json reads an object with this key as something else.
const RESERVED_KEY: &[u8] = b"$serde_json::private::";

#[derive(Clone)]
pub enum Packed {
    Compressed {
        bytes: Box<[u8]>,
        json_length: usize,
    },
    /// One that could not be read back from its JSON.
    Tree(Value),
}

impl Packed {
    pub fn new(value: &Value) -> Self {
        let json = serde_json::to_vec(value).expect("a value can be written");
        if memchr::memmem::find(&json, RESERVED_KEY).is_some() {
            return Self::Tree(value.clone());
        }
        let bytes = COMPRESSOR.with_borrow_mut(|it| it.compress(&json));
        Self::Compressed {
            bytes: bytes
                .expect("any bytes can be compressed")
                .as_slice()
                .into(),
            json_length: json.len(),
        }
    }

    pub fn value(&self) -> Value {
        let json = match self {
            Self::Tree(value) => return value.clone(),
            Self::Compressed { bytes, json_length } => {
                DECOMPRESSOR.with_borrow_mut(|it| it.decompress(bytes, *json_length))
            }
        };
        let json = json.expect("it was compressed here");
        let mut reader = serde_json::Deserializer::from_slice(&json);
        // Its depth was checked when it was first read.
        reader.disable_recursion_limit();
        Value::deserialize(&mut reader).expect("it was written here")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_value_comes_back_as_it_was() {
        let reserved = json!({"spec": {"$serde_json::private::RawValue": "x"}});
        for value in [json!({"a": [1, -2, 0.1, "é", null, {}]}), reserved] {
            assert_eq!(Packed::new(&value).value(), value);
        }
    }
}
