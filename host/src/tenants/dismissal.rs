//! Telling a Pipeline that this host does not run it. It has no Lease then, so each replica does that.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::warn;

use super::budget::ReadBudget;
use super::observed::{Reason, Verdict};
use super::stored::Client;
use super::{Install, release, report};
use crate::cluster::ApiError;
use crate::config::PipelineStatus;
use crate::model::Tenant;

#[derive(Clone, PartialEq)]
pub enum Dismissal {
    NoTenants,
    OwnNamespace,
    /// With the selector.
    NotSelected(String),
    /// With the limit.
    TooMany(usize),
}

impl Dismissal {
    fn verdict(&self) -> Verdict {
        let message = match self {
            Self::NoTenants => "the host no longer runs Pipelines".to_owned(),
            Self::OwnNamespace => "a Pipeline cannot run in the host's own namespace".to_owned(),
            Self::NotSelected(selector) => format!(
                "the host runs Pipelines only in namespaces whose labels match `{selector}`; ask the cluster's administrator to label this one"
            ),
            Self::TooMany(limit) => format!(
                "a namespace may run {limit} Pipelines (`tenants.limits.pipelines`), and this one has as many that are older; delete one of them"
            ),
        };
        let reason = match self {
            Self::TooMany(_) => Reason::TooMany,
            _ => Reason::NotATenant,
        };
        Verdict { reason, message }
    }
}

/// Only a namespace that is a tenant has a `budget`.
pub async fn tell(
    install: Arc<Install>,
    tenant: Tenant,
    why: Dismissal,
    budget: Option<ReadBudget>,
) {
    loop {
        // The replica that ran it gets time to stop, and another install gets time to take it.
        tokio::time::sleep(install.times.grace).await;
        match tell_once(&install, &tenant, &why, budget.as_ref()).await {
            Ok(()) => return,
            // A host without `tenants` may have lost its roles too.
            Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 413 | 422)) => {
                return warn!(pipeline = %tenant, %error, "cannot tell the Pipeline that it does not run");
            }
            Err(_) => {}
        }
    }
}

async fn tell_once(
    install: &Install,
    tenant: &Tenant,
    why: &Dismissal,
    budget: Option<&ReadBudget>,
) -> Result<(), ApiError> {
    let turn = install.dismissing.acquire().await;
    let client = Client::new(install, tenant);
    let Some((stored, _)) = client.read().await? else {
        return Ok(());
    };
    // It is another install's, unless its namespace is a tenant here.
    let is_anothers = (stored.status.host.as_ref()).is_some_and(|it| *it != install.name);
    if is_anothers && budget.is_none() {
        return Ok(());
    }
    let verdict = why.verdict();
    if stored.is_terminating && stored.has_finalizer() {
        let (recorded, none) = (&stored.finalized, BTreeSet::new());
        match budget {
            Some(budget) => {
                drop(turn);
                release::release_dropped(install, tenant, budget, recorded, &none).await?;
            }
            None => release::give_up(install, tenant, recorded, &verdict.message).await,
        }
        return client.record(&stored, &none).await.map(drop);
    }
    let status = PipelineStatus {
        host: Some(install.name.clone()),
        ..report::status_of(&verdict, stored.generation, &stored.status)
    };
    if status != stored.status {
        client.write_status(&status).await?;
    }
    Ok(())
}
