//! A Service that targets name, with its slices.

use std::collections::BTreeMap;
use std::rc::Rc;

use informlet_plugin_shared_sets::{Contribution, Port, Target};
use informlet_sdk::prelude::*;

use crate::object::{Group, ServicePorts};
use crate::port::Meaning;

struct NamedTarget {
    target: Rc<Target>,
    /// As it is written.
    port: Option<Port>,
    /// What that means for the Service as it was at the last flush.
    meaning: Meaning,
    /// Only the first warning about a target is logged.
    warned: bool,
}

#[derive(Default)]
pub struct Service {
    targets: Vec<NamedTarget>,
    /// The slices cannot tell which is the first, since their controller reorders them. They outlast
    /// the Service, whose slices go a moment later.
    pub ports: Option<ServicePorts>,
    /// The groups of each slice by its key, to be read again when a target's meaning changes.
    pub slices: BTreeMap<String, Vec<Group>>,
}

impl Service {
    pub fn add_target(&mut self, target: Rc<Target>, port: Option<Port>) {
        self.targets.push(NamedTarget {
            target,
            meaning: Meaning::of(port.as_ref(), None, std::iter::empty()),
            port,
            warned: false,
        });
    }

    /// Whether the Service itself may be needed to tell which port a target means.
    pub fn needs_ports(&self) -> bool {
        let is_named = |target: &NamedTarget| matches!(target.port, Some(Port::Name(_)));
        !self.targets.iter().all(is_named)
    }

    /// The name of each target, and whether its port was unknown at the last flush.
    pub fn unknown_ports(&self) -> impl Iterator<Item = (&str, bool)> {
        let targets = self.targets.iter();
        targets.map(|it| (it.target.name.as_str(), it.meaning == Meaning::Unknown))
    }

    /// The first target whose port was unknown at the last flush.
    pub fn failing_target(&self) -> Option<&str> {
        let (name, _) = self.unknown_ports().find(|(_, is_unknown)| *is_unknown)?;
        Some(name)
    }

    /// Works out anew which port each target means. Returns whether any means another now.
    pub fn review_meanings(&mut self) -> bool {
        let mut any_changed = false;
        for target in &mut self.targets {
            let groups = self.slices.values().flatten();
            let meaning = Meaning::of(target.port.as_ref(), self.ports.as_ref(), groups);
            any_changed |= meaning != target.meaning;
            target.meaning = meaning;
        }
        any_changed
    }

    /// What `group` adds to the targets.
    pub fn contributions(&self, group: &Group) -> impl Iterator<Item = Contribution> {
        self.targets.iter().filter_map(|target| {
            Some(Contribution {
                addresses: group.addresses(target.meaning.choose(group).number()?),
                target: target.target.clone(),
            })
        })
    }

    pub fn warn_of_ports(&mut self) {
        for target in self.targets.iter_mut().filter(|target| !target.warned) {
            let warning = self.slices.iter().find_map(|(key, groups)| {
                let mut choices = groups.iter().map(|group| target.meaning.choose(group));
                choices.find_map(|choice| choice.warning(key, &target.target.name))
            });
            if let Some(warning) = warning {
                log::warn(warning);
                target.warned = true;
            }
        }
    }
}
