//! The part of the table that a set of fields selects, laid out for quick look-ups.

use super::Unfit;
use super::schema::{Field, Message, Shape, Type};
use super::table;
use crate::model::projection::fields::Node;

/// What to do with the fields of one message.
#[derive(Default)]
pub struct Plan {
    /// The wanted fields, in the order of the JSON.
    pub members: Vec<Member>,
    /// Indexed by a field's number.
    slots: Vec<Slot>,
    /// All of it is wanted, and so is a field that the table lacks.
    pub is_whole: bool,
    /// Members that the server's JSON has first, and its protobuf not at all.
    pub constant: &'static str,
    /// The keys that lead here, each with a dot after it.
    pub path: String,
}

#[derive(Clone, Copy)]
pub enum Slot {
    Unknown,
    Unwanted,
    /// An index into [`Plan::members`].
    Wanted(usize),
}

pub struct Member {
    pub field: &'static Field,
    /// `,"name":`
    pub key: String,
    /// For a value that is a message. It is empty for any other.
    pub plan: Plan,
    /// The wanted keys of a map, unless all are.
    pub map_keys: Option<Vec<String>>,
}

/// How the server orders the keys of its JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    AsDeclared,
    /// A custom kind is a Go map.
    Alphabetical,
}

fn has_key(message: Message, key: &str) -> bool {
    message.iter().any(|field| match field {
        Field(_, _, Shape::Inline, Type::Object(inner), _) => has_key(inner, key),
        Field(_, name, ..) => *name == key,
    })
}

impl Plan {
    /// A child of `node` that is neither `all` nor has children is left out, even of a whole message.
    pub fn new(message: Message, node: &Node, order: Order, path: &str) -> Result<Self, Unfit> {
        match node.children.iter().find(|(key, _)| !has_key(message, key)) {
            Some((key, _)) => Err(Unfit::UnknownPath(format!("{path}{key}"))),
            None => Self::of_known_keys(message, node, order, path),
        }
    }

    fn of_known_keys(
        message: Message,
        node: &Node,
        order: Order,
        path: &str,
    ) -> Result<Self, Unfit> {
        let mut fields = Vec::from_iter(message);
        if order == Order::Alphabetical {
            fields.sort_by_key(|Field(_, name, ..)| *name);
        }
        let last_number = fields.iter().map(|Field(number, ..)| *number).max();
        let mut plan = Self {
            slots: vec![Slot::Unknown; last_number.unwrap_or(0) as usize + 1],
            is_whole: node.all,
            path: path.to_owned(),
            ..Self::default()
        };
        // The server gives a StatefulSet's claims their kind, which protobuf has only at the top.
        if node.all && std::ptr::eq(message, table::CORE_PERSISTENT_VOLUME_CLAIM) {
            plan.constant = r#","kind":"PersistentVolumeClaim","apiVersion":"v1""#;
        }
        for field in fields {
            plan.slots[field.0 as usize] = match Member::new(field, node, order, path)? {
                None => Slot::Unwanted,
                Some(member) => {
                    plan.members.push(member);
                    Slot::Wanted(plan.members.len() - 1)
                }
            };
        }
        Ok(plan)
    }

    #[inline]
    pub fn slot(&self, number: u64) -> Slot {
        let slot = usize::try_from(number).map(|number| self.slots.get(number));
        slot.ok().flatten().copied().unwrap_or(Slot::Unknown)
    }
}

impl Member {
    /// `None` if `parent` selects nothing in the field.
    fn new(
        field: &'static Field,
        parent: &Node,
        order: Order,
        path: &str,
    ) -> Result<Option<Self>, Unfit> {
        let Field(_, name, shape, value_type, _) = *field;
        let everything = Node {
            all: true,
            children: Vec::new(),
        };
        let node = match parent.child(name.as_bytes()) {
            _ if shape == Shape::Inline => parent,
            Some(node) if node.all || !node.children.is_empty() => node,
            None if parent.all => &everything,
            _ => return Ok(None),
        };
        let inner_path = format!("{path}{name}.");
        let plan = match (shape, value_type) {
            (Shape::Inline, Type::Object(inner)) => Plan::of_known_keys(inner, node, order, path)?,
            // The projector chooses among what is below a map's key, or inside raw JSON.
            (Shape::Map, _) | (_, Type::Json) => Plan::default(),
            (_, Type::Object(inner)) => Plan::new(inner, node, order, &inner_path)?,
            _ => Plan::new(&[], node, order, &inner_path)?,
        };
        let keys = node.children.iter().map(|(key, _)| key.clone());
        Ok(Some(Self {
            field,
            key: format!(r#","{name}":"#),
            plan,
            map_keys: (shape == Shape::Map && !node.all).then(|| keys.collect()),
        }))
    }
}
