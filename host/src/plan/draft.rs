//! A pipeline whose plugins have said what they want, and its last step to a plan.

use std::sync::Arc;

use super::inspection::confirm;
use super::kinds::Kinds;
use super::request::Request;
use super::{
    Calls, Definition, InitAnswer, Inspection, NamedField, Placement, Plan, PlannedFilter,
    PlannedWatch, Planner, applied, context, filters, metering, needs, watches, writes,
};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::meter::{Charge, CodeCharge, Meter};
use crate::base::text;
use crate::config::{Delivery, PluginUse, Spec};
use crate::grant::watch::WatchGrant;
use crate::grant::{Grants, Resolver, secrets};
use crate::model::{FieldPath, Fields};
use crate::plugin::registry::Pulled;
use crate::plugin::{Budget, Launch, PluginSource, Pulls, World};

pub struct Draft {
    definition: Definition,
    pulled: Vec<Pulled>,
    charges: Vec<Arc<CodeCharge>>,
    handler: Launch,
    /// The handler's answer to `init`.
    answer: InitAnswer,
    filters: Vec<(Launch, Arc<Fields>)>,
    namespace: String,
    implied_watch_grant: Option<WatchGrant>,
    placement: Placement,
    replica_group: String,
    /// As in a simulation, whatever `allow` says.
    gets_every_grant: bool,
}

/// Keeps what `fromEnv` and `fromFile` gave out of messages that quote settings.
fn hide_secrets(mut errors: Diagnostics, spec: &Spec) -> Diagnostics {
    errors.edit_messages(|message| text::without_secrets(message, &spec.secrets));
    errors
}

/// Loads one of the pipeline's plugins, which must be of `world`, and checks it against its grants.
fn ask(
    planner: &Planner,
    definition: &Definition,
    pulls: &Pulls,
    usage: &PluginUse,
    source: &PluginSource,
    world: World,
    budget: &Budget,
) -> Result<(Launch, InitAnswer), Diagnostics> {
    let spec = &definition.spec;
    let mut inspection = Inspection::begin(&planner.loader, usage, source, pulls, budget.clone())?;
    let found = inspection.plugin.world;
    if found != world {
        let message = format!("the plugin {source} is a {found}, and a {world} is needed here");
        let help = match found {
            World::Filter => "list it under a pipeline's `filters`",
            World::Handler => "name it as a pipeline's `plugin`",
        };
        return Err(usage.origin.error(message).help(help.to_owned()).into());
    }
    let namespace = planner.current_namespace(spec);
    let context = context(&spec.grantee(), namespace, &spec.config.allow);
    let answered = inspection.init(&context);
    // `init` may well have failed for want of a grant that the plugin always needs.
    if answered.is_err() && inspection.description.allow.is_empty() {
        needs::check_words(definition, &inspection.description.needs)?;
    }
    let (mut launch, answer) = answered?;
    launch.secrets.clone_from(&spec.secrets);
    if world == World::Filter || !needs::depend_on_watches(&answer) {
        needs::check_words(definition, &answer.needs)?;
    }
    Ok((launch, answer))
}

fn named_fields(requests: &[Request], filters: &[PlannedFilter]) -> Vec<NamedField> {
    let mut named = Vec::new();
    for (watch, request) in requests.iter().enumerate() {
        for path in request.named_fields.iter().cloned() {
            let watches = vec![watch];
            named.push(NamedField { path, watches });
        }
    }
    for filter in filters {
        for path in FieldPath::all_of(&filter.fields) {
            let watches = (0..requests.len()).filter(|watch| filter.applies[*watch]);
            let watches = watches.collect();
            named.push(NamedField { path, watches });
        }
    }
    named
}

impl Draft {
    /// Blocks while it compiles.
    pub(super) fn new(
        definition: Definition,
        pulls: &Pulls,
        planner: &Planner,
        meter: Option<Arc<Meter>>,
    ) -> Result<Self, Diagnostics> {
        let spec = &definition.spec;
        let budget = Budget {
            meter,
            ..spec.config.limits.into()
        };
        let mut errors = Diagnostics::default();
        let handler = errors.collect(ask(
            planner,
            &definition,
            pulls,
            &spec.handler,
            &definition.handler,
            World::Handler,
            &budget,
        ));
        let mut filters = Vec::new();
        for (usage, source) in spec.filters.iter().zip(&definition.filters) {
            let Some((launch, answer)) = errors.collect(ask(
                planner,
                &definition,
                pulls,
                usage,
                source,
                World::Filter,
                &budget,
            )) else {
                continue;
            };
            match Fields::from_option(answer.fields.as_deref()) {
                Ok(fields) => filters.push((launch, Arc::new(fields))),
                Err(why) => errors.push(usage.settings.error(why)),
            }
        }
        errors.check(planner.check_grants(spec));
        let placement = handler
            .as_ref()
            .and_then(|(_, answer)| errors.collect(planner.place(spec, answer)));
        match handler.zip(placement) {
            Some(((handler, answer), placement)) if errors.is_empty() => Ok(Self {
                replica_group: planner.replica_group(),
                namespace: planner.current_namespace(spec).to_owned(),
                implied_watch_grant: planner
                    .implied_watch_grant(spec.defined_in, &spec.config.allow),
                definition,
                pulled: pulls.summaries(),
                charges: pulls.charges(),
                handler,
                answer,
                filters,
                placement,
                gets_every_grant: planner.mode.is_simulation(),
            }),
            _ => Err(hide_secrets(errors, spec)),
        }
    }

    pub(super) fn spec(&self) -> &Spec {
        &self.definition.spec
    }

    pub(super) fn answer(&self) -> &InitAnswer {
        &self.answer
    }

    /// Blocks while it asks the plugins once more.
    pub(super) fn plan(&self, kinds: &Kinds) -> Result<Plan, Diagnostics> {
        let resolver = Resolver {
            kinds,
            current_namespace: &self.namespace,
        };
        self.resolve(&resolver)
            .map_err(|errors| hide_secrets(errors, self.spec()))
    }

    fn resolve(&self, resolver: &Resolver<'_>) -> Result<Plan, Diagnostics> {
        let spec = self.spec();
        let mut errors = Diagnostics::default();
        let origin = spec.origin.get("allow");
        let grants = Grants::resolve(
            &spec.config.allow,
            &spec.grantee(),
            &origin,
            resolver,
            &mut errors,
        );
        let mut warnings = Diagnostics::default();
        let requests = errors.collect(watches::requests(&self.definition, &self.answer, resolver));
        let calls = errors.collect(Calls::of(&self.answer, spec));
        let (Some(mut grants), Some(mut requests), Some(calls)) = (grants, requests, calls) else {
            return Err(errors);
        };
        if let Some(implied) = &self.implied_watch_grant {
            grants.watch = implied.clone();
        }
        if let Some(wanted) = &self.answer.applied {
            errors.collect(applied::add_watches(
                &mut requests,
                wanted,
                spec,
                &grants,
                resolver,
            ));
        }
        let confined = watches::confine(&mut requests, &grants, spec, &mut warnings);
        let planned_watches: Vec<_> = requests.iter().map(Request::watch).collect();
        let confirmed = confined.and_then(|()| {
            watches::check_expected(spec, &self.answer, &requests)?;
            Ok(self.confirm_handler(&planned_watches)?)
        });
        // A grant that has an error would be reported again, as missing.
        if errors.is_empty() && !self.gets_every_grant {
            let answer = confirmed
                .as_ref()
                .map_or(&self.answer, |(_, answer)| answer);
            errors.collect(needs::check(
                &self.definition,
                answer,
                &requests,
                &grants,
                resolver,
            ));
        }
        let Some((handler, _)) = errors.collect(confirmed) else {
            return Err(errors);
        };

        let mut caches: Vec<_> = requests
            .iter()
            .map(|request| request.cache(&grants))
            .collect();
        for (index, cache) in caches.iter_mut().enumerate() {
            let host_fields = writes::host_fields(&planned_watches, index, &grants);
            cache.fields = Arc::new(cache.fields.union(&host_fields));
        }
        let mut planned_filters = Vec::new();
        for (index, (launch, fields)) in self.filters.iter().enumerate() {
            let Some(applies) = errors.collect(filters::applies_to(spec, index, &planned_watches))
            else {
                continue;
            };
            for (cache, _) in caches
                .iter_mut()
                .zip(&applies)
                .filter(|(_, applies)| **applies)
            {
                cache.fields = Arc::new(cache.fields.union(fields));
            }
            let mut filtered = planned_watches.iter().zip(&applies);
            if filtered.any(|(watch, applies)| *applies && watch.resource.is_secret()) {
                let origin = spec.origin.get("filters").get(index);
                errors.collect(secrets::check_fields(&grants, fields, &origin));
            }
            planned_filters.push(PlannedFilter {
                launch: launch.clone(),
                fields: fields.clone(),
                applies,
            });
        }
        let mut plan = errors.into_result(Plan {
            definition: self.definition.clone(),
            pulled: self.pulled.clone(),
            _code: self.charges.clone(),
            connections: Charge::default(),
            grants,
            handler,
            delivery: spec
                .config
                .delivery
                .or(self.answer.delivery)
                .unwrap_or(Delivery::Latest),
            calls,
            watches: planned_watches,
            named_fields: named_fields(&requests, &planned_filters),
            warnings,
            caches,
            filters: planned_filters,
            placement: self.placement.clone(),
            replica_group: self.replica_group.clone(),
            custom_kinds: Vec::from_iter(
                self.answer
                    .custom_kinds
                    .iter()
                    .map(|it| it.resource.clone()),
            ),
        })?;
        writes::check_finalizers(&plan)?;
        metering::hold_to_limits(&mut plan)?;
        if !self.gets_every_grant {
            writes::warn_of_idle_grants(&mut plan);
        }
        self.confirm_filters(&mut plan)?;
        Ok(plan)
    }

    /// Also returns its answer, with the grants that it asks for now that it knows its watches.
    fn confirm_handler(
        &self,
        watches: &[PlannedWatch],
    ) -> Result<(Launch, InitAnswer), Diagnostic> {
        let Definition { spec, handler, .. } = &self.definition;
        let shown = watches.iter().map(|watch| (watch, &*watch.fields));
        let (launch, asked) = confirm(&self.handler, &spec.handler, handler, shown)?;
        Ok((launch, self.answer.clone().asking(&asked)))
    }

    fn confirm_filters(&self, plan: &mut Plan) -> Result<(), Diagnostic> {
        let spec = self.spec();
        let written = spec.filters.iter().zip(&self.definition.filters);
        for (filter, (usage, source)) in plan.filters.iter_mut().zip(written) {
            let watches = plan.watches.iter().zip(&filter.applies);
            let shown =
                watches.filter_map(|(it, applies)| applies.then_some((it, &*filter.fields)));
            (filter.launch, _) = confirm(&filter.launch, usage, source, shown)?;
        }
        Ok(())
    }
}
