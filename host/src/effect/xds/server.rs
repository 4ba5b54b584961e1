//! The aggregated discovery service, in its state-of-the-world form.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use envoy_types::pb::google::protobuf::Any;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};
use tracing::{error, warn};

use super::Registry;
use super::resources::TYPES;
use crate::text;

pub async fn serve(listener: tokio::net::TcpListener, registry: Arc<Registry>) {
    let server =
        tonic::transport::Server::builder().http2_keepalive_interval(Some(Duration::from_secs(60)));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let incoming = futures_util::StreamExt::then(incoming, |accepted| async {
        if accepted.is_err() {
            // Out of descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        accepted
    });
    if let Err(error) = server
        .serve_with_incoming(
            AggregatedDiscoveryServiceServer::new(Service(registry)),
            incoming,
        )
        .await
    {
        error!(error = text::chain(&error), "the xDS server stopped");
    }
}

struct Service(Arc<Registry>);

#[derive(Default)]
struct Subscription {
    names: BTreeSet<String>,
    sent: Option<Vec<Any>>,
}

/// One task per client. A slow one blocks only here, and is then sent the newest state.
async fn follow(
    registry: &Registry,
    mut requests: Streaming<DiscoveryRequest>,
    responses: &mpsc::Sender<Result<DiscoveryResponse, Status>>,
) -> Option<()> {
    let mut changed = registry.changed.subscribe();
    let mut subscriptions: [Subscription; TYPES.len()] = Default::default();
    let mut version = 0u64;
    loop {
        tokio::select! {
            request = requests.message() => {
                let request = request.ok()??;
                if let Some(detail) = request.error_detail {
                    warn!(error = text::message(&detail.message), "an xDS client refused an update");
                }
                let Some(index) = TYPES.iter().position(|(url, _)| *url == request.type_url) else { continue };
                let names = request.resource_names.into_iter().collect();
                if subscriptions[index].names == names {
                    continue;
                }
                subscriptions[index] = Subscription { names, sent: None };
            }
            _ = changed.changed() => {}
        }
        for ((url, encode), subscription) in TYPES
            .iter()
            .zip(&mut subscriptions)
            .filter(|(_, subscription)| !subscription.names.is_empty())
        {
            let Some(sets) = registry.lookup(&subscription.names) else {
                continue;
            };
            let resources: Vec<_> = sets
                .iter()
                .map(|(name, addresses)| Any {
                    type_url: (*url).to_owned(),
                    value: encode(name, addresses),
                })
                .collect();
            if subscription.sent.as_ref() != Some(&resources) {
                subscription.sent = Some(resources.clone());
                version += 1;
                let (version_info, nonce, type_url) =
                    (version.to_string(), version.to_string(), (*url).to_owned());
                responses
                    .send(Ok(DiscoveryResponse {
                        version_info,
                        nonce,
                        type_url,
                        resources,
                        ..Default::default()
                    }))
                    .await
                    .ok()?;
            }
        }
    }
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Service {
    type StreamAggregatedResourcesStream = ReceiverStream<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = ReceiverStream<Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        let (responses, stream) = mpsc::channel(1);
        let registry = self.0.clone();
        tokio::spawn(async move { follow(&registry, request.into_inner(), &responses).await });
        Ok(Response::new(ReceiverStream::new(stream)))
    }

    async fn delta_aggregated_resources(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<Response<Self::DeltaAggregatedResourcesStream>, Status> {
        Err(Status::unimplemented(
            "informlet serves state-of-the-world xDS only",
        ))
    }
}
