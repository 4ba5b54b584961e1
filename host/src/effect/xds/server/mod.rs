//! The xDS server that gRPC clients follow address sets through: the aggregated discovery service,
//! in its state-of-the-world form.

mod client;
mod resources;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::server::Connected;
use tonic::{Request, Response, Status, Streaming};
use tracing::error;

use super::registry::Registry;
use crate::base::connection::{Connection, Requests};
use crate::base::listener::Listener;
use crate::base::{descriptors, text};

/// A client that does not answer these pings is dropped.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
/// How long a connection may have no stream that has asked for anything.
const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// tonic hands this to each request of the connection.
impl Connected for Connection {
    type ConnectInfo = Requests;

    fn connect_info(&self) -> Requests {
        self.requests.clone()
    }
}

pub async fn serve(socket: TcpListener, registry: Arc<Registry>) {
    let listener = Listener::new("xds", socket, descriptors::for_xds(), IDLE_LIMIT);
    let connections = futures_util::stream::unfold(listener, |mut listener| async move {
        let (connection, _) = listener.accept().await;
        Some((Ok::<_, Infallible>(connection), listener))
    });
    let service = AggregatedDiscoveryServiceServer::new(Service { registry });
    let served = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
        .serve_with_incoming(service, connections)
        .await;
    if let Err(error) = served {
        error!(error = text::chain(&error), "the xDS server stopped");
    }
}

struct Service {
    registry: Arc<Registry>,
}

#[tonic::async_trait]
impl AggregatedDiscoveryService for Service {
    type StreamAggregatedResourcesStream = ReceiverStream<Result<DiscoveryResponse, Status>>;
    type DeltaAggregatedResourcesStream = ReceiverStream<Result<DeltaDiscoveryResponse, Status>>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<Response<Self::StreamAggregatedResourcesStream>, Status> {
        let Some(on_connection) = request.extensions().get::<Requests>().cloned() else {
            return Err(Status::internal("the stream has no connection"));
        };
        let (responses, stream) = mpsc::channel(1);
        tokio::spawn(client::serve(
            self.registry.clone(),
            on_connection,
            request.into_inner(),
            responses,
        ));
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
