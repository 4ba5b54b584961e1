//! Combines the watches that a plugin asks for with the operator's, within the grants.

use std::collections::BTreeSet;

use super::request::{Request, finalizer_on_lookup, parse_fields};
use super::{Definition, InitAnswer, WantedWatch};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Origin};
use crate::base::{limits, text};
use crate::config::{self, Spec};
use crate::grant::watch::{WatchGrant, grant_for};
use crate::grant::{DefinedIn, Grants, Missing, Namespaces, Resolver, secrets};
use crate::model::FieldPath;

impl From<&config::Watch> for WantedWatch {
    fn from(watch: &config::Watch) -> Self {
        Self {
            kind: watch.kind.clone(),
            api_version: watch.api_version.clone(),
            name: None,
            namespaces: watch.namespaces.clone(),
            namespace_selector: watch.namespace_selector.clone(),
            label_selector: watch.label_selector.clone(),
            field_selector: watch.field_selector.clone(),
            fields: watch.fields.clone(),
            optional: false,
            lookup: watch.lookup,
            stable_digests: false,
            finalizer: watch.finalizer.clone(),
            owner: None,
        }
    }
}

/// The kind itself, or else the first of `KIND-2`, `KIND-3` and so on that is not `taken`.
pub fn free_name(kind: &str, taken: &BTreeSet<String>) -> String {
    let mut name = kind.to_owned();
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = format!("{kind}-{number}");
    }
    name
}

/// The index of the watch that `watch` names as its `owner`. An error ends a sentence about the plugin.
fn owner_of(watch: &WantedWatch, answer: &InitAnswer) -> Result<Option<usize>, String> {
    let Some(owner) = &watch.owner else {
        return Ok(None);
    };
    let index = answer.watches.iter().position(|it| it.name() == owner);
    let fault = match index {
        None => "and has no such watch",
        Some(index) if answer.watches[index].lookup => "which is a lookup watch and gets no events",
        // No state remembers the objects, so only a reconciler makes up for what they did while no host ran.
        Some(_) if watch.lookup && !answer.reconciles => {
            "in a lookup watch, which only a plugin that `reconciles` may"
        }
        Some(_) => return Ok(index),
    };
    Err(format!(
        "names {:?} as an `owner`, {fault}",
        text::message(owner)
    ))
}

/// The plugin's watches, then those that the operator adds. A `watch` entry of a kind that the
/// plugin watches narrows that watch instead. With `lookup`, it narrows only a lookup watch.
pub fn requests(
    definition: &Definition,
    answer: &InitAnswer,
    resolver: &Resolver<'_>,
) -> Result<Vec<Request>, Diagnostics> {
    let spec = &definition.spec;
    let mut errors = Diagnostics::default();
    // What the plugin asks for comes from its settings, so errors point there, and at no key in them.
    let settings = spec.handler.settings.without_node();

    let mut of_plugin = Vec::new();
    let mut names = BTreeSet::new();
    for watch in &answer.watches {
        let Some(mut request) = errors.collect(Request::new(watch, settings.clone(), resolver))
        else {
            continue;
        };
        match owner_of(watch, answer) {
            Ok(owner) => request.owner = owner,
            Err(fault) => {
                let plugin = &definition.handler;
                errors.push(spec.origin.error(format!("the plugin {plugin} {fault}")));
            }
        }
        request.narrow_by_flags(&spec.narrowing, resolver, &mut errors);
        if !names.insert(request.name.clone()) {
            let (plugin, name) = (&definition.handler, &request.name);
            errors.push(spec.origin.error(format!(
                "the plugin {plugin} has two watches named {name:?}"
            )));
        }
        of_plugin.push(request);
    }
    let default_fields = errors
        .collect(parse_fields(&answer.fields, &settings))
        .flatten();

    let mut added = Vec::new();
    let mut narrowed = BTreeSet::new();
    for (index, watch) in spec.config.watch.iter().enumerate() {
        let origin = spec.origin.get("watch").get(index);
        let Some(mut entry) = errors.collect(Request::new(&watch.into(), origin, resolver)) else {
            continue;
        };
        // As in kubectl, `-n` is passed over for a kind that has no namespaces.
        if spec.defined_in != DefinedIn::Flags {
            entry.check_narrowing(watch, &mut errors);
        }
        entry.named_fields = entry.fields.iter().flat_map(FieldPath::all_of).collect();
        entry.has_named_namespaces = watch.namespaces.is_some();
        let mut same_kind: Vec<_> = of_plugin
            .iter_mut()
            .filter(|request| request.resource.is(&entry.resource))
            .collect();
        if same_kind.is_empty() {
            entry.name = free_name(&entry.resource.kind, &names);
            entry.fields = entry.fields.or_else(|| default_fields.clone());
            names.insert(entry.name.clone());
            errors.check(check_is_its_kind(&entry, answer));
            added.push(entry);
            continue;
        }
        let kind = &entry.resource.kind;
        same_kind.retain(|request| request.lookup || !entry.lookup);
        if same_kind.is_empty() {
            let message = format!("the plugin needs the events of its watch of {kind}");
            let help = "leave out `lookup`; the plugin can read that watch as it is".to_owned();
            errors.push(entry.origin.get("lookup").error(message).help(help));
        } else if !entry.lookup && watch.finalizer.is_some() && same_kind.iter().all(|it| it.lookup)
        {
            errors.push(finalizer_on_lookup(kind, &entry.origin));
        }
        if !narrowed.insert((entry.resource.clone(), entry.lookup)) {
            errors.push(entry.origin.error(format!(
                "the plugin's watch of {kind} is narrowed twice; use one entry"
            )));
        }
        for request in same_kind {
            errors.check(request.narrow_by_entry(&entry));
        }
    }
    let asked_by_plugin = of_plugin.len();
    of_plugin.extend(added);
    // A watch that was refused would have shifted the indices of owners.
    errors.into_result(())?;
    if let Some(tenant) = spec.tenant() {
        keep_at_home(&mut of_plugin, asked_by_plugin, &tenant.namespace);
    }
    narrow_to_owners(&mut of_plugin)?;
    Ok(of_plugin)
}

/// In a Pipeline object, a watch that names no namespaces is of the Pipeline's own. But what the plugin reads
/// for the sake of its main watches is watched where those are, or it would take objects there to be absent.
/// The first `asked_by_plugin` are the plugin's.
fn keep_at_home(requests: &mut [Request], asked_by_plugin: usize, namespace: &str) {
    let home = Namespaces::Only([namespace.to_owned()].into());
    let mut of_main_watches = Namespaces::Only([].into());
    for (index, request) in requests.iter_mut().enumerate() {
        if request.is_everywhere_by_default() && (request.is_main() || index >= asked_by_plugin) {
            request.namespaces = home.clone();
        }
        if request.is_main() && request.resource.namespaced {
            of_main_watches.unite(&request.namespaces);
        }
    }
    if of_main_watches.is_empty() {
        // The objects that a Node or a Namespace has to do with may be anywhere.
        let is_about_cluster = requests.iter().any(Request::is_main);
        of_main_watches = if is_about_cluster {
            Namespaces::All
        } else {
            home
        };
    }
    for request in requests {
        if request.is_everywhere_by_default() {
            request.namespaces = of_main_watches.clone();
        }
    }
}

/// A reconciler that names its kinds would take an object of another for one of those. Its delete would
/// then clean up after the object of the same name.
fn check_is_its_kind(added: &Request, answer: &InitAnswer) -> Result<(), Diagnostic> {
    let own = answer.watches.iter().find(|watch| !watch.lookup);
    let is_foreign = answer.reconciles && !added.lookup && !answer.expects.contains(&added.name);
    let Some(own) = own.filter(|_| is_foreign) else {
        return Ok(());
    };
    let (own, kind) = (text::message(&own.kind), &added.resource.kind);
    let message = format!("the plugin reconciles {own}, and would take each {kind} for one");
    let help = "leave this watch out, or give it `lookup: true` if the plugin reads it".to_owned();
    Err(added.origin.error(message).help(help))
}

/// An object is in the namespace of its owner, so it need not be watched in any other.
fn narrow_to_owners(requests: &mut [Request]) -> Result<(), Diagnostic> {
    for index in 0..requests.len() {
        if let Some(owner) = requests[index].owner
            && requests[index].resource.namespaced
        {
            let Request {
                namespaces, origin, ..
            } = &requests[owner];
            let (namespaces, origin) = (namespaces.clone(), origin.clone());
            requests[index].narrow_namespaces(&namespaces, &origin)?;
            let labels = requests[owner].namespace_labels.clone();
            requests[index].namespace_labels.and(&labels);
        }
    }
    Ok(())
}

/// Refuses settings that name a watch which the pipeline does not have.
pub fn check_expected(
    spec: &Spec,
    answer: &InitAnswer,
    requests: &[Request],
) -> Result<(), Diagnostic> {
    let names = Vec::from_iter(requests.iter().map(|request| request.name.as_str()));
    let mut expected = answer.expects.iter();
    let Some(name) = expected.find(|name| !names.contains(&name.as_str())) else {
        return Ok(());
    };
    let settings = &spec.handler.settings;
    let error = settings.error(format!(
        "`config` names the watch {name:?}, and there is none"
    ));
    Err(error.help(format!("the watches are named {}", names.join(", "))))
}

/// Keeps the watches within the grants and the limits.
pub fn confine(
    requests: &mut [Request],
    grants: &Grants,
    spec: &Spec,
    warnings: &mut Diagnostics,
) -> Result<(), Diagnostics> {
    let name = &spec.name;
    if requests.iter().all(|it| it.applied) {
        let error = spec
            .origin
            .error(format!("pipeline {name:?} has no kind to watch"));
        let help = match spec.defined_in {
            DefinedIn::Object => "add `watch: [{ kind: KIND }]`",
            _ => "add `watch: [{ kind: KIND }]`, or give `--kind KIND`",
        };
        return Err(error.help(help.to_owned()).into());
    }
    if requests.iter().all(|it| it.lookup) && spec.config.watch.iter().any(|it| it.lookup) {
        let message =
            format!("pipeline {name:?} has only lookup watches, so its plugin gets no events");
        warnings.push(spec.origin.get("watch").error(message));
    }
    let mut errors = Diagnostics::default();
    let whole_grant = grant_for(requests.iter().map(|it| (&it.resource, &it.namespaces)));
    let deny = |mut missing: Missing, origin: &Origin| {
        if !matches!(grants.watch, WatchGrant::AnyKindIn { .. }) {
            return grants.grantee.needs(&missing, origin);
        }
        // A first `allow.watch` takes the place of all that a dropped file may read without one.
        missing.yaml.clone_from(&whole_grant);
        let help = grants.grantee.help(&missing);
        let help = format!("{help}, or give `-n NS` or `-A` beside --plugin-dir");
        grants.grantee.needs(&missing, origin).help(help)
    };
    // They are counted apart, so that a plugin that gains optional watches still fits.
    let (mut required_feeds, mut optional_feeds) = (0, 0);
    for Request {
        resource,
        namespaces,
        optional,
        applied,
        fields,
        origin,
        ..
    } in requests
    {
        let secret_fields = fields.as_ref().filter(|_| resource.is_secret());
        if let Err(error) = secrets::check_watch(grants, resource, origin) {
            errors.push(error);
        } else if let Some(fields) = secret_fields
            && let Err(error) = secrets::check_fields(grants, fields, origin)
        {
            errors.push(error);
        } else if *applied {
            // If it were narrowed, objects elsewhere would be made and never cleaned up.
            if let Err(missing) = grants.watch.check(resource, namespaces) {
                errors.push(deny(missing, origin));
            }
        } else if let Err(missing) = grants.watch.confine(resource, namespaces) {
            let mut denial = deny(missing, origin);
            if *optional {
                namespaces.intersect(&grants.watch.namespaces_of(resource));
                denial.message = format!(
                    "the optional watch of {} counts as empty where `allow.watch` does not cover it",
                    resource.kind
                );
                warnings.push(denial);
            } else {
                errors.push(denial);
            }
        }
        if *optional {
            optional_feeds += namespaces.scopes().len();
        } else {
            required_feeds += namespaces.scopes().len();
        }
    }
    if required_feeds.max(optional_feeds) > limits::WATCHES_PER_PIPELINE {
        let limit = limits::WATCHES_PER_PIPELINE;
        errors.push(spec.origin.error(format!(
            "pipeline {name:?} is over the limit of {limit} watches"
        )));
    }
    errors.into_result(())
}
