//! Looking up the kinds that a pipeline and its plugin name.

use std::collections::HashMap;

use super::InitAnswer;
use super::request::Request;
use crate::cluster::{Cluster, discover};
use crate::config::PipelineConfig;
use crate::model::{CustomKind, KindRef, Lookup, Resource, builtin};

/// What each kind of a draft turned out to be.
pub type Kinds = HashMap<KindRef, Lookup>;

/// A kind in `watch` or `allow`, with what the operator says of it for commands that ask no cluster.
pub struct Declared<'a> {
    pub kind: KindRef,
    pub plural: Option<&'a str>,
    pub namespaced: Option<bool>,
}

pub fn declared(config: &PipelineConfig) -> impl Iterator<Item = Declared<'_>> {
    let watches = config.watch.iter().map(|watch| Declared {
        kind: KindRef::new(&watch.api_version, &watch.kind),
        plural: watch.resource.as_deref(),
        namespaced: watch.namespaced,
    });
    let grants = config.allow.kinds().map(|grant| Declared {
        kind: KindRef::new(&grant.api_version, &grant.kind),
        plural: grant.resource.as_deref(),
        namespaced: grant.namespaced,
    });
    watches.chain(grants)
}

/// Every kind that must be looked up. One that is misspelt is left out, and reported where it is used.
pub fn named(config: &PipelineConfig, answer: &InitAnswer) -> Vec<KindRef> {
    let watches = answer.watches.iter();
    watches
        .map(|watch| KindRef::new(&watch.api_version, &watch.kind))
        .chain(answer.asked.kinds())
        .chain(declared(config).map(|entry| entry.kind))
        .filter(|kind| kind.check().is_ok())
        .collect()
}

/// `served` are resources that the server is known to have. They go before the built-in kinds, whose
/// versions an older or newer server may lack.
pub async fn look_up_online(named: Vec<KindRef>, cluster: &Cluster, served: &[Resource]) -> Kinds {
    let mut kinds = Kinds::new();
    for kind in named {
        if kinds.contains_key(&kind) {
            continue;
        }
        let mut lookup = discover(cluster, &kind).await;
        if let Lookup::Found(found) = &mut lookup
            && let Some(better) = served.iter().find(|it| it.is(found))
            && kind.may_be_in(&better.api_version)
        {
            found.clone_from(better);
        }
        kinds.insert(kind, lookup);
    }
    kinds
}

/// A plugin may have learnt a kind from its resolved watches, and spell it as they do.
pub fn add_watched(kinds: &mut Kinds, requests: &[Request]) {
    for Request { resource, .. } in requests {
        let kind = KindRef::new(&Some(resource.api_version.clone()), &resource.kind);
        kinds.insert(kind, Lookup::Found(resource.clone()));
    }
}

/// Why to look again later. `None` if every kind is found, or if one never will be.
pub fn reason_to_wait(kinds: &Kinds) -> Option<&str> {
    let mut reasons = Vec::new();
    for lookup in kinds.values() {
        match lookup {
            Lookup::Found(_) => {}
            Lookup::Later(reason) => reasons.push(reason.as_str()),
            Lookup::Unknown { .. } => return None,
        }
    }
    // The map has no order, and the same state should give the same reason.
    reasons.into_iter().min()
}

/// Says how to install each kind that the server lacks, and whose definition `plugin` carries.
pub fn say_how_to_install(kinds: &mut Kinds, custom_kinds: &[CustomKind], plugin: &str) {
    let how = format!(
        "the plugin has its definition: `informlet plugin inspect --crds {plugin} | kubectl apply --server-side -f -`"
    );
    for (wanted, lookup) in kinds {
        if custom_kinds.iter().any(|kind| kind.is_named_by(wanted)) {
            match lookup {
                Lookup::Found(_) => {}
                Lookup::Later(reason) => *reason += &format!("; {how}"),
                Lookup::Unknown { help, .. } => {
                    let before = help.take().map_or(String::new(), |it| it + "; ");
                    *help = Some(before + &how);
                }
            }
        }
    }
}

/// Tries the built-in kinds, those that the plugin defines, those that are `known` from an input file,
/// those that the configuration declares, and last a guess.
pub fn look_up_offline(
    config: &PipelineConfig,
    answer: &InitAnswer,
    known: impl Fn(&KindRef) -> Option<Lookup>,
) -> Kinds {
    let look_up = |wanted: &KindRef| {
        if let Some(resource) = builtin::find(wanted) {
            return Lookup::Found(resource);
        }
        let defined = answer.custom_kinds.iter();
        let defined = defined.filter(|kind| kind.is_named_by(wanted));
        let defined = Vec::from_iter(defined.map(|kind| kind.resource.clone()));
        if let Some(lookup) = Lookup::among(wanted, defined).or_else(|| known(wanted)) {
            return lookup;
        }
        match find_declared(config, wanted).or_else(|| guess_custom(wanted)) {
            Some(resource) => Lookup::Found(resource),
            None => Lookup::unknown(wanted),
        }
    };
    named(config, answer)
        .into_iter()
        .map(|kind| (kind.clone(), look_up(&kind)))
        .collect()
}

fn find_declared(config: &PipelineConfig, wanted: &KindRef) -> Option<Resource> {
    declared(config).find_map(|entry| {
        let api_version = entry.kind.api_version.as_deref()?;
        let mut resource = Resource::guessed(
            api_version,
            &entry.kind.kind,
            entry.namespaced.unwrap_or(true),
        );
        match entry.plural {
            Some(plural) => plural.clone_into(&mut resource.plural),
            // In a built-in group, a kind that we do not know is most likely misspelt.
            None if builtin::has_group(api_version) => return None,
            None => {}
        }

        wanted.names(&resource).then_some(resource)
    })
}

/// A kind with an apiVersion of a custom group is taken to exist, and to have namespaces.
fn guess_custom(wanted: &KindRef) -> Option<Resource> {
    let api_version = wanted.api_version.as_deref()?;
    let is_custom = !builtin::has_group(api_version);
    is_custom.then(|| Resource::guessed(api_version, wanted.name(), true))
}
