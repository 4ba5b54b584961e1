//! The steps from a definition to a plan, with or without a cluster to ask.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::{Definition, Draft, Plan, Planner, PullFailure, Setup, kinds};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::cluster::{Cluster, may_list_everywhere};
use crate::effect::files::check_not_kept_for_cluster;
use crate::model::{KindRef, Lookup, Resource, Selectable};
use crate::plugin::Pulls;

/// How often a kind that is not installed is looked for.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

/// A namespace selector chooses from one watch of all namespaces, if the role allows that. An error
/// is a reason to ask again.
async fn split_where_forbidden(plan: &mut Plan, cluster: &Cluster) -> Result<(), String> {
    let pipeline = plan.name().to_owned();
    for cache in &mut plan.caches {
        let Some(feed) = cache.feed_to_select_from() else {
            continue;
        };
        let is_allowed = may_list_everywhere(cluster, feed).await;
        if !is_allowed.map_err(|error| format!("cannot ask whether it may list {feed}: {error}"))? {
            info!(
                pipeline,
                "it may not list {feed}, so each selected namespace gets a watch of its own"
            );
            cache.is_split = true;
        }
    }
    Ok(())
}

impl Planner {
    /// Plans with no cluster to ask. `known` finds the kinds that an input file shows. It blocks
    /// while it pulls and compiles.
    pub fn plan_offline(
        &self,
        definition: Definition,
        known: impl Fn(&KindRef) -> Option<Lookup>,
    ) -> Result<Plan, Diagnostics> {
        let pulls = definition.pull_blocking(&self.loader)?;
        let draft = Draft::new(definition, &pulls, self, None)?;
        if self.mode.writes_files() {
            check_not_kept_for_cluster(draft.spec())?;
        }
        let kinds = kinds::look_up_offline(&draft.spec().config, draft.answer(), known);
        let mut plan = draft.plan(&kinds)?;
        for feed in plan.caches.iter().flat_map(|cache| &cache.feeds) {
            for verdict in Selectable::of_each(&feed.selectors, &feed.resource) {
                if let Selectable::Perhaps(why) = verdict {
                    plan.warnings.push(Diagnostic::new(why));
                }
            }
        }
        Ok(plan)
    }

    /// Plans every pipeline as [`Planner::plan_offline`] does, and returns all their errors at once.
    pub fn plan_all_offline(
        &self,
        setup: Setup,
        known: impl Fn(&KindRef) -> Option<Lookup>,
    ) -> Result<Vec<Plan>, Diagnostics> {
        let planner = self.for_config(&setup.config);
        let mut errors = Diagnostics::default();
        let mut plans = Vec::new();
        for definition in setup.definitions.into_values() {
            let plan = definition.and_then(|definition| planner.plan_offline(definition, &known));
            match plan {
                Ok(plan) => plans.push(plan),
                Err(refused) => errors.extend(refused),
            }
        }
        errors.into_result(plans)
    }

    /// Tries once to get each of the pipeline's plugins that is in a registry.
    pub async fn pull(&self, definition: &Definition) -> Result<Pulls, PullFailure> {
        let spec = &definition.spec;
        match spec.tenant() {
            Some(tenant) => {
                let pull = |plugin| self.tenants.pull(plugin, tenant, spec);
                definition.pull_by(pull).await
            }
            None => definition.pull(&self.loader).await,
        }
    }

    /// Plans against a cluster, and waits for kinds that it does not have yet. `on_wait` is told
    /// each new reason to wait. `served` are resources that the server is known to have.
    pub async fn plan_online(
        &self,
        definition: Definition,
        pulls: Pulls,
        cluster: &Cluster,
        served: &[Resource],
        on_wait: impl Fn(&str),
    ) -> Result<Plan, Diagnostics> {
        let cluster = &cluster.for_pipeline(definition.spec.tenant());
        let planner = self.for_cluster(cluster);
        let tenant = definition.spec.tenant().cloned();
        let meter = self.tenants.meter_for(&definition.spec);
        let draft = move || Draft::new(definition, &pulls, &planner, meter);
        let draft = Arc::new(self.tenants.ask(tenant.as_ref(), draft).await?);
        let mut last_reason = String::new();
        loop {
            let (config, answer) = (&draft.spec().config, draft.answer());
            let named = kinds::named(config, answer);
            let mut kinds = kinds::look_up_online(named, cluster, served).await;
            kinds::say_how_to_install(&mut kinds, &answer.custom_kinds, &config.plugin);
            let reason = match kinds::reason_to_wait(&kinds) {
                Some(reason) => reason.to_owned(),
                None => {
                    let draft = draft.clone();
                    let plan = move || draft.plan(&kinds);
                    let mut plan = self.tenants.ask(tenant.as_ref(), plan).await?;
                    match split_where_forbidden(&mut plan, cluster).await {
                        Ok(()) => return Ok(plan),
                        Err(reason) => reason,
                    }
                }
            };
            if reason != last_reason {
                warn!(pipeline = draft.spec().name, "{reason}");
                on_wait(&reason);
                last_reason = reason;
            }
            tokio::time::sleep(DISCOVERY_INTERVAL).await;
        }
    }
}
