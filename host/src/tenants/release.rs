//! Taking a Pipeline's finalizers off the objects that it holds, as its tenant.

use std::collections::BTreeSet;

use kube_runtime::events::EventType;
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::Install;
use super::budget::ReadBudget;
use super::listed::Identity;
use super::stored::Client;
use crate::base::text;
use crate::cluster::finalizers::{self, HeldObject, Holder};
use crate::cluster::{ApiError, Cluster, list_labelled};
use crate::model::{Feed, Resource, Selectors, Tenant, is_dns_name};
use crate::plan::Finalized;

/// How many objects that are left are named, and how many lines say so.
const MOST_NAMED: usize = 10;

/// The line for objects that could not even be listed.
fn all_left(finalized: &Finalized, why: &str) -> String {
    let (kind, finalizer) = (&finalized.resource.kind, &finalized.finalizer);
    let place = match &finalized.namespace {
        Some(namespace) => format!(" in namespace {namespace}"),
        None => String::new(),
    };
    format!("the finalizer {finalizer} stays on each {kind}{place} that has it: {why}")
}

async fn name_what_is_left(install: &Install, tenant: &Tenant, left: &[String]) {
    let client = Client::new(install, tenant);
    for line in left.iter().take(MOST_NAMED) {
        let line = text::message(line);
        warn!(pipeline = %tenant, "{line}");
        client
            .publish(EventType::Warning, "NotReleased", &line)
            .await;
    }
}

/// Whether trying again would get the same answer.
fn is_final(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403 | 405 | 413 | 422))
}

/// The record is an annotation, which anyone may have edited, and its words go into a path.
fn is_well_formed(
    Finalized {
        resource,
        namespace,
        ..
    }: &Finalized,
) -> bool {
    let words = resource
        .api_version
        .splitn(2, '/')
        .chain([resource.plural.as_str()]);
    words.chain(namespace.as_deref()).all(is_dns_name)
}

fn feed(resource: &Resource, namespace: Option<String>, tenant: &Tenant) -> Feed {
    Feed {
        resource: resource.clone(),
        namespace,
        selectors: Selectors::default(),
        redaction: None,
        optional: false,
        tenant: Some(tenant.clone()),
    }
}

/// One for each namespace, or one for all.
async fn feeds(
    cluster: &Cluster,
    tenant: &Tenant,
    finalized: &Finalized,
) -> Result<Vec<Feed>, ApiError> {
    #[derive(Deserialize)]
    struct Namespace {
        metadata: Identity,
    }
    let mut one = feed(&finalized.resource, finalized.namespace.clone(), tenant);
    if let Some(name) = &finalized.name {
        // A name that makes no selector leaves the list wider, and the holder still decides.
        let _ = one.selectors.add_fields(&format!("metadata.name={name}"));
    }
    let Some(selector) = &finalized.namespace_selector else {
        return Ok(vec![one]);
    };
    let namespaces = feed(&Resource::guessed("v1", "Namespace", false), None, tenant);
    let listed = list_labelled(cluster, &namespaces, selector, 0).await?;
    let listed = listed
        .iter()
        .filter_map(|it| serde_json::from_str::<Namespace>(it.get()).ok());
    Ok(listed
        .map(|it| one.in_namespace(&it.metadata.name))
        .collect())
}

fn covers(kept: &Feed, object: &HeldObject) -> bool {
    kept.covers(object.namespace.as_deref())
        && kept
            .selectors
            .only_name()
            .is_none_or(|it| it == object.name)
}

/// Returns the objects that are left, each with why.
async fn release_all(
    cluster: &Cluster,
    tenant: &Tenant,
    dropped: &Finalized,
    kept: &BTreeSet<Finalized>,
) -> Result<Vec<(HeldObject, ApiError)>, ApiError> {
    let (finalizer, label) = (&dropped.finalizer, tenant.label());
    let is_ours = |object: &Value| Holder::of(object, finalizer).filter(|it| it.pipeline == label);
    let is_alike =
        |it: &&Finalized| it.finalizer == *finalizer && it.resource.is(&dropped.resource);
    let mut kept_feeds = Vec::new();
    for kept in kept.iter().filter(is_alike) {
        kept_feeds.extend(feeds(cluster, tenant, kept).await?);
    }
    let mut left = Vec::new();
    for feed in feeds(cluster, tenant, dropped).await? {
        let keep = |object: Value| Some((is_ours(&object)?, HeldObject::of(&object)));
        for (holder, object) in finalizers::list_held(cluster, &feed, finalizer, keep).await? {
            if kept_feeds.iter().any(|it| covers(it, &object)) {
                continue;
            }
            match object
                .release(cluster, &feed.resource, finalizer, &holder)
                .await
            {
                Ok(()) => {}
                Err(error) if is_final(&error) => left.push((object, error)),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(left)
}

/// Releases the objects of `dropped` that none of `kept` covers. It returns a line for what the tenant may not
/// release, and an error if it should be tried again.
async fn release(
    cluster: &Cluster,
    tenant: &Tenant,
    dropped: &Finalized,
    kept: &BTreeSet<Finalized>,
) -> Result<Option<String>, ApiError> {
    if !is_well_formed(dropped) {
        return Ok(Some(all_left(dropped, "the record of them is spoiled")));
    }
    let left = match release_all(&cluster.acting_as(tenant), tenant, dropped, kept).await {
        Ok(left) => left,
        // A kind that has gone took its objects with it, and one that has moved is not known here.
        Err(error) if error.code() == Some(404) || is_final(&error) => {
            return Ok(Some(all_left(dropped, &error.to_string())));
        }
        Err(error) => return Err(error),
    };
    let Some((_, why)) = left.first() else {
        return Ok(None);
    };
    let named = left.iter().take(MOST_NAMED).map(|(it, _)| it.to_string());
    let mut names = Vec::from_iter(named).join(", ");
    if left.len() > MOST_NAMED {
        names += &format!(" and {} more", left.len() - MOST_NAMED);
    }
    let (kind, finalizer) = (&dropped.resource.kind, &dropped.finalizer);
    Ok(Some(format!(
        "the finalizer {finalizer} stays on {kind} {names}: {why}"
    )))
}

/// Releases the objects of each entry that is `recorded` and not `kept`, and names those that the tenant may not.
pub async fn release_dropped(
    install: &Install,
    tenant: &Tenant,
    budget: &ReadBudget,
    recorded: &BTreeSet<Finalized>,
    kept: &BTreeSet<Finalized>,
) -> Result<(), ApiError> {
    let mut left = Vec::new();
    for dropped in recorded.difference(kept) {
        // A tenant can write thousands of entries itself.
        budget.wait_and_spend().await;
        left.extend(release(&install.cluster, tenant, dropped, kept).await?);
    }
    name_what_is_left(install, tenant, &left).await;
    Ok(())
}

/// Names all that is `recorded` as left, for a Pipeline that the host may not act for.
pub async fn give_up(
    install: &Install,
    tenant: &Tenant,
    recorded: &BTreeSet<Finalized>,
    why: &str,
) {
    let left = Vec::from_iter(recorded.iter().map(|it| all_left(it, why)));
    name_what_is_left(install, tenant, &left).await;
}
