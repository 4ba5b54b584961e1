//! One client's stream: the names that it has asked for, and what it has been sent.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use envoy_types::pb::google::protobuf::Any;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use tracing::warn;
use xxhash_rust::xxh3::Xxh3;

use super::resources::{RESOURCE_TYPES, ResourceType};
use crate::base::connection::Requests;
use crate::base::text;
use crate::effect::xds::registry::{Found, Registry};

/// What a client follows of one resource type.
struct Subscription {
    resource_type: ResourceType,
    names: BTreeSet<String>,
    /// Those of `names` whose resource the client has been sent, or may have from an earlier stream.
    held: BTreeSet<String>,
    /// The pipeline that last served each of `names`.
    publishers: HashMap<String, String>,
    /// A digest of the last answer for these names.
    sent: Option<u128>,
}

impl Subscription {
    fn new(resource_type: ResourceType) -> Self {
        Self {
            resource_type,
            names: BTreeSet::new(),
            held: BTreeSet::new(),
            publishers: HashMap::new(),
            sent: None,
        }
    }

    /// The resources to send, unless the client has them already or they are not known yet.
    fn next_update(&mut self, registry: &Registry) -> Option<Vec<Any>> {
        if self.names.is_empty() {
            return None;
        }
        let found = registry.lookup(&self.names, &mut self.publishers);
        if found.iter().all(|(_, found)| *found == Found::NotYet) {
            return None;
        }
        let mut resources = Vec::new();
        for (name, found) in found {
            let is_held = self.held.contains(name);
            if let Some(resource) = self.resource_type.resource(name, &found, is_held) {
                resources.push(resource);
                self.held.insert(name.to_owned());
            }
        }
        let digest = Some(digest_of(&resources));
        if self.sent == digest {
            return None;
        }
        self.sent = digest;
        Some(resources)
    }
}

fn digest_of(resources: &[Any]) -> u128 {
    let mut digest = Xxh3::new();
    for resource in resources {
        resource.value.hash(&mut digest);
    }
    digest.digest128()
}

/// Returns whether the request changed a subscription. Most only acknowledge an update.
fn apply_request(subscriptions: &mut [Subscription], request: DiscoveryRequest) -> bool {
    if let Some(detail) = request.error_detail {
        warn!(
            error = text::message(&detail.message),
            "an xDS client refused an update"
        );
    }
    let Some(subscription) = subscriptions
        .iter_mut()
        .find(|subscription| subscription.resource_type.url == request.type_url)
    else {
        return false;
    };
    let names: BTreeSet<_> = request.resource_names.into_iter().collect();
    if subscription.names == names {
        return false;
    }
    // A version in a stream's first request is one that an earlier stream gave.
    if subscription.names.is_empty() && !request.version_info.is_empty() {
        subscription.held.clone_from(&names);
    }
    subscription.held.retain(|name| names.contains(name));
    subscription
        .publishers
        .retain(|name, _| names.contains(name));
    subscription.names = names;
    subscription.sent = None;
    true
}

/// Runs until the client goes away. Each client has a task of its own, so a slow one holds up no
/// other, and is sent only the newest state when it reads again.
pub async fn serve(
    registry: Arc<Registry>,
    on_connection: Requests,
    mut requests: Streaming<DiscoveryRequest>,
    responses: mpsc::Sender<Result<DiscoveryResponse, Status>>,
) {
    let mut follower = registry.follower();
    let mut subscriptions = RESOURCE_TYPES.map(Subscription::new);
    let mut version = 0u64;
    // A stream that never asks for anything does not keep its connection open.
    let mut serving = None;
    loop {
        tokio::select! {
            request = requests.message() => {
                let Ok(Some(request)) = request else {
                    return;
                };
                serving.get_or_insert_with(|| on_connection.begin());
                if !apply_request(&mut subscriptions, request) {
                    continue;
                }
                follower.follow(subscriptions.iter().flat_map(|it| &it.names));
            }
            () = follower.changed() => {}
        }
        for subscription in &mut subscriptions {
            let Some(resources) = subscription.next_update(&registry) else {
                continue;
            };
            version += 1;
            let response = DiscoveryResponse {
                version_info: version.to_string(),
                nonce: version.to_string(),
                type_url: subscription.resource_type.url.to_owned(),
                resources,
                ..Default::default()
            };
            if responses.send(Ok(response)).await.is_err() {
                return;
            }
        }
    }
}
