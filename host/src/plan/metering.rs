//! Keeping the plan of a tenant's Pipeline to its limits.

use super::Plan;
use crate::base::diagnostic::Diagnostic;
use crate::base::limits;
use crate::base::meter::{Charge, Part};

/// Has the plan count towards its meter, if it has one, and keeps it to what that has room for.
pub(super) fn hold_to_limits(plan: &mut Plan) -> Result<(), Diagnostic> {
    let Some(meter) = plan.meter().cloned() else {
        return Ok(());
    };
    let feeds = plan.caches.iter().flat_map(|it| it.all_feeds()).count();
    if feeds > limits::TENANT_FEEDS {
        let message = format!(
            "it has {feeds} watches, counting one for each namespace, which is over the limit of {}",
            limits::TENANT_FEEDS
        );
        let help = "name fewer namespaces, or choose them with `namespaceSelector`".to_owned();
        return Err(plan.spec().origin.get("watch").error(message).help(help));
    }
    for (cache, watch) in plan.caches.iter_mut().zip(&plan.watches) {
        let of_its_kind = plan
            .watches
            .iter()
            .filter(|it| it.resource.is(&watch.resource));
        cache.metered = Some((meter.clone(), of_its_kind.count()));
    }

    // Eight instances of a plugin in Python would leave no room for its objects.
    if plan.spec().config.concurrency.is_none() {
        let instance = plan.handler.first_memory + limits::CHARGE_PER_INSTANCE;
        let room = meter.limit() / 2 / instance;
        plan.calls.concurrency = plan.calls.concurrency.min(room.max(1));
    }
    let connections = (plan.grants.http.len() + plan.grants.nats.len()) * plan.calls.concurrency;
    let bytes = connections * limits::CHARGE_PER_CONNECTION;
    plan.connections = Charge::new(Some(&meter), Part::Connections, bytes);
    Ok(())
}
