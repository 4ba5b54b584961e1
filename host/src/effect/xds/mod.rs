//! The `xds` import: address sets, which gRPC clients follow through the xDS server.

mod followers;
mod registry;
pub mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
pub use registry::Registry;
use serde::Deserialize;
use serde_json::json;

use super::claimant::Claimant;
use super::{Backends, Call, Gate, NoOptions, Printer, Refusal, parse_options};
use crate::base::text;
use crate::engine::RunMode;
use crate::engine::pipeline::AddressSet;
use crate::grant::{self, Grantee, Grants};

/// What each name or address of a set counts for beyond its text.
const ENTRY_OVERHEAD_BYTES: usize = 32;

pub struct AddressSets {
    grantee: Grantee,
    /// `None` without the grant. It keeps names apart even in a run that serves nothing.
    registry: Option<(Arc<Registry>, Claimant)>,
    gate: Arc<Gate>,
    /// `None` in a run that serves the sets.
    preview: Option<Preview>,
}

struct Preview {
    /// `None` in a run that passes over address sets in silence.
    printer: Option<Printer>,
    sets: Mutex<BTreeMap<String, AddressSet>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PublishOptions {
    aliases: Vec<String>,
}

fn parse_address(address: &str) -> Result<SocketAddr, Refusal> {
    address.parse().map_err(|_| {
        Refusal::invalid(format!(
            "{:?} is not an IP address and port",
            text::message(address)
        ))
    })
}

impl AddressSets {
    pub(super) fn new(grants: &Grants, backends: &Backends, gate: &Arc<Gate>) -> Self {
        let mode = backends.mode;
        let preview = Preview {
            printer: (!mode.writes_files() && !mode.is_simulation())
                .then(|| Printer::new(grants, backends)),
            sets: Mutex::default(),
        };
        let join = || {
            (
                backends.xds.clone(),
                backends.xds.join(&grants.grantee.pipeline),
            )
        };
        Self {
            grantee: grants.grantee.clone(),
            registry: grants.xds.then(join),
            gate: gate.clone(),
            preview: (mode != RunMode::LIVE).then_some(preview),
        }
    }

    fn granted_registry(&self) -> Result<&(Arc<Registry>, Claimant), Refusal> {
        let denied = || Refusal::denied(self.grantee.denial(&grant::xds::missing()));
        self.registry.as_ref().ok_or_else(denied)
    }

    pub fn publish(
        &self,
        call: &mut Call,
        name: String,
        addresses: &[String],
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        let (registry, claimant) = self.granted_registry()?;
        self.gate.time_left()?;
        let PublishOptions { aliases } = parse_options(options)?;
        let entries = std::iter::once(&name).chain(&aliases).chain(addresses);
        call.count_effect(entries.map(|text| text.len() + ENTRY_OVERHEAD_BYTES).sum())?;

        let parsed = addresses.iter().map(|address| parse_address(address));
        let mut addresses = parsed.collect::<Result<Vec<_>, _>>()?;
        addresses.sort_unstable();
        addresses.dedup();
        let set = AddressSet { addresses, aliases };
        registry.claim(claimant, &name, &set)?;
        call.staged.publication.sets.insert(name, Some(set));
        Ok(())
    }

    pub fn withdraw(
        &self,
        call: &mut Call,
        name: String,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        self.granted_registry()?;
        parse_options::<NoOptions>(options)?;
        call.count_effect(name.len())?;
        call.staged.publication.sets.insert(name, None);
        Ok(())
    }

    /// Gives up the names that a lost instance claimed and never committed.
    pub(super) fn drop_uncommitted_claims(&self) {
        if let Some((registry, claimant)) = &self.registry {
            registry.reset_claims(claimant);
        }
    }

    pub(super) fn published(&self) -> BTreeSet<String> {
        match &self.registry {
            Some((registry, claimant)) => registry.published(claimant),
            None => BTreeSet::new(),
        }
    }

    pub(super) fn commit(
        &self,
        changes: BTreeMap<String, Option<AddressSet>>,
    ) -> Result<(), Refusal> {
        let Some((registry, claimant)) = &self.registry else {
            return Ok(());
        };
        if let Some(preview) = &self.preview {
            for (name, set) in &changes {
                preview.show(name, set.as_ref())?;
            }
        }
        registry.commit(claimant, changes)
    }

    /// The sets that would be served, in a run that serves none.
    pub fn previewed(&self) -> BTreeMap<String, AddressSet> {
        match &self.preview {
            Some(preview) => preview.sets.lock().clone(),
            None => BTreeMap::new(),
        }
    }
}

impl Preview {
    /// Prints a set, or with `None` its withdrawal, unless that is no change.
    fn show(&self, name: &str, set: Option<&AddressSet>) -> Result<(), Refusal> {
        let old = match set {
            Some(set) => self.sets.lock().insert(name.to_owned(), set.clone()),
            None => self.sets.lock().remove(name),
        };
        if let Some(printer) = &self.printer
            && old.as_ref() != set
        {
            let addresses = set.map(|set| &set.addresses);
            printer.print("xds", &json!({ "name": name, "addresses": addresses }))?;
        }
        Ok(())
    }
}
