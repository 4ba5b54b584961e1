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

#[derive(Clone)]
pub struct Packed {
    bytes: Box<[u8]>,
    json_length: usize,
}

impl Packed {
    pub fn new(value: &Value) -> Self {
        let json = serde_json::to_vec(value).expect("a value can be written");
        let bytes = COMPRESSOR.with_borrow_mut(|it| it.compress(&json));
        Self {
            bytes: bytes
                .expect("any bytes can be compressed")
                .as_slice()
                .into(),
            json_length: json.len(),
        }
    }

    pub fn value(&self) -> Value {
        let json = DECOMPRESSOR.with_borrow_mut(|it| it.decompress(&self.bytes, self.json_length));
        let json = json.expect("it was compressed here");
        let mut reader = serde_json::Deserializer::from_slice(&json);
        // Its depth was checked when it was first read.
        reader.disable_recursion_limit();
        Value::deserialize(&mut reader).expect("it was written here")
    }
}
