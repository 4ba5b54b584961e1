//! Combines the watches that a plugin asks for with the operator's, within the grants.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Draft, Kinds, WantedWatch, kind_ref};
use crate::config::{self, Diagnostic, Diagnostics, KindGrant, Origin, Secrets};
use crate::effect::ApplyGrant;
use crate::limits;
use crate::projection::Fields;
use crate::source::{Feed, Lookup, Resource, Selectors, is_dns_name};

/// `None` is all of them.
type Namespaces = Option<BTreeSet<String>>;

pub struct PlannedWatch {
    pub name: String,
    pub resource: Resource,
    /// The kind as it was written.
    pub(super) spelling: String,
    /// One per namespace, or one for all.
    pub feeds: Vec<Feed>,
    /// The handler's.
    pub fields: Arc<Fields>,
    /// The handler's and the filters'.
    pub cached: Arc<Fields>,
}

struct Request {
    name: String,
    resource: Resource,
    spelling: String,
    namespaces: Namespaces,
    selectors: Selectors,
    fields: Option<Fields>,
    origin: Origin,
}

fn intersect(ours: &mut Namespaces, theirs: &Namespaces) {
    match (&mut *ours, theirs) {
        (Some(ours), Some(theirs)) => ours.retain(|namespace| theirs.contains(namespace)),
        (None, _) => ours.clone_from(theirs),
        (Some(_), None) => {}
    }
}

const SET_NAMESPACES: &str = "set the namespaces in the plugin's own settings";

impl Request {
    /// A watch of nothing would pass for an empty cluster, and wipe the output.
    fn narrow(&mut self, namespaces: &Namespaces, origin: &Origin) -> Result<(), Diagnostic> {
        let own = Vec::from_iter(self.namespaces.iter().flatten().cloned()).join(", ");
        intersect(&mut self.namespaces, namespaces);
        if !self.namespaces.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(());
        }
        let message = format!(
            "these namespaces have none in common with those in which the plugin watches {}: {own}",
            self.resource.kind
        );
        Err(origin.error(message).help(SET_NAMESPACES.to_owned()))
    }
}

pub(super) struct Planner<'a> {
    pub draft: &'a Draft,
    pub kinds: &'a Kinds,
}

impl Planner<'_> {
    fn resource(
        &self,
        api_version: &Option<String>,
        kind: &str,
        origin: &Origin,
    ) -> Result<Resource, Diagnostic> {
        let (wanted, origin) = (kind_ref(api_version, kind), origin.get("kind"));
        wanted.check().map_err(|why| origin.error(why))?;
        match self
            .kinds
            .get(&wanted)
            .cloned()
            .unwrap_or_else(|| Lookup::unknown(&wanted))
        {
            Lookup::Found(resource) => Ok(resource),
            Lookup::Later(message) => Err(origin.error(message)),
            Lookup::Unknown { message, help } => Err(origin.error(message).help(help)),
        }
    }

    fn namespaces(&self, names: &[String], origin: &Origin) -> Result<Namespaces, Diagnostic> {
        if names.iter().any(|name| name == "*") {
            return Ok(None);
        }
        let resolve = |name: &String| match if name == "." {
            &self.draft.namespace
        } else {
            name
        } {
            name if is_dns_name(name) && !name.contains('.') => Ok(name.clone()),
            name => Err(origin
                .get("namespaces")
                .error(format!("{name:?} is not the name of a namespace"))),
        };
        names
            .iter()
            .map(resolve)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    /// `allow.apply` or `allow.watch`. `default` stands in for a missing `namespaces`.
    pub fn grants(
        &self,
        key: &str,
        grants: &[KindGrant],
        default: Option<&str>,
    ) -> Result<Vec<ApplyGrant>, Diagnostics> {
        let default = [default.unwrap_or("*").to_owned()];
        let resolve = |(index, grant): (usize, &KindGrant)| {
            let origin = self.draft.spec.origin.get("allow").get(key).get(index);
            let resource = self.resource(&grant.api_version, &grant.kind, &origin)?;
            let namespaces =
                self.namespaces(grant.namespaces.as_deref().unwrap_or(&default), &origin)?;
            if !resource.namespaced && namespaces.is_some() && grant.namespaces.is_some() {
                let message = format!(
                    "a {} is in no namespace, so this would grant all of them",
                    resource.kind
                );
                return Err(origin
                    .get("namespaces")
                    .error(message)
                    .help("leave out `namespaces`".to_owned())
                    .into());
            }
            let namespaces = namespaces.filter(|_| resource.namespaced);
            Ok(ApplyGrant {
                resource,
                namespaces,
            })
        };
        grants.iter().enumerate().map(resolve).collect()
    }

    fn request(&self, watch: &WantedWatch, origin: Origin) -> Result<Request, Diagnostics> {
        let mut errors = Diagnostics::default();
        let resource = errors.take(self.resource(&watch.api_version, &watch.kind, &origin));
        let named = watch
            .namespaces
            .as_deref()
            .filter(|names| !names.is_empty());
        let namespaces = errors
            .take(named.map_or(Ok(None), |names| self.namespaces(names, &origin)))
            .flatten();
        let mut selectors = Selectors::default();
        errors.take(
            selectors
                .add_labels(watch.label_selector.as_deref().unwrap_or(""))
                .map_err(|why| origin.get("labelSelector").error(why)),
        );
        let added = selectors.add_fields(
            watch.field_selector.as_deref().unwrap_or(""),
            resource.as_ref(),
        );
        errors.take(added.map_err(|why| origin.get("fieldSelector").error(why)));
        let fields = errors
            .take(
                watch
                    .fields
                    .as_ref()
                    .map(Fields::parse)
                    .transpose()
                    .map_err(|why| origin.get("fields").error(why)),
            )
            .flatten();
        let Some(resource) = resource else {
            return Err(errors);
        };
        let (name, namespaces) = (
            watch.name.clone().unwrap_or_else(|| watch.kind.clone()),
            namespaces.filter(|_| resource.namespaced),
        );
        errors.or(Request {
            name,
            resource,
            spelling: watch.kind.clone(),
            namespaces,
            selectors,
            fields,
            origin,
        })
    }

    fn of_operator(&self, index: usize, watch: &config::Watch) -> Result<Request, Diagnostics> {
        let config::Watch {
            api_version,
            kind,
            namespaces,
            label_selector,
            field_selector,
            fields,
            ..
        } = watch.clone();
        let wanted = WantedWatch {
            api_version,
            kind,
            namespaces,
            label_selector,
            field_selector,
            fields,
            name: None,
        };
        self.request(&wanted, self.draft.spec.origin.get("watch").get(index))
    }

    fn requests(&self) -> Result<Vec<Request>, Diagnostics> {
        let Draft { spec, wants, .. } = self.draft;
        let mut errors = Diagnostics::default();
        // What the plugin asks for comes from its settings, so that is where errors point.
        let settings = spec.handler.settings.get("");
        let mut requests: Vec<_> = wants
            .watches
            .iter()
            .filter_map(|watch| errors.take(self.request(watch, settings.clone())))
            .collect();
        let of_plugin = requests.len();
        let (namespace, selector) = &spec.narrowing;
        for request in &mut requests {
            if request.resource.namespaced && namespace.is_some() {
                let given = errors.take(self.namespaces(namespace.as_slice(), &settings));
                errors.check(request.narrow(&given.flatten(), &settings));
            }
            if spec.all_namespaces && request.namespaces.is_some() {
                let message = format!(
                    "the plugin names its own namespaces for {}, and -A cannot widen them",
                    request.resource.kind
                );
                errors.push(settings.error(message).help(SET_NAMESPACES.to_owned()));
            }
            errors.take(
                request
                    .selectors
                    .add_labels(selector.as_deref().unwrap_or(""))
                    .map_err(|why| settings.error(why)),
            );
        }
        let mut names = BTreeSet::new();
        if let Some(twice) = requests
            .iter()
            .find(|request| !names.insert(request.name.clone()))
        {
            errors.push(spec.origin.error(format!(
                "the plugin {} has two watches named {:?}",
                spec.handler.source, twice.name
            )));
        }
        let default_fields = errors
            .take(
                wants
                    .fields
                    .as_ref()
                    .map(Fields::parse)
                    .transpose()
                    .map_err(|why| settings.error(why)),
            )
            .flatten();

        let mut narrowed: Vec<Resource> = Vec::new();
        for (index, watch) in spec.config.watch.iter().enumerate() {
            let Some(mut entry) = errors.take(self.of_operator(index, watch)) else {
                continue;
            };
            let mut same: Vec<_> = requests[..of_plugin]
                .iter_mut()
                .filter(|request| request.resource.is(&entry.resource))
                .collect();
            if same.is_empty() {
                let numbered = (2..).map(|number| format!("{}-{number}", entry.resource.kind));
                entry.name = [entry.resource.kind.clone()]
                    .into_iter()
                    .chain(numbered)
                    .find(|name| names.insert(name.clone()))
                    .unwrap_or_default();
                entry.fields = entry.fields.or_else(|| default_fields.clone());
                requests.push(entry);
                continue;
            }
            if narrowed.contains(&entry.resource) {
                errors.push(entry.origin.error(format!(
                    "the plugin's watch of {} is narrowed twice; use one entry",
                    entry.resource.kind
                )));
            }
            for request in &mut same {
                errors.check(request.narrow(&entry.namespaces, &entry.origin.get("namespaces")));
                request.selectors.and(&entry.selectors);
                request.fields = request.fields.take().map(|own| {
                    entry
                        .fields
                        .as_ref()
                        .map_or_else(|| own.clone(), |more| own.union(more))
                });
            }
            narrowed.push(entry.resource);
        }
        errors.or(requests)
    }

    /// Narrows a request for all namespaces to the granted ones, and refuses any other excess.
    fn confine(
        &self,
        request: &mut Request,
        grants: Option<&[ApplyGrant]>,
    ) -> Result<(), Diagnostic> {
        let spec = &self.draft.spec;
        if request.resource.is_secret() && spec.config.allow.secrets.is_none() {
            let help = format!(
                "{}, or `secrets: values`",
                spec.grant_line("secrets: redacted")
            );
            return Err(request
                .origin
                .error(format!("pipeline {:?} needs to watch Secrets", spec.name))
                .help(help));
        }
        let Some(grants) = grants else { return Ok(()) };
        let of_kind = grants
            .iter()
            .filter(|grant| grant.resource.is(&request.resource));
        let granted: Namespaces = of_kind
            .map(|grant| grant.namespaces.clone())
            .collect::<Option<Vec<_>>>()
            .map(|sets| sets.into_iter().flatten().collect());
        let Some(granted) = granted else {
            return Ok(());
        };
        let outside: Vec<_> = request
            .namespaces
            .iter()
            .flatten()
            .filter(|namespace| !granted.contains(*namespace))
            .cloned()
            .collect();
        if granted.is_empty() || !outside.is_empty() {
            let kind = &request.resource.kind;
            let entry = if outside.is_empty() {
                format!("{{ kind: {kind} }}")
            } else {
                format!("{{ kind: {kind}, namespaces: [{}] }}", outside.join(", "))
            };
            let message = format!(
                "pipeline {:?} needs to watch {kind}, which `allow.watch` does not cover",
                spec.name
            );
            return Err(request
                .origin
                .error(message)
                .help(spec.grant_line(&format!("watch: [{entry}]"))));
        }
        intersect(&mut request.namespaces, &Some(granted));
        Ok(())
    }

    pub fn watches(&self) -> Result<Vec<PlannedWatch>, Diagnostics> {
        let spec = &self.draft.spec;
        let allow = &spec.config.allow;
        let grants = allow
            .watch
            .as_ref()
            .map(|grants| self.grants("watch", grants, None))
            .transpose()?;
        let mut requests = self.requests()?;
        let mut errors = Diagnostics::default();
        requests
            .iter_mut()
            .for_each(|request| errors.check(self.confine(request, grants.as_deref())));
        if requests.is_empty() {
            let help = "add `watch: [{ kind: KIND }]`, or give `--kind KIND`".to_owned();
            errors.push(
                spec.origin
                    .error(format!("pipeline {:?} has no kind to watch", spec.name))
                    .help(help),
            );
        }
        let plan = |request: Request| {
            let redacted = request.resource.is_secret() && allow.secrets != Some(Secrets::Values);
            let namespaces: Vec<_> = request
                .namespaces
                .map_or_else(|| vec![None], |names| names.into_iter().map(Some).collect());
            let feed = |namespace| Feed {
                resource: request.resource.clone(),
                namespace,
                selectors: request.selectors.clone(),
                redacted,
            };
            let (feeds, fields) = (
                namespaces.into_iter().map(feed).collect(),
                Arc::new(request.fields.unwrap_or_else(Fields::whole)),
            );
            PlannedWatch {
                name: request.name,
                resource: request.resource,
                spelling: request.spelling,
                feeds,
                cached: fields.clone(),
                fields,
            }
        };
        let watches: Vec<_> = requests.into_iter().map(plan).collect();
        if watches
            .iter()
            .map(|watch| watch.feeds.len().max(1))
            .sum::<usize>()
            > limits::WATCHES_PER_PIPELINE
        {
            errors.push(spec.origin.error(format!(
                "pipeline {:?} is over the limit of {} watches",
                spec.name,
                limits::WATCHES_PER_PIPELINE
            )));
        }
        errors.or(watches)
    }
}
