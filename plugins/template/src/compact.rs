//! An object in two allocations, which templates read like any other value. As a tree of MiniJinja's
//! own values it would take several times the memory.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::hidden::Place;

/// A watched object.
pub struct Compact {
    tables: Arc<Tables>,
    root: Node,
}

impl Compact {
    /// A map. It tells `place` of each key that it is asked for, and so do the maps in it.
    pub fn into_value(self, place: Option<Arc<Place>>) -> Value {
        self.tables.value(self.root, || place)
    }
}

/// A part of [`Tables::text`] or of [`Tables::members`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A number is kept as its bytes, whose alignment wastes no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Node {
    Null,
    Bool(bool),
    Unsigned([u8; 8]),
    Signed([u8; 8]),
    Float([u8; 8]),
    Text(Span),
    List(Span),
    /// Its members are sorted by key.
    Map(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Member {
    /// Empty in a list.
    key: Span,
    node: Node,
}

#[derive(Debug, PartialEq, Eq)]
struct Tables {
    /// Every key and string.
    text: String,
    /// Those of one list or map lie together.
    members: Vec<Member>,
}

impl Tables {
    fn key_of(&self, member: &Member) -> &str {
        &self.text[member.key.range()]
    }

    fn value(self: &Arc<Self>, node: Node, place: impl FnOnce() -> Option<Arc<Place>>) -> Value {
        let collection = |repr, members| {
            let tables = self.clone();
            Value::from_object(Collection {
                tables,
                repr,
                members,
                place: place(),
            })
        };
        match node {
            Node::Null => Value::from(()),
            Node::Bool(value) => value.into(),
            Node::Unsigned(bytes) => u64::from_le_bytes(bytes).into(),
            Node::Signed(bytes) => i64::from_le_bytes(bytes).into(),
            Node::Float(bytes) => f64::from_le_bytes(bytes).into(),
            Node::Text(span) => self.text[span.range()].into(),
            Node::List(members) => collection(ObjectRepr::Seq, members),
            Node::Map(members) => collection(ObjectRepr::Map, members),
        }
    }
}

/// A list or a map, which is made when a template reaches it.
#[derive(Debug)]
struct Collection {
    tables: Arc<Tables>,
    repr: ObjectRepr,
    members: Span,
    /// `None` if nothing in it is hidden. The elements of a list have the list's place.
    place: Option<Arc<Place>>,
}

impl Collection {
    fn members(&self) -> &[Member] {
        &self.tables.members[self.members.range()]
    }

    fn member(&self, key: &str, node: Node) -> Value {
        (self.tables).value(node, || self.place.as_ref()?.of_member(key))
    }
}

impl Object for Collection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.repr
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if self.repr == ObjectRepr::Map {
            return match key.as_str() {
                Some(key) => self.get_value_by_str(key),
                // What stands in for a gap may stand for a list.
                None => (self.place.as_ref().is_some_and(|it| it.is_probed()))
                    .then(|| Value::from_dyn_object(self.clone())),
            };
        }
        let element = self.members().get(key.as_usize()?)?;
        Some(self.tables.value(element.node, || self.place.clone()))
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        if self.repr != ObjectRepr::Map {
            return None;
        }
        let members = self.members();
        let at = members.binary_search_by_key(&key, |member| self.tables.key_of(member));
        if (self.place.as_ref()).is_some_and(|place| place.read(key, at.is_ok())) {
            return Some(self.member(key, Node::Map(Span::default())));
        }
        Some(self.member(key, members[at.ok()?].node))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        if self.repr != ObjectRepr::Map {
            return Enumerator::Seq(self.members().len());
        }
        let map = self.clone();
        Enumerator::RevKeyValueIter(Box::new((0..self.members().len()).map(move |at| {
            let member = &map.members()[at];
            let key = map.tables.key_of(member);
            (key.into(), map.member(key, member.node))
        })))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.members().len())
    }
}

/// The test `sameas`. A list or a map is made anew each time, and is the same if it is of the same place
/// in the same object, which may have been decoded twice.
pub fn is_same(one: &Value, other: &Value) -> bool {
    let collections = [one, other].map(Value::downcast_object_ref::<Collection>);
    let [Some(one), Some(other)] = collections else {
        return minijinja::tests::is_sameas(one, other);
    };
    one.members == other.members && one.tables == other.tables
}

/// Reads JSON into tables.
struct Builder {
    tables: Tables,
    /// The members of the lists and maps that have not ended yet.
    open: Vec<Member>,
}

impl Builder {
    /// It has room for a small object from the start.
    fn new() -> Self {
        Self {
            tables: Tables {
                text: String::with_capacity(1024),
                members: Vec::with_capacity(64),
            },
            open: Vec::with_capacity(32),
        }
    }

    /// Moves the members from `first` on into the tables.
    fn close(&mut self, first: usize) -> Span {
        let start = self.tables.members.len();
        self.tables.members.extend(self.open.drain(first..));
        Span::new(start, self.tables.members.len())
    }
}

impl<'de> Deserialize<'de> for Compact {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let mut builder = Builder::new();
        let root = json.deserialize_any(&mut builder)?;
        // A copy has no spare room, and leaves whole buffers for the next object to use.
        let tables = Tables {
            text: builder.tables.text.clone(),
            members: builder.tables.members.clone(),
        };
        let tables = Arc::new(tables);
        Ok(Self { tables, root })
    }
}

impl<'de> DeserializeSeed<'de> for &mut Builder {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Node, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Builder {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Unsigned(value.to_le_bytes()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Signed(value.to_le_bytes()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Float(value.to_le_bytes()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        let start = self.tables.text.len();
        self.tables.text.push_str(value);
        Ok(Node::Text(Span::new(start, self.tables.text.len())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let first = self.open.len();
        while let Some(node) = list.next_element_seed(&mut *self)? {
            let key = Span::default();
            self.open.push(Member { key, node });
        }
        Ok(Node::List(self.close(first)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let first = self.open.len();
        // A key in JSON is always text.
        while let Some(Node::Text(key)) = map.next_key_seed(&mut *self)? {
            let node = map.next_value_seed(&mut *self)?;
            self.open.push(Member { key, node });
        }
        self.open[first..].sort_unstable_by_key(|member| self.tables.key_of(member));
        Ok(Node::Map(self.close(first)))
    }
}

#[cfg(test)]
mod tests {
    use informlet_sdk::serde_json::from_str;

    use super::*;

    #[test]
    fn a_template_cannot_tell_it_from_a_tree() {
        let json = r#"{"z": [1, -2, 1.5, null, true, "é\n", {}, [], {"b": 1, "a": [[2]]}], "m": {"y": "", "x": 0}}"#;
        let (compact, tree) = (
            from_str::<Compact>(json).unwrap().into_value(None),
            from_str::<Value>(json).unwrap(),
        );
        assert_eq!(compact, tree);
        let mut environment = minijinja::Environment::new();
        environment.add_test("sameas", is_same);
        for expression in [
            "o",
            "o | tojson",
            "o | pprint",
            "o | items | list",
            "o.m | dictsort",
            "o.m | reverse | list",
            "o.m | first",
            "o.z[-1].a[0][0]",
            "o.z[1:4]",
            "o.z | reverse | list",
            "o.z | last",
            "o.z + o.z",
            "o.z | select | list",
            "['x' in o.m, 1.5 in o.z, o.z is sequence, o.m is mapping, o.z | length]",
            "[o.z.a, o.z[99], o.m[0], o.nothing]",
            "dict(o.m, w=1)",
            "[o.m is sameas(o.m), o.m is sameas(o.z), o.z[4] is sameas(true)]",
        ] {
            let render = |o: &Value| {
                let template = format!("{{{{ {expression} }}}}");
                environment
                    .render_str(&template, minijinja::context! { o => o.clone() })
                    .unwrap()
            };
            assert_eq!(render(&compact), render(&tree), "{expression}");
        }
    }
}
