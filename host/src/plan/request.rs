//! One watch on its way into a plan: checked, and then narrowed by flags, entries and owners.

use std::sync::Arc;

use super::{PlannedWatch, WantedWatch};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::text;
use crate::cluster::CacheRequest;
use crate::config::{self, Scope};
use crate::engine::cache::CREATION_TIME;
use crate::grant::{Grants, Namespaces, Resolver};
use crate::model::{
    Feed, FieldPath, Fields, KindRef, Resource, Selectable, Selectors, is_qualified_name,
};

const SET_NAMESPACES: &str = "set the namespaces in the plugin's own settings";

/// One watch, with its kind and its namespaces looked up.
pub struct Request {
    pub name: String,
    pub resource: Resource,
    kind_as_written: KindRef,
    pub optional: bool,
    pub lookup: bool,
    stable_digests: bool,
    pub finalizer: Option<String>,
    /// The index of the watch of its objects' owners.
    pub owner: Option<usize>,
    /// The host has added it, to show what the pipeline has applied.
    pub applied: bool,
    pub namespaces: Namespaces,
    /// An entry of `watch` has `namespaces` for it.
    pub has_named_namespaces: bool,
    /// Those of `namespaces` that it watches at any moment have these labels.
    pub namespace_labels: Selectors,
    selectors: Selectors,
    /// `None` for the whole object.
    pub fields: Option<Fields>,
    /// The fields that the operator has named for it.
    pub named_fields: Vec<FieldPath>,
    /// Where errors about it point.
    pub origin: Origin,
}

pub fn parse_fields(
    paths: &Option<Vec<String>>,
    origin: &Origin,
) -> Result<Option<Fields>, Diagnostic> {
    paths
        .as_ref()
        .map(Fields::parse)
        .transpose()
        .map_err(|why| origin.error(why))
}

pub fn finalizer_on_lookup(kind: &str, origin: &Origin) -> Diagnostic {
    let message = format!(
        "a lookup watch gives no `deleted`, so a finalizer would never come off a {}",
        text::message(kind)
    );
    let error = origin.get("finalizer").error(message);
    error.help("leave out `finalizer`".to_owned())
}

impl Request {
    pub fn new(
        watch: &WantedWatch,
        origin: Origin,
        resolver: &Resolver<'_>,
    ) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let kind = KindRef::new(&watch.api_version, &watch.kind);
        let resource = errors.collect(resolver.resource(&kind, &origin));
        let namespaces = match watch.namespaces.as_deref() {
            None | Some([]) => None,
            Some(names) => errors.collect(resolver.namespaces(names, &origin)),
        };
        let mut selectors = Selectors::default();
        if let Err(why) = selectors.add_labels(watch.label_selector.as_deref().unwrap_or("")) {
            errors.push(origin.get("labelSelector").error(why));
        }
        let mut namespace_labels = Selectors::default();
        if let Err(why) =
            namespace_labels.add_labels(watch.namespace_selector.as_deref().unwrap_or(""))
        {
            errors.push(origin.get("namespaceSelector").error(why));
        }
        if let Some(resource) = resource.as_ref().filter(|it| !it.namespaced) {
            let labels = std::mem::take(&mut namespace_labels);
            if resource.is_namespace() {
                selectors.and(&labels);
            }
        }
        let field_selector = watch.field_selector.as_deref().unwrap_or("");
        let selector_origin = origin.get("fieldSelector");
        if let Err(why) = selectors.add_fields(field_selector) {
            errors.push(selector_origin.error(why));
        }
        for verdict in resource
            .iter()
            .flat_map(|it| Selectable::of_each(&selectors, it))
        {
            if let Selectable::No(why) = verdict {
                let message = format!("bad field selector {field_selector:?}: {why}");
                errors.push(selector_origin.error(message));
            }
        }
        if let Some(name) = watch.finalizer.as_ref().filter(|it| !is_qualified_name(it)) {
            let message = format!(
                "{:?} cannot be the name of a finalizer",
                text::message(name)
            );
            let help = "write a domain of yours and a word, as in example.com/cleanup";
            errors.push(origin.get("finalizer").error(message).help(help.to_owned()));
        }
        if watch.lookup && watch.finalizer.is_some() {
            errors.push(finalizer_on_lookup(&watch.kind, &origin));
        }
        let is_of_secrets = resource.as_ref().is_none_or(Resource::is_secret);
        if watch.stable_digests && !(watch.lookup && is_of_secrets) {
            let message = "the plugin asks for `stableDigests`, which only a lookup watch of Secrets can have";
            errors.push(origin.error(message.to_owned()));
        }
        let fields = errors.collect(parse_fields(&watch.fields, &origin.get("fields")));
        let (Some(resource), Some(fields)) = (resource, fields) else {
            return Err(errors);
        };
        errors.into_result(Self {
            name: watch.name().to_owned(),
            namespaces: namespaces
                .filter(|_| resource.namespaced)
                .unwrap_or(Namespaces::All),
            resource,
            kind_as_written: kind,
            optional: watch.optional,
            lookup: watch.lookup,
            stable_digests: watch.stable_digests,
            finalizer: watch.finalizer.clone(),
            owner: None,
            applied: false,
            has_named_namespaces: false,
            named_fields: Vec::new(),
            namespace_labels,
            selectors,
            fields,
            origin,
        })
    }

    /// Refuses the keys of the operator's `entry` that look as if they narrow this watch, and do not.
    pub fn check_narrowing(&self, entry: &config::Watch, errors: &mut Diagnostics) {
        let Resource {
            kind, namespaced, ..
        } = &self.resource;
        let mut refuse = |key: &str, why: &str, instead: &str| {
            let message = format!("{why}, so `{key}` narrows nothing");
            let help = format!("leave out `{key}` to watch every {kind}, or {instead}");
            errors.push(self.origin.get(key).error(message).help(help));
        };
        let no_namespace = format!("{} is in no namespace", text::one(kind));
        let select = "choose among them with `labelSelector` or `fieldSelector`";
        match entry.namespaces.as_deref() {
            Some([]) if *namespaced => refuse("namespaces", "the list is empty", "name some"),
            Some(names) if !namespaced && names.iter().any(|name| name != "*") => {
                refuse("namespaces", &no_namespace, select);
            }
            _ => {}
        }
        match entry.namespace_selector.as_deref().map(str::trim) {
            Some("") => refuse("namespaceSelector", "the selector is empty", "name a label"),
            Some(_) if !namespaced && !self.resource.is_namespace() => {
                refuse("namespaceSelector", &no_namespace, select);
            }
            _ => {}
        }
    }

    /// Refuses to leave no namespace: a watch of nothing would pass for an empty cluster, and wipe
    /// the output.
    pub fn narrow_namespaces(
        &mut self,
        namespaces: &Namespaces,
        origin: &Origin,
    ) -> Result<(), Diagnostic> {
        let own = self.namespaces.names().join(", ");
        self.namespaces.intersect(namespaces);
        if !self.namespaces.is_empty() || self.optional {
            return Ok(());
        }
        let message = format!(
            "these namespaces have none in common with those in which the plugin watches {}: {own}",
            self.resource.kind
        );
        Err(origin.error(message).help(SET_NAMESPACES.to_owned()))
    }

    /// Applies `-n`, `-A` and `-l` to a watch of the plugin. The labels are those of the objects
    /// that the plugin is about, so they do not narrow an optional, lookup or owned watch. Where the plugin
    /// says in which namespaces it looks things up, that stands.
    pub fn narrow_by_flags(
        &mut self,
        flags: &Scope,
        resolver: &Resolver<'_>,
        errors: &mut Diagnostics,
    ) {
        let origin = self.origin.clone();
        if self.lookup && matches!(self.namespaces, Namespaces::Only(_)) {
            return;
        }
        if self.resource.namespaced
            && flags.namespace.is_some()
            && let Some(given) =
                errors.collect(resolver.namespaces(flags.namespace.as_slice(), &origin))
        {
            errors.check(self.narrow_namespaces(&given, &origin));
        }
        if self.optional || self.lookup || self.owner.is_some() {
            return;
        }
        if flags.all_namespaces && matches!(self.namespaces, Namespaces::Only(_)) {
            let kind = &self.resource.kind;
            let message =
                format!("the plugin names its own namespaces for {kind}, and -A cannot widen them");
            errors.push(origin.error(message).help(SET_NAMESPACES.to_owned()));
        }
        if let Err(why) = self
            .selectors
            .add_labels(flags.selector.as_deref().unwrap_or(""))
        {
            errors.push(origin.error(why));
        }
    }

    /// Applies the operator's `watch` entry to a watch of the plugin. Its fields are added, and its
    /// finalizer takes the place of the plugin's.
    pub fn narrow_by_entry(&mut self, entry: &Request) -> Result<(), Diagnostic> {
        self.selectors.and(&entry.selectors);
        self.has_named_namespaces |= entry.has_named_namespaces;
        self.namespace_labels.and(&entry.namespace_labels);
        if !self.lookup {
            self.finalizer = entry.finalizer.clone().or(self.finalizer.take());
        }
        self.named_fields.extend(entry.named_fields.iter().cloned());
        if let (Some(own), Some(more)) = (&self.fields, &entry.fields) {
            self.fields = Some(own.union(more));
        }
        self.narrow_namespaces(&entry.namespaces, &entry.origin.get("namespaces"))
    }

    /// Whether the plugin is about its objects, and does not only need them for others.
    pub fn is_main(&self) -> bool {
        !self.optional && !self.lookup && self.owner.is_none() && !self.applied
    }

    /// Whether it is of all namespaces only because nobody has chosen any.
    pub fn is_everywhere_by_default(&self) -> bool {
        self.resource.namespaced
            && matches!(self.namespaces, Namespaces::All)
            && self.namespace_labels.is_empty()
            && !self.has_named_namespaces
    }

    fn handler_fields(&self) -> Arc<Fields> {
        Arc::new(self.fields.clone().unwrap_or_else(Fields::whole))
    }

    pub fn watch(&self) -> PlannedWatch {
        PlannedWatch {
            name: self.name.clone(),
            resource: self.resource.clone(),
            kind_as_written: self.kind_as_written.clone(),
            namespaces: self.namespaces.clone(),
            optional: self.optional,
            lookup: self.lookup,
            stable_digests: self.stable_digests,
            finalizer: self.finalizer.clone(),
            owner: self.owner,
            applied: self.applied,
            fields: self.handler_fields(),
        }
    }

    pub fn cache(&self, grants: &Grants) -> CacheRequest {
        let feed = |namespace: Option<&str>| Feed {
            resource: self.resource.clone(),
            namespace: namespace.map(str::to_owned),
            selectors: self.selectors.clone(),
            redaction: grants.redaction_of(&self.resource),
            optional: self.optional,
            tenant: grants.grantee.tenant.clone(),
        };
        let feeds = self.namespaces.scopes().into_iter().map(feed).collect();
        let namespaces = (!self.namespace_labels.is_empty()).then(|| Feed {
            resource: Resource::guessed("v1", "Namespace", false),
            namespace: None,
            selectors: self.namespace_labels.clone(),
            redaction: None,
            optional: self.optional,
            tenant: grants.grantee.tenant.clone(),
        });
        let mut fields = self.handler_fields();
        if namespaces.is_some() {
            let creation_time = Fields::parse([CREATION_TIME]).expect("the path is valid");
            fields = Arc::new(fields.union(&creation_time));
        }
        CacheRequest {
            namespaces,
            ..CacheRequest::new(feeds, fields)
        }
    }
}
