//! Asking the server what this host may do, before it must.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::api::PostParams;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Objects};
use crate::model::Resource;

pub const HOW_TO_GRANT: &str = "the host's administrator must apply the roles that `informlet rbac` prints for this configuration, or with the chart run `helm upgrade`";

/// How long a refusal is believed.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub resource: Resource,
    /// `None` for all.
    pub namespace: Option<String>,
    /// `None` for all.
    pub name: Option<String>,
}

impl Right {
    /// It is false only if the server says so.
    pub async fn is_granted(&self, cluster: &Cluster) -> Result<bool, ApiError> {
        let mut path = self.resource.plural.split('/');
        let attributes = json!({
            "verb": self.verb,
            "group": self.resource.group(),
            "resource": path.next(),
            "subresource": path.next(),
            "namespace": self.namespace,
            "name": self.name,
        });
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let reviews = Objects::new("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews");
        let request = reviews.create(&PostParams::default(), review.to_string().into_bytes())?;
        match cluster.request::<Value>(request).await {
            Ok(answer) => Ok(answer["status"]["allowed"] != false),
            // Such a server, or a proxy before it, takes no questions.
            Err(error) if matches!(error.code(), Some(403..=405)) => Ok(true),
            Err(error) => Err(error),
        }
    }
}

impl std::fmt::Display for Right {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb, self.resource.plural)?;
        match &self.namespace {
            Some(namespace) => write!(f, " in namespace {namespace}"),
            None if self.resource.namespaced => f.write_str(" in all namespaces"),
            None => Ok(()),
        }
    }
}

/// Remembers the answers, since most pipelines need the same rights.
pub struct Rights {
    cluster: Cluster,
    answers: BTreeMap<Right, (bool, Instant)>,
}

impl Rights {
    pub fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            answers: BTreeMap::new(),
        }
    }

    /// The error says what is missing, and what to do.
    pub async fn check(&mut self, right: &Right) -> Result<(), String> {
        let is_granted = match self.answers.get(right) {
            Some((is_granted, at)) if *is_granted || at.elapsed() < REFUSAL_TIME => *is_granted,
            _ => {
                let answer = right.is_granted(&self.cluster).await;
                let is_granted = answer
                    .map_err(|error| format!("cannot ask for the right to {right}: {error}"))?;
                self.answers
                    .insert(right.clone(), (is_granted, Instant::now()));
                is_granted
            }
        };
        if is_granted {
            return Ok(());
        }
        Err(format!(
            "403 Forbidden: this host may not {right}; {HOW_TO_GRANT}"
        ))
    }
}
