//! `allow.subresources`: evicting, scaling, approving and resizing objects that the pipeline watches.

use schemars::JsonSchema;
use serde::Deserialize;

use super::apply::DEFAULT_NAMESPACE;
use super::kinds::{describe, entry_for};
use super::{KindGrant, KindScope, Missing, Resolver, Rules};
use crate::base::diagnostic::{Diagnostic, Origin};
use crate::base::text;
use crate::model::{Feed, Resource, builtin, subresource};

/// An entry of `allow.subresources`: a kind, and the subresources of its objects that the plugin may write to.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubresourceEntry {
    #[serde(flatten)]
    pub kind: KindGrant,
    /// Any of `eviction` and `resize` for a Pod, `scale` for a workload, and `approval` for a
    /// CertificateSigningRequest.
    /// Example: `[eviction]`
    pub names: Vec<Subresource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Subresource {
    Eviction,
    Scale,
    Approval,
    Resize,
}

impl Subresource {
    pub const ALL: [Self; 4] = [Self::Eviction, Self::Scale, Self::Approval, Self::Resize];

    pub fn name(self) -> &'static str {
        match self {
            Self::Eviction => "eviction",
            Self::Scale => "scale",
            Self::Approval => "approval",
            Self::Resize => "resize",
        }
    }

    /// The field that shows whether a write is still needed.
    pub fn field(self) -> &'static str {
        match self {
            Self::Eviction => "metadata.deletionTimestamp",
            Self::Scale => "spec.replicas",
            Self::Approval => "status.conditions",
            Self::Resize => "spec.containers",
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Eviction => "create",
            Self::Scale => "update",
            Self::Approval | Self::Resize => "patch",
        }
    }

    pub fn fits(self, resource: &Resource) -> bool {
        subresource::fits(self.name(), &resource.api_version, &resource.kind)
            && (self != Self::Scale || !is_built_in_extension(resource))
    }
}

/// Such a kind has a group with a dot, as a custom kind does, but none can be scaled.
fn is_built_in_extension(resource: &Resource) -> bool {
    resource.group().contains('.') && builtin::has_kind(&resource.api_version, &resource.kind)
}

#[derive(Clone, Debug)]
pub struct SubresourceScope {
    pub scope: KindScope,
    pub names: Vec<Subresource>,
}

/// `origin` is the list of entries.
pub(super) fn resolve(
    written: &[SubresourceEntry],
    origin: &Origin,
    resolver: &Resolver<'_>,
) -> Result<Vec<SubresourceScope>, Diagnostic> {
    let kinds = written.iter().map(|entry| &entry.kind);
    let scopes = resolver.scopes(kinds, DEFAULT_NAMESPACE, origin)?;
    let mut resolved = Vec::new();
    for (index, (entry, scope)) in written.iter().zip(scopes).enumerate() {
        let (origin, names) = (origin.get(index).get("names"), entry.names.clone());
        if names.is_empty() {
            let help = "name what the plugin may do, as in `names: [eviction]`";
            return Err(origin.error("`names` is empty").help(help.to_owned()));
        }
        if let Some(misfit) = names.iter().position(|it| !it.fits(&scope.resource)) {
            let (kind, name) = (&scope.resource.kind, names[misfit].name());
            let message = format!("{} has no subresource `{name}`", text::one(kind));
            return Err(origin.get(misfit).error(message));
        }
        resolved.push(SubresourceScope { scope, names });
    }
    Ok(resolved)
}

pub fn check(
    granted: &[SubresourceScope],
    name: &str,
    resource: &Resource,
    namespace: Option<&str>,
) -> Result<(), Missing> {
    let covers = |entry: &SubresourceScope| {
        entry.scope.covers(resource, namespace) && entry.names.iter().any(|it| it.name() == name)
    };
    if granted.iter().any(covers) {
        return Ok(());
    }
    let entry = entry_for(resource, namespace);
    Err(Missing::new(
        format!("write to the `{name}` of {}", describe(resource, namespace)),
        format!("subresources: [{{ {entry}, names: [{name}] }}]"),
    ))
}

pub(super) fn check_need(written: &[SubresourceEntry]) -> Result<(), Missing> {
    if written.is_empty() {
        let yaml = "subresources: [{ kind: KIND, namespaces: [NAMESPACE], names: [NAME] }]";
        return Err(Missing::new("write to subresources", yaml));
    }
    Ok(())
}

/// The one signer whose requests `feed` selects, if it has one.
pub fn signer_of(feed: &Feed) -> Option<String> {
    let selector = feed.selectors.field_selector();
    let mut terms = selector.split(',');
    let signer = terms.find_map(|term| term.strip_prefix("spec.signerName="))?;
    Some(signer.to_owned())
}

impl SubresourceScope {
    pub(super) fn add_rbac(&self, feed: &Feed, rules: &mut Rules) {
        for namespace in self.scope.overlap(feed).scopes() {
            for name in &self.names {
                let subject = feed.resource.subresource(name.name());
                rules.allow(namespace, &subject, &[name.verb()]);
                if let (Subresource::Approval, Some(signer)) = (name, signer_of(feed)) {
                    let signers = Resource::guessed("certificates.k8s.io/v1", "Signer", false);
                    rules.allow_named(None, &signers, vec![signer], &["approve"]);
                }
            }
        }
    }
}
