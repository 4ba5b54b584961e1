//! Which of a group's ports a target means.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use informlet_plugin_shared_sets::Port;

use crate::object::{Group, ServicePorts};

/// The name and the number of each port that some slice of a Service lists.
type Listed<'a> = BTreeSet<&'a (String, NonZeroU16)>;

/// The port of a Service that a target means.
#[derive(PartialEq)]
pub enum Meaning {
    Named(String),
    /// This port of the Pods.
    Number(NonZeroU16),
    /// The port of this name, which was found in these ports of the Service.
    OfService(String, ServicePorts),
    /// Neither the target nor the Service has a port.
    NoPort,
    /// Only the Service can tell, and it is not known.
    Unknown,
}

/// The port on a group's Pods, or why there is none.
pub enum Choice {
    Listed(NonZeroU16),
    /// The target gives a port of the Pods that the group does not list. It is used all the same.
    Unlisted(NonZeroU16),
    NoSuchName(String),
    NoPorts,
    Unknown,
}

impl Meaning {
    /// `groups` are those of all the Service's slices.
    pub fn of<'a>(
        port: Option<&Port>,
        service: Option<&ServicePorts>,
        groups: impl Iterator<Item = &'a Group>,
    ) -> Self {
        let listed = BTreeSet::from_iter(groups.flat_map(Group::named_ports));
        match port {
            Some(Port::Name(name)) => Self::Named(name.clone()),
            Some(Port::Number(number)) => Self::of_number(*number, service, &listed),
            None => Self::of_first(service, &listed),
        }
    }

    fn of_first(service: Option<&ServicePorts>, listed: &Listed<'_>) -> Self {
        if let Some(service) = service
            && let Some((first, _)) = service.ports.first()
        {
            return Self::OfService(first.clone(), service.clone());
        }
        let names = Vec::from_iter(BTreeSet::from_iter(listed.iter().map(|(name, _)| name)));
        match names[..] {
            [only] => Self::Named(only.clone()),
            [_, _, ..] if service.is_none() => Self::Unknown,
            _ => Self::NoPort,
        }
    }

    /// A number is a port's name, or else a port of the Pods, or else one of the Service.
    fn of_number(number: NonZeroU16, service: Option<&ServicePorts>, listed: &Listed<'_>) -> Self {
        let digits = number.to_string();
        if listed.iter().any(|(name, _)| *name == digits) {
            return Self::Named(digits);
        }
        let mut on_pods = listed.iter().filter(|(_, other)| *other == number);
        let Some(service) = service else {
            // A headless Service need list no ports.
            let is_of_pods = listed.is_empty() || on_pods.next().is_some();
            return if is_of_pods {
                Self::Number(number)
            } else {
                Self::Unknown
            };
        };
        match service.ports.iter().find(|(_, own)| *own == Some(number)) {
            // Pods may differ in the number that one port of the Service leads to.
            Some((name, _)) if on_pods.all(|(other, _)| other == name) => {
                Self::OfService(name.clone(), service.clone())
            }
            _ => Self::Number(number),
        }
    }

    pub fn choose(&self, group: &Group) -> Choice {
        let listed = group.named_ports();
        let of_name = |name: &String, number: Option<_>| {
            number.map_or_else(|| Choice::NoSuchName(name.clone()), Choice::Listed)
        };
        match self {
            Self::Named(name) => of_name(name, group.port_named(name)),
            Self::OfService(name, service) => {
                let number = group.port_named(name);
                of_name(name, number.or_else(|| group.port_being_renamed(service)))
            }
            Self::Number(number)
                if listed.is_empty() || listed.iter().any(|(_, it)| it == number) =>
            {
                Choice::Listed(*number)
            }
            Self::Number(number) => Choice::Unlisted(*number),
            Self::NoPort => Choice::NoPorts,
            Self::Unknown => Choice::Unknown,
        }
    }
}

impl Choice {
    pub fn number(&self) -> Option<NonZeroU16> {
        match self {
            Self::Listed(number) | Self::Unlisted(number) => Some(*number),
            Self::NoSuchName(_) | Self::NoPorts | Self::Unknown => None,
        }
    }

    /// What to tell the operator about the slice `key` and `target`, unless all is well. An unknown
    /// port fails the slice's event instead.
    pub fn warning(&self, key: &str, target: &str) -> Option<String> {
        Some(match self {
            Self::Listed(_) | Self::Unknown => return None,
            Self::Unlisted(number) => format!(
                "{key} does not list the port {number}, so {target} takes it for a port of the Pods"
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
