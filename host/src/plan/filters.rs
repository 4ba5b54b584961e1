//! Which watches a filter applies to.

use super::watches::Request;
use crate::base::diagnostic::Diagnostic;
use crate::config::Spec;
use crate::model::{KindRef, builtin};

fn is_of_kind(watch: &Request, kind: &str) -> bool {
    KindRef::new(&None, kind).matches(&watch.resource, &[&watch.kind_as_written])
        || builtin::by_kind(kind).is_some_and(|resource| resource.is(&watch.resource))
}

/// For each of `watches`, whether the spec's filter with this index applies to it.
pub fn applies_to(
    spec: &Spec,
    filter: usize,
    watches: &[Request],
) -> Result<Vec<bool>, Diagnostic> {
    let Some(kinds) = &spec.config.filters[filter].kinds else {
        return Ok(vec![true; watches.len()]);
    };
    for (index, kind) in kinds.iter().enumerate() {
        if !watches.iter().any(|watch| is_of_kind(watch, kind)) {
            let origin = spec
                .origin
                .get("filters")
                .get(filter)
                .get("kinds")
                .get(index);
            return Err(origin.error(format!(
                "the filter is for the kind {kind:?}, which this pipeline does not watch"
            )));
        }
    }
    let applies = |watch| kinds.iter().any(|kind| is_of_kind(watch, kind));
    Ok(watches.iter().map(applies).collect())
}
