//! Which of a group's ports a target means.

use std::num::NonZeroU16;

use informlet_plugin_shared_sets::Port;

use crate::object::{Group, ServicePorts};

/// The port of a Service that a target means.
#[derive(PartialEq)]
pub enum Meaning {
    Named(String),
    /// This port of the Pods.
    Number(NonZeroU16),
    FirstOf(ServicePorts),
    /// The first of a Service that is not known.
    First,
}

/// The port on a group's Pods, or why there is none.
pub enum Choice {
    Listed(NonZeroU16),
    /// The target gives a number that the group does not list. It is used all the same.
    Unlisted(NonZeroU16),
    /// The group has several ports, and which is the Service's first is not known.
    Guessed(NonZeroU16),
    NoSuchName(String),
    NoPorts,
}

impl Meaning {
    /// `groups` are those of all the Service's slices.
    pub fn of<'a>(
        port: Option<&Port>,
        service: Option<&ServicePorts>,
        mut groups: impl Iterator<Item = &'a Group>,
    ) -> Self {
        match port {
            None => service.cloned().map_or(Self::First, Self::FirstOf),
            Some(Port::Name(name)) => Self::Named(name.clone()),
            // A port's name may be all digits.
            Some(Port::Number(number)) => {
                let digits = number.to_string();
                if groups.any(|group| group.port_named(&digits).is_some()) {
                    Self::Named(digits)
                } else {
                    Self::Number(*number)
                }
            }
        }
    }

    pub fn choose(&self, group: &Group) -> Choice {
        let numbers: Vec<_> = group.ports().map(|(_, number)| number).collect();
        match self {
            Self::Named(name) => match group.port_named(name) {
                Some(number) => Choice::Listed(number),
                None => Choice::NoSuchName(name.clone()),
            },
            Self::FirstOf(service) => {
                let first = &service.names[0];
                match group
                    .port_named(first)
                    .or_else(|| group.port_being_renamed(service))
                {
                    Some(number) => Choice::Listed(number),
                    None => Choice::NoSuchName(first.clone()),
                }
            }
            // A headless Service need list no ports.
            Self::Number(number) if numbers.is_empty() || numbers.contains(number) => {
                Choice::Listed(*number)
            }
            Self::Number(number) => Choice::Unlisted(*number),
            Self::First => match numbers[..] {
                [] => Choice::NoPorts,
                [only] => Choice::Listed(only),
                [first, ..] => Choice::Guessed(first),
            },
        }
    }
}

impl Choice {
    pub fn number(&self) -> Option<NonZeroU16> {
        match self {
            Self::Listed(number) | Self::Unlisted(number) | Self::Guessed(number) => Some(*number),
            Self::NoSuchName(_) | Self::NoPorts => None,
        }
    }

    /// What to tell the operator about the slice `key` and `target`, unless all is well.
    pub fn warning(&self, key: &str, target: &str) -> Option<String> {
        Some(match self {
            Self::Listed(_) => return None,
            Self::Unlisted(number) => format!(
                "{key} does not list the port {number}, which {target} uses all the same; \
                 a number is a port of the Pods, and not of the Service"
            ),
            Self::Guessed(number) => format!(
                "the port {number} is a guess for {target}: {key} has several, and its Service \
                 cannot be read; name the port in the target"
            ),
            Self::NoSuchName(name) if name.is_empty() => {
                format!("{key} lacks the Service's unnamed port, so it adds nothing to {target}")
            }
            Self::NoSuchName(name) => {
                format!("{key} has no port named {name}, so it adds nothing to {target}")
            }
            Self::NoPorts => format!("{key} has no port, so it adds nothing to {target}"),
        })
    }
}
