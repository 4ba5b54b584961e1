//! Plans a pipeline that has a plugin in a registry, and tells whether that plugin may go on.
//!
//! What a registry holds can change while the configuration does not: a tag is pushed, signed or
//! moved. So a live host tries again after any failure, and no other pipeline waits for that.

use std::time::Duration;

use tracing::error;

use super::stage::Stage;
use crate::base::backoff::Backoff;
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::config::Registries;
use crate::engine::RunMode;
use crate::grant::DefinedIn;
use crate::plan::{Definition, Plan, Planner, PullFailure};
use crate::plugin::Pulls;
use crate::plugin::registry::{Pulled, RegistryError};

const WHILE_AWAY: Backoff = Backoff {
    first: Duration::from_millis(500),
    longest: Duration::from_secs(60),
};
/// Each try may count against a registry's limit on pulls.
const WHILE_REFUSED: Backoff = Backoff {
    longest: Duration::from_secs(300),
    ..WHILE_AWAY
};

enum Failure {
    Away(Diagnostics),
    /// By the registry, by a check of what it has, or by the planner.
    Refused(Diagnostics),
}

impl From<PullFailure> for Failure {
    fn from(failure: PullFailure) -> Self {
        match failure.cause {
            RegistryError::Away(_) => Self::Away(failure.into()),
            RegistryError::NoLogin(_) | RegistryError::Refused(_) => Self::Refused(failure.into()),
        }
    }
}

/// Returns the last stage, and tells `set_stage` those on the way. `plan` is given what was pulled.
pub(super) async fn pull_and_plan<Planning: Future<Output = Result<Plan, Diagnostics>>>(
    definition: &Definition,
    planner: &Planner,
    mode: RunMode,
    set_stage: impl Fn(Stage),
    plan: impl Fn(Pulls) -> Planning,
) -> Stage {
    // `run PLUGIN` has no other pipeline to hold up. So its start waits for the first try, and a
    // refusal then ends the run as any other error does.
    let mut start_waits = definition.spec.defined_in == DefinedIn::Flags;
    if !start_waits {
        set_stage(Stage::Pulling);
    }
    let mut last_error = String::new();
    let mut tries = 0;
    loop {
        tries += 1;
        let planned = match planner.pull(definition).await {
            Ok(pulls) => plan(pulls).await.map_err(Failure::Refused),
            Err(failure) => Err(failure.into()),
        };
        let (errors, backoff) = match planned {
            Ok(plan) => return Stage::Planned(plan.into()),
            Err(Failure::Refused(errors)) if start_waits => return Stage::Refused(errors),
            Err(Failure::Refused(errors)) if !mode.is_live() => return Stage::GivenUp(errors),
            Err(Failure::Away(errors)) if mode.tries() == Some(tries) => {
                return Stage::GivenUp(errors);
            }
            Err(Failure::Refused(errors)) => (errors, WHILE_REFUSED),
            Err(Failure::Away(errors)) => (errors, WHILE_AWAY),
        };
        let error = errors.line();
        if error != last_error {
            let pipeline = &definition.spec.name;
            error!(
                pipeline,
                error, "this version cannot start, and is tried again"
            );
            last_error.clone_from(&error);
        }
        start_waits = false;
        set_stage(Stage::NotPulled(error));
        tokio::time::sleep(backoff.delay(tries, &mut fastrand::Rng::new())).await;
    }
}

/// Fails if `registries`, which may have changed since the pull, does not allow a plugin of `plan`.
pub(super) fn check_pulled(plan: &Plan, registries: &Registries) -> Result<(), Diagnostic> {
    for (usage, plugin) in plan.definition.plugins_in_registries() {
        let (reference, defined_in) = (&plugin.reference, plan.spec().defined_in);
        let Some(keys) = registries.keys_for(reference, &usage.origin, defined_in)? else {
            continue;
        };
        let name = reference.to_string();
        let is_signed = |pulled: &Pulled| pulled.reference == name && pulled.is_signed_with(&keys);
        if !plan.pulled.iter().any(is_signed) {
            let file = match plugin.is_for_tenant {
                true => "the host's key file".to_owned(),
                false => keys.file.display().to_string(),
            };
            let message = format!("{name} was not verified with a key that {file} now has");
            let help = "sign it with one of those, or keep the old key in that file until then";
            return Err(usage.origin.error(message).help(help.to_owned()));
        }
    }
    Ok(())
}
