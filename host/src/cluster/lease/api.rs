//! The Leases of one group on the API server.

use std::time::Duration;

use serde_json::Value;

use super::{Answer, GROUP_LABEL, Lease, Request};
use crate::base::limits;
use crate::cluster::encoding::JSON;
use crate::cluster::rights::HOW_TO_GRANT;
use crate::cluster::{ApiError, Cluster, Collection};

const PAGE_SIZE: u32 = 500;

/// The hosts that are replicas of each other.
#[derive(Clone)]
pub struct Group {
    pub(super) leases: Collection,
    /// Where its Leases and states are.
    pub namespace: String,
    /// The value of their label.
    pub name: String,
    /// It may be meant for another group. So it labels no Lease that it finds, and takes no name of its
    /// own beside another group's.
    pub is_guest: bool,
}

/// The group whose label `object` has.
pub(super) fn group_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][GROUP_LABEL].as_str()
}

fn not_a_lease() -> ApiError {
    ApiError::Transport("the server's answer is not a Lease".to_owned())
}

impl Group {
    pub fn new(cluster: Cluster, namespace: &str, name: &str, is_guest: bool) -> Self {
        Self {
            leases: Collection::new(cluster, "Lease", namespace, GROUP_LABEL, name),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            is_guest,
        }
    }

    /// The message for a request that failed. `action` reads like `read the Lease feed`.
    pub(super) fn failed(&self, action: &str, error: &ApiError) -> String {
        let message = format!("cannot {action} in namespace {}: {error}", self.namespace);
        match error.code() {
            Some(403) => format!("{message}; {HOW_TO_GRANT}"),
            _ => message,
        }
    }

    /// An update would bring a deleted Lease back, which a patch does not.
    pub(super) async fn write(&self, lease: &Lease) -> Result<Value, ApiError> {
        let body = lease.to_json(&self.name);
        match lease.version {
            Some(_) => self.leases.patch(&lease.name, &body).await,
            None => self.leases.create(&body).await,
        }
    }

    /// `None` if there is no such Lease afterwards.
    async fn perform(&self, request: &Request) -> Result<Option<Value>, ApiError> {
        match request {
            Request::Read(name) => self.leases.get(name).await,
            // Here a 404 is about the namespace.
            Request::Write(lease) if lease.version.is_none() => self.write(lease).await.map(Some),
            Request::Write(lease) => ApiError::unless_missing(self.write(lease).await),
            Request::Delete(lease) => {
                let deleted = self.leases.delete(&lease.name, lease.version.as_ref());
                deleted.await.map(|()| None)
            }
        }
    }

    pub(super) async fn answer(&self, request: &Request, limit: Duration) -> Answer {
        let name = request.name();
        let answer = tokio::time::timeout(limit, self.perform(request)).await;
        let error = match answer.unwrap_or(Err(ApiError::silent_for(limit))) {
            Ok(None) => return Answer::Missing,
            Ok(Some(object)) => match (group_of(&object), Lease::from_json(&object)) {
                (Some(other), _) if other != self.name => {
                    return Answer::Failed(format!(
                        "the Lease {name} now belongs to {other:?}; restart this host, and it will use another"
                    ));
                }
                (_, Some(lease)) => return Answer::Stored(lease),
                (_, None) => not_a_lease(),
            },
            Err(error) if error.code() == Some(409) => return Answer::Conflict,
            Err(error) => error,
        };
        let verb = match request {
            Request::Read(_) => "read",
            Request::Write(_) => "write",
            Request::Delete(_) => "delete",
        };
        Answer::Failed(self.failed(&format!("{verb} the Lease {name}"), &error))
    }

    /// With the resourceVersion to watch from.
    pub(super) async fn list(&self) -> Result<(Vec<Lease>, String), ApiError> {
        let (leases, version) = self.leases.list(PAGE_SIZE).await?;
        Ok((
            leases.iter().filter_map(Lease::from_json).collect(),
            version,
        ))
    }

    /// Tells `on_change` each Lease that changes after `version`, and whether it was deleted. It ends
    /// when the server ends it, or is silent for `longest_silence`.
    pub(super) async fn watch(
        &self,
        version: &str,
        longest_silence: Duration,
        on_change: impl Fn(Lease, bool),
    ) -> Result<(), ApiError> {
        let request = self.leases.watch_request(version)?;
        let opening = self.leases.cluster.stream(request, JSON, longest_silence);
        let opened = tokio::time::timeout(longest_silence, opening).await;
        let mut body = opened.map_err(|_| ApiError::silent_for(longest_silence))??;
        let mut unread = Vec::new();
        while let Some(chunk) = body.next().await? {
            unread.extend_from_slice(&chunk);
            while let Some(end) = memchr::memchr(b'\n', &unread) {
                let event: Value = serde_json::from_slice(&unread[..end]).unwrap_or_default();
                unread.drain(..=end);
                // The object of an ERROR is a Status, which has no name.
                let lease = Lease::from_json(&event["object"]).ok_or_else(not_a_lease)?;
                on_change(lease, event["type"] == "DELETED");
            }
            if unread.len() > limits::OBJECT_BYTES {
                return Err(not_a_lease());
            }
        }
        Ok(())
    }
}
