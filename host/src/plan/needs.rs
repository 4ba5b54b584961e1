//! Refuses grants that cannot serve the plugin.

use super::kinds::add_watched;
use super::request::Request;
use super::wanted::{Wanted, Wants, Write};
use super::{Definition, InitAnswer};
use crate::base::diagnostic::Diagnostics;
use crate::grant::{Grants, Resolver, UnmetNeed};
use crate::model::builtin;

/// Checks `needs`, which name no kinds.
pub fn check_words(definition: &Definition, needs: &[String]) -> Result<(), Diagnostics> {
    let spec = &definition.spec;
    let grantee = spec.grantee();
    let mut errors = Diagnostics::default();
    for need in needs {
        match spec.config.allow.check_need(need, &grantee) {
            Ok(()) => {}
            Err(UnmetNeed::Missing(missing)) => errors.push(grantee.needs(&missing, &spec.origin)),
            Err(UnmetNeed::Unknown) => errors.push(spec.origin.error(format!(
                "the plugin {} needs the grant {need:?}, which this host does not know",
                definition.handler
            ))),
        }
    }
    errors.into_result(())
}

/// Whether the lines that a handler lacks can be spelt out only when its watches are known.
pub fn depend_on_watches(answer: &InitAnswer) -> bool {
    let by_kind = ["apply", "patch", "delete", "subresources"];
    !answer.asked.is_empty() || by_kind.iter().any(|need| answer.has_need(need))
}

/// Those of `needs` for which none of the `wanted` entries says it more exactly.
pub fn besides(wanted: &[Wanted], needs: &[String]) -> Vec<String> {
    let has_entry = |need: &str| {
        wanted.iter().any(|it| match need {
            "apply:adopt" => matches!(it.write, Write::Apply { adopt: true, .. }),
            key => it.key() == key,
        })
    };
    Vec::from_iter(needs.iter().filter(|need| !has_entry(need)).cloned())
}

/// Checks all that the handler needs, now that its watches are known.
pub fn check(
    definition: &Definition,
    answer: &InitAnswer,
    requests: &[Request],
    grants: &Grants,
    resolver: &Resolver<'_>,
) -> Result<(), Diagnostics> {
    let spec = &definition.spec;
    let mut kinds = resolver.kinds.clone();
    add_watched(&mut kinds, requests);
    let wants = Wants {
        requests,
        resolver: &Resolver {
            kinds: &kinds,
            ..*resolver
        },
        origin: &spec.handler.origin,
    };
    let mut wanted = wants.of(answer)?;
    if answer.asked.apply.is_empty() {
        drop_doubtful_applies(&mut wanted, requests, grants);
    }
    let mut errors = Diagnostics::default();
    errors.collect(check_words(definition, &besides(&wanted, &answer.needs)));
    for unserved in wanted.iter().filter(|it| !it.is_served_by(grants)) {
        let missing = unserved.missing();
        let mut help = grants.grantee.help(&missing);
        if !unserved.granted(grants).is_empty() {
            help += ", or narrow `watch` to the namespaces that are granted";
        }
        errors.push(grants.grantee.needs(&missing, &spec.origin).help(help));
    }
    errors.into_result(())
}

/// A plugin may own a kind only to watch it, as it would the Pods of a Deployment. So a kind that it
/// does not ask for may go without a grant, unless that leaves the operator of a custom kind with none
/// of the kinds that it owns.
fn drop_doubtful_applies(wanted: &mut Vec<Wanted>, requests: &[Request], grants: &Grants) {
    let is_apply = |it: &Wanted| matches!(it.write, Write::Apply { .. });
    let has_grant = |it: &Wanted| grants.applied_resources().any(|r| r.is(&it.resource));
    let mut owners = requests.iter().filter_map(|it| it.owner);
    let is_custom = |owner: usize| !builtin::has_group(&requests[owner].resource.api_version);
    if wanted.iter().any(|it| is_apply(it) && has_grant(it)) || !owners.any(is_custom) {
        wanted.retain(|it| !is_apply(it) || has_grant(it));
    }
}
