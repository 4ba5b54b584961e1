//! The Pipeline object that `manifests` proposes: what the user gave, completed with what its plugin asks for.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::inspection::confirm;
use super::kinds::Kinds;
use super::proposal::{grants_asked, lines_of_entries, lines_of_needs};
use super::request::Request;
use super::wanted::Write;
use super::{Definition, InitAnswer, Inspection, Plan, Planner, context, kinds, watches};
use crate::base::diagnostic::{Diagnostic, Diagnostics};
use crate::base::{text, yaml};
use crate::config::{PipelineEntry, SecretKey, Spec};
use crate::grant::{KindGrant, Namespaces, Resolver, UnmetNeed};
use crate::model::{Resource, Tenant, builtin};
use crate::plugin::Launch;

pub struct ObjectProposal {
    pub spec: Value,
    /// What a host would make of `spec`.
    pub plan: Plan,
    /// The plugin's CustomResourceDefinitions.
    pub crds: Vec<Value>,
    /// Where the user must put the URL of each `http` grant that the plugin asks for.
    pub urls: Vec<SecretKey>,
}

pub struct ObjectProposer<'a> {
    pub planner: &'a Planner,
    pub tenant: &'a Tenant,
    /// Whether the plugin is to work in all namespaces, and not only in the tenant's.
    pub is_everywhere: bool,
    /// A file of the keys that a plugin in a registry must be signed with.
    pub key: Option<&'a Path>,
}

/// `None` for a built-in kind, whose name is enough.
fn api_version(resource: &Resource) -> Option<String> {
    let is_built_in = builtin::by_kind(&resource.kind).as_ref() == Some(resource);
    (!is_built_in).then(|| resource.api_version.clone())
}

/// Gives `spec` an entry of all namespaces for each of the plugin's main watches that has no entry.
fn widen_watches(spec: &mut Value, requests: &[Request], checked: &Spec, resolver: &Resolver<'_>) {
    let mut covered = Vec::new();
    for entry in kinds::declared(&checked.config).take(checked.config.watch.len()) {
        covered.extend(resolver.resource(&entry.kind, &checked.origin));
    }
    let mut entries = spec["watch"].as_array().cloned().unwrap_or_default();
    for entry in &mut entries {
        if entry["namespaces"].is_null() {
            entry["namespaces"] = json!(["*"]);
        }
    }
    for Request { resource, .. } in requests.iter().filter(|it| it.is_main()) {
        if resource.namespaced && !covered.iter().any(|it| it.is(resource)) {
            let mut entry = json!({ "kind": resource.kind, "namespaces": ["*"] });
            if let Some(api_version) = api_version(resource) {
                entry["apiVersion"] = api_version.into();
            }
            entries.push(entry);
            covered.push(resource.clone());
        }
    }
    if !entries.is_empty() {
        spec["watch"] = entries.into();
    }
}

/// A plugin that needs `delete`, and names no kind for it, is taken to delete the objects that it is about.
fn name_kinds_to_delete(answer: &mut InitAnswer, requests: &[Request]) {
    if !answer.has_need("delete") || !answer.asked.delete.is_empty() {
        return;
    }
    for Request { resource, .. } in requests.iter().filter(|it| it.is_main()) {
        answer.asked.delete.push(KindGrant {
            api_version: Some(resource.api_version.clone()),
            kind: resource.kind.clone(),
            namespaces: None,
            resource: None,
            namespaced: None,
        });
    }
}

fn http_names(needs: &[String]) -> impl Iterator<Item = &str> {
    needs.iter().filter_map(|need| need.strip_prefix("http:"))
}

/// Refuses each of `needs` that is still unmet, since only the user can spell out its grant.
fn check_given(spec: &Spec, needs: &[String]) -> Result<(), Diagnostics> {
    let (grantee, mut errors) = (spec.grantee(), Diagnostics::default());
    for need in needs {
        if let Err(UnmetNeed::Missing(missing)) = spec.config.allow.check_need(need, &grantee)
            && !missing.is_of_machine
        {
            let help = format!(
                "the plugin does not tell the host more, so give the grant with `--spec '{{ allow: {{ {} }} }}'`, \
                 and fill in the words in capitals as the plugin's documentation says",
                missing.yaml
            );
            errors.push(grantee.needs(&missing, &spec.origin).help(help));
        }
    }
    errors.into_result(())
}

impl ObjectProposer<'_> {
    /// A key that `spec` has under `allow` stays as it is. Blocks while it pulls and compiles.
    pub fn propose(&self, mut spec: Value) -> Result<ObjectProposal, Diagnostics> {
        let given = self.define(&spec)?;
        let loader = &self.planner.loader;
        let pulls = given.pull_blocking(loader)?;
        let (usage, budget) = (&given.spec.handler, given.spec.config.limits.into());
        let mut inspection = Inspection::begin(loader, usage, &given.handler, &pulls, budget)?;
        let (grantee, allow) = (given.spec.grantee(), &given.spec.config.allow);
        let namespace = self.tenant.namespace.as_str();
        let (launch, answer) = inspection.init(&context(&grantee, namespace, allow))?;
        // The roles fit these bytes, and a tag may move.
        if let Some(artifact) = usage.in_registry().and_then(|it| pulls.get(&it.reference)) {
            let name = artifact
                .pulled
                .reference
                .split('@')
                .next()
                .unwrap_or_default();
            spec["plugin"] = format!("{name}@{}", artifact.pulled.digest).into();
        }

        let kinds = kinds::look_up_offline(&given.spec.config, &answer, |_| None);
        let resolver = self.resolver(&kinds);
        let requests = watches::requests(&given, &answer, &resolver)?;
        let is_of_cluster = |it: &&Request| it.is_main() && !it.resource.namespaced;
        if self.is_everywhere {
            widen_watches(&mut spec, &requests, &given.spec, &resolver);
        } else if let Some(request) = requests.iter().find(is_of_cluster) {
            let kind = text::one(&request.resource.kind);
            let message = format!(
                "{kind} is in no namespace, so the plugin needs rights in the whole cluster"
            );
            let help = "give -A to print those".to_owned();
            return Err(Diagnostic::new(message).help(help).into());
        }

        let (mut allow, needs) = self.grants(&self.define(&spec)?, &launch, answer)?;
        allow.extend(spec["allow"].as_object().cloned().unwrap_or_default());
        let urls = self.add_http_grants(&mut allow, &needs);
        if !allow.is_empty() {
            spec["allow"] = allow.into();
        }
        let definition = self.define(&spec)?;
        check_given(&definition.spec, &needs)?;
        Ok(ObjectProposal {
            plan: self.planner.plan_offline(definition, |_| None)?,
            spec,
            crds: inspection.description.crds.manifests,
            urls,
        })
    }

    fn define(&self, spec: &Value) -> Result<Definition, Diagnostics> {
        let entry = PipelineEntry::of_unapplied_object(self.tenant, spec, self.key)?;
        Definition::of(&entry)
    }

    fn resolver<'a>(&'a self, kinds: &'a Kinds) -> Resolver<'a> {
        Resolver {
            kinds,
            current_namespace: &self.tenant.namespace,
        }
    }

    /// The keys of `allow` that need no choice of the user's, and the plugin's other needs.
    fn grants(
        &self,
        definition: &Definition,
        launch: &Launch,
        answer: InitAnswer,
    ) -> Result<(Map<String, Value>, Vec<String>), Diagnostics> {
        let config = &definition.spec.config;
        let kinds = kinds::look_up_offline(config, &answer, |_| None);
        let requests = watches::requests(definition, &answer, &self.resolver(&kinds))?;
        let watches = Vec::from_iter(requests.iter().map(Request::watch));
        if watches.is_empty() {
            return Ok(Default::default());
        }
        let shown = watches.iter().map(|watch| (watch, &*watch.fields));
        let (_, asked) = confirm(launch, &definition.spec.handler, &definition.handler, shown)?;
        let mut answer = answer.asking(&asked);
        name_kinds_to_delete(&mut answer, &requests);

        let mut kinds = kinds::look_up_offline(config, &answer, |_| None);
        kinds::add_watched(&mut kinds, &requests);
        let resolver = self.resolver(&kinds);
        let (mut wanted, needs) = grants_asked(definition, &answer, &requests, &resolver)?;
        // Only the user can say which roles may be bound.
        wanted.retain(
            |it| !matches!(&it.write, Write::Apply { roles: Some(roles), .. } if roles.is_empty()),
        );
        for entry in &mut wanted {
            if !self.is_everywhere && matches!(entry.namespaces, Namespaces::All) {
                entry.namespaces = Namespaces::Only([self.tenant.namespace.clone()].into());
            }
        }
        if http_names(&needs).any(|name| name.contains("://")) {
            let message = "a setting gives a URL where the name of a grant is expected";
            return Err(Diagnostic::new(message).into());
        }
        let is_plain = |need: &String| need == "events" || need.starts_with("secret");
        let (plain, others): (Vec<_>, Vec<_>) = needs.into_iter().partition(is_plain);
        let entries = lines_of_entries(&wanted, resolver.current_namespace);
        let lines = [entries, lines_of_needs(&plain)].concat().join("\n");
        let mut documents = yaml::parse(&lines).map_err(|error| Diagnostic::new(error.message))?;
        let allow = documents.pop().map(|it| it.to_value()).unwrap_or_default();
        Ok((allow.as_object().cloned().unwrap_or_default(), others))
    }

    /// Each `http` grant of `needs` that `allow` lacks takes its URL from one Secret, since a URL is often a credential.
    fn add_http_grants(&self, allow: &mut Map<String, Value>, needs: &[String]) -> Vec<SecretKey> {
        let mut added = Vec::new();
        for name in http_names(needs) {
            let grants = allow.entry("http").or_insert(json!({}));
            if !grants[name].is_null() {
                continue;
            }
            let url = SecretKey {
                name: format!("informlet-{}", self.tenant.name),
                key: name.to_owned(),
            };
            grants[name] = json!({ "url": { "fromSecret": { "name": url.name, "key": url.key } } });
            added.push(url);
        }
        added
    }
}
