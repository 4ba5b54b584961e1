//! From a pipeline's spec to what it will watch and may do, with every error found before it runs.
//!
//! A [`Draft`] has asked the plugins. A [`Plan`] has also had its kinds looked up.

mod asked;
mod assemble;
mod watches;

use std::collections::HashMap;
use std::sync::Arc;

pub use asked::{Description, Interview, WantedWatch, Wants, context};
pub use assemble::{Assembled, Mode, Services};
pub use watches::PlannedWatch;

use crate::config::{Diagnostic, Diagnostics, Origin, PluginUse, Secrets, Spec};
use crate::effect::ApplyGrant;
use crate::projection::Fields;
use crate::source::{KindRef, Lookup, Resource, builtin};
use crate::wasm::{Launch, World};

#[derive(Clone)]
pub struct Draft {
    pub spec: Spec,
    handler: Launch,
    wants: Wants,
    filters: Vec<(Launch, Arc<Fields>)>,
    /// The current namespace.
    namespace: String,
}

pub struct Plan {
    pub draft: Draft,
    pub watches: Vec<PlannedWatch>,
    /// For each filter, whether it applies to each watch.
    filtered: Vec<Vec<bool>>,
    pub apply: Vec<ApplyGrant>,
}

/// What each kind of a draft turned out to be.
pub type Kinds = HashMap<KindRef, Lookup>;

fn kind_ref(api_version: &Option<String>, kind: &str) -> KindRef {
    KindRef {
        api_version: api_version.clone().filter(|version| !version.is_empty()),
        kind: kind.to_owned(),
    }
}

/// Keeps what `fromEnv` and `fromFile` gave out of messages that quote settings.
fn scrub(mut errors: Diagnostics, secrets: &[String]) -> Diagnostics {
    for secret in secrets.iter().filter(|secret| secret.len() > 3) {
        let escaped = serde_json::Value::from(secret.as_str()).to_string();
        for error in &mut errors.0 {
            error.message = error
                .message
                .replace(secret, "(hidden)")
                .replace(escaped.trim_matches('"'), "(hidden)");
        }
    }
    errors
}

fn check_need(spec: &Spec, need: &str) -> Result<(), Diagnostic> {
    let allow = &spec.config.allow;
    let (granted, what, line) = match need.split_once(':').unwrap_or((need, "")) {
        ("dir", "") => (
            allow.dir.is_some() || spec.prints_files,
            "write files".to_owned(),
            "dir: ./out".to_owned(),
        ),
        ("xds", "") => (
            allow.xds,
            "publish address sets".to_owned(),
            "xds: true".to_owned(),
        ),
        ("http", "") => (
            !allow.http.is_empty(),
            "send requests".to_owned(),
            "http: { NAME: { url: URL } }".to_owned(),
        ),
        ("http", name) => (
            allow.http.contains_key(name),
            format!("send requests to {name:?}"),
            format!("http: {{ {name}: {{ url: URL }} }}"),
        ),
        ("apply", "") => (
            !allow.apply.is_empty(),
            "write objects".to_owned(),
            "apply: [{ kind: KIND, namespaces: [\"*\"] }]".to_owned(),
        ),
        ("secrets", "") => (
            allow.secrets.is_some(),
            "watch Secrets".to_owned(),
            "secrets: redacted".to_owned(),
        ),
        ("secrets", "values") => (
            allow.secrets == Some(Secrets::Values),
            "read the values of Secrets".to_owned(),
            "secrets: values".to_owned(),
        ),
        _ => {
            return Err(spec.origin.error(format!(
                "the plugin {} needs the grant {need:?}, which this host does not know",
                spec.handler.source
            )));
        }
    };
    if granted {
        Ok(())
    } else {
        Err(spec
            .origin
            .error(format!("pipeline {:?} needs to {what}", spec.name))
            .help(spec.grant_line(&line)))
    }
}

impl Draft {
    /// Blocks while it compiles.
    pub fn new(spec: Spec, services: &Services) -> Result<Self, Diagnostics> {
        let allow = &spec.config.allow;
        let context = context(
            &spec.name,
            &services.namespace,
            allow,
            allow.dir.is_some() || spec.prints_files,
        );
        let ask = |usage: &PluginUse, world: World| {
            let mut interview =
                Interview::begin(&services.engine, usage, spec.config.limits.into())?;
            if interview.plugin.world != world {
                let help = if world == World::Handler {
                    "list it under a pipeline's `filters`"
                } else {
                    "name it as a pipeline's `plugin`"
                };
                let message = format!(
                    "the plugin {} is a {}, and a {world} is needed here",
                    usage.source, interview.plugin.world
                );
                return Err(usage.origin.error(message).help(help.to_owned()).into());
            }
            // Before `init`, which may well fail for want of them.
            let mut errors = Diagnostics::default();
            interview
                .description
                .needs
                .iter()
                .for_each(|need| errors.check(check_need(&spec, need)));
            let (launch, wants) = errors.or(()).and_then(|()| interview.init(&context))?;
            let mut errors = Diagnostics::default();
            wants
                .needs
                .iter()
                .for_each(|need| errors.check(check_need(&spec, need)));
            errors.or((launch, wants))
        };

        let mut errors = Diagnostics::default();
        let handler = errors.take(ask(&spec.handler, World::Handler));
        let mut filters = Vec::new();
        for usage in &spec.filters {
            let Some((launch, wants)) = errors.take(ask(usage, World::Filter)) else {
                continue;
            };
            let fields = Fields::from_option(wants.fields.as_deref())
                .map_err(|why| usage.settings.error(why));
            filters.extend(errors.take(fields).map(|fields| (launch, Arc::new(fields))));
        }
        errors.take(services.check(&spec));
        match handler {
            Some((handler, wants)) if errors.0.is_empty() => Ok(Self {
                spec,
                handler,
                wants,
                filters,
                namespace: services.namespace.clone(),
            }),
            _ => Err(scrub(errors, &spec.secrets)),
        }
    }

    /// Every kind that must be looked up.
    pub fn kinds(&self) -> Vec<KindRef> {
        let mut kinds: Vec<_> = self
            .wants
            .watches
            .iter()
            .map(|watch| kind_ref(&watch.api_version, &watch.kind))
            .collect();
        let named = self.spec.config.kinds();
        kinds.extend(named.map(|entry| kind_ref(&entry.api_version, &entry.kind)));
        let mut seen = std::collections::HashSet::new();
        kinds.retain(|kind| kind.check().is_ok() && seen.insert(kind.clone()));
        kinds
    }

    /// Plans with no cluster to ask. `known` has what an input file shows.
    pub fn plan_offline(
        self,
        known: impl Fn(&KindRef) -> Option<Lookup>,
    ) -> Result<Plan, Diagnostics> {
        let declared = |wanted: &KindRef| {
            self.spec.config.kinds().find_map(|watch| {
                let mut resource = Resource::guessed(
                    watch.api_version.as_deref()?,
                    &watch.kind,
                    watch.namespaced.unwrap_or(true),
                );
                resource.plural = watch.resource.clone().unwrap_or(resource.plural);
                (wanted.matches(&resource, &[""; 0])
                    && (watch.resource.is_some() || !builtin::has_group(&resource.api_version)))
                .then_some(resource)
            })
        };
        let custom = |wanted: &KindRef| {
            let api_version = wanted
                .api_version
                .as_deref()
                .filter(|version| !builtin::has_group(version))?;
            Some(Resource::guessed(api_version, wanted.name(), true))
        };
        let look_up = |wanted: &KindRef| {
            let found = builtin::find(wanted)
                .map(Lookup::Found)
                .or_else(|| known(wanted));
            found
                .or_else(|| {
                    declared(wanted)
                        .or_else(|| custom(wanted))
                        .map(Lookup::Found)
                })
                .unwrap_or_else(|| Lookup::unknown(wanted))
        };
        let kinds = self
            .kinds()
            .into_iter()
            .map(|kind| (kind.clone(), look_up(&kind)))
            .collect();
        self.plan(&kinds)
    }

    pub fn plan(self, kinds: &Kinds) -> Result<Plan, Diagnostics> {
        let planner = watches::Planner {
            draft: &self,
            kinds,
        };
        let mut errors = Diagnostics::default();
        let apply = errors.take(planner.grants("apply", &self.spec.config.allow.apply, Some(".")));
        let watches = errors.take(planner.watches());
        let filtered = watches
            .as_ref()
            .and_then(|watches| errors.take(self.filtered(watches)));
        let (Some(apply), Some(mut watches), Some(filtered)) = (apply, watches, filtered) else {
            return Err(scrub(errors, &self.spec.secrets));
        };
        for ((_, fields), applies) in self.filters.iter().zip(&filtered) {
            for (watch, _) in watches
                .iter_mut()
                .zip(applies)
                .filter(|(_, applies)| **applies)
            {
                watch.cached = Arc::new(watch.cached.union(fields));
            }
        }
        Ok(Plan {
            draft: self,
            watches,
            filtered,
            apply,
        })
    }

    fn filtered(&self, watches: &[PlannedWatch]) -> Result<Vec<Vec<bool>>, Diagnostic> {
        let of_filter = |kinds: &Option<Vec<String>>, origin: Origin| {
            let mut applies = vec![kinds.is_none(); watches.len()];
            for (index, kind) in kinds.iter().flatten().enumerate() {
                let wanted = kind_ref(&None, kind);
                let known = builtin::find(&wanted);
                let is_it = |watch: &PlannedWatch| {
                    wanted.matches(&watch.resource, &[&watch.spelling])
                        || known
                            .as_ref()
                            .is_some_and(|known| known.is(&watch.resource))
                };
                if !watches.iter().any(is_it) {
                    return Err(origin.get(index).error(format!(
                        "the filter is for the kind {kind:?}, which this pipeline does not watch"
                    )));
                }
                applies
                    .iter_mut()
                    .zip(watches)
                    .for_each(|(applies, watch)| *applies |= is_it(watch));
            }
            Ok(applies)
        };
        let filters = self.spec.config.filters.iter().enumerate();
        filters
            .map(|(index, filter)| {
                of_filter(
                    &filter.kinds,
                    self.spec.origin.get("filters").get(index).get("kinds"),
                )
            })
            .collect()
    }
}

impl Plan {
    pub fn spec(&self) -> &Spec {
        &self.draft.spec
    }
}
