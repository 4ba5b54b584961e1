//! The watches of what a pipeline has applied, for a plugin that asks for them.
//!
//! They follow the grant and not the plugin's settings. So they need no right beyond the granted namespaces,
//! and they still show the objects of a kind that the plugin has stopped making.

use std::collections::BTreeSet;

use super::request::Request;
use super::watches::free_name;
use super::{AppliedWatches, WantedWatch};
use crate::base::diagnostic::Diagnostics;
use crate::config::Spec;
use crate::grant::{Grants, Resolver};
use crate::model::{Fields, PIPELINE_LABEL};

/// Anyone can copy a label, so by default the plugin is also shown who has set what.
const MANAGERS: [&str; 3] = [
    "metadata.managedFields.manager",
    "metadata.managedFields.operation",
    "metadata.managedFields.fieldsV1",
];

/// By these a plugin tells, among the objects that it is about, those that are leaving and those that it has made.
const OF_MAIN_WATCHES: [&str; 2] = [
    "metadata.deletionTimestamp",
    r#"metadata.labels."informlet.dev/pipeline""#,
];

fn parse(paths: &[&str]) -> Fields {
    Fields::parse(paths).expect("the paths are valid")
}

/// Adds one watch for each kind in `allow.apply`, behind all others.
pub fn add_watches(
    requests: &mut Vec<Request>,
    wanted: &AppliedWatches,
    spec: &Spec,
    grants: &Grants,
    resolver: &Resolver<'_>,
) -> Result<(), Diagnostics> {
    let main_watches = requests.iter_mut().filter(|it| it.is_main());
    for fields in main_watches.filter_map(|it| it.fields.as_mut()) {
        *fields = fields.union(&parse(&OF_MAIN_WATCHES));
    }
    let entries = spec.config.allow.apply.iter().zip(&grants.apply.scopes);
    for (index, (entry, scope)) in entries.enumerate() {
        let is_of_kind = |it: &&mut Request| it.applied && it.resource.is(&scope.resource);
        if let Some(request) = requests.iter_mut().find(is_of_kind) {
            request.namespaces.unite(&scope.namespaces);
            continue;
        }
        let taken = BTreeSet::from_iter(requests.iter().map(|it| it.name.clone()));
        let name = format!("{}-applied", scope.resource.kind);
        let watch = WantedWatch {
            kind: entry.kind.kind.clone(),
            api_version: entry.kind.api_version.clone(),
            name: Some(free_name(&name, &taken)),
            label_selector: Some(format!("{PIPELINE_LABEL}={}", grants.grantee.label())),
            fields: wanted.fields.clone(),
            lookup: wanted.lookup,
            ..WantedWatch::default()
        };
        let origin = spec.origin.get("allow").get("apply").get(index);
        let mut request = Request::new(&watch, origin, resolver)?;
        request.namespaces = scope.namespaces.clone();
        request.applied = true;
        request
            .fields
            .get_or_insert_with(|| Fields::whole().union(&parse(&MANAGERS)));
        requests.push(request);
    }
    Ok(())
}
