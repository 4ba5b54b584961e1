//! Which watches a filter applies to.

use super::PlannedWatch;
use crate::base::diagnostic::Diagnostic;
use crate::config::Spec;

/// For each of `watches`, whether the spec's filter with this index applies to it. It applies to an
/// optional, lookup or owned watch only if it names the kind, since a plugin may gain one that its filters do
/// not expect. It never applies to a watch of what the pipeline has applied, which must show all of that.
pub fn applies_to(
    spec: &Spec,
    filter: usize,
    watches: &[PlannedWatch],
) -> Result<Vec<bool>, Diagnostic> {
    let Some(kinds) = &spec.config.filters[filter].kinds else {
        return Ok(watches.iter().map(|watch| !watch.is_secondary()).collect());
    };
    let is_for = |watch: &PlannedWatch, kind: &str| watch.is_of_kind(kind) && !watch.applied;
    for (index, kind) in kinds.iter().enumerate() {
        if !watches.iter().any(|watch| is_for(watch, kind)) {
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
    let applies = |watch: &PlannedWatch| kinds.iter().any(|kind| is_for(watch, kind));
    Ok(watches.iter().map(applies).collect())
}
