//! The form of the generated table: what protobuf and JSON call each field, and how Go writes it.

/// The fields of a Go struct, in the order of its JSON.
pub type Message = &'static [Field];

/// The number in protobuf, the name in JSON, and the value.
pub struct Field(pub u32, pub &'static str, pub Shape, pub Type, pub Empty);

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    One,
    List,
    /// Of anything but objects.
    Map,
    /// A message of its own in protobuf, whose fields JSON has in the parent.
    Inline,
}

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Bool,
    Integer,
    /// Base64 in JSON.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrText,
    /// A message that holds the text of a JSON value.
    Json,
    Object(Message),
}

/// What JSON has for a field with no value. Protobuf has every zero, and leaves out only nil.
#[derive(Clone, Copy, PartialEq)]
pub enum Empty {
    /// Nothing for a zero, and nothing for nil.
    Hidden,
    /// The zero, and nothing for nil.
    Shown,
    /// The zero, and `null` for nil.
    Null,
}
