//! Many xDS clients that each follow one name, over a connection of their own.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;
use bytes::Bytes;
use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use prost::Message;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

const METHOD: &str =
    "http://xds/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources";
/// What a gRPC client asks for on its way from a name to addresses.
pub const RESOURCE_TYPES: [&str; 4] = [
    "listener.v3.Listener",
    "route.v3.RouteConfiguration",
    "cluster.v3.Cluster",
    "endpoint.v3.ClusterLoadAssignment",
];
/// A gRPC message follows a flag and its length.
const PREFIX_BYTES: usize = 5;

/// The clients end with the server.
pub struct XdsClients {
    responses: Arc<AtomicUsize>,
}

impl XdsClients {
    pub fn start(server: SocketAddr, name: &'static str, count: usize) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let responses = Arc::<AtomicUsize>::default();
        let counter = responses.clone();
        let run_all = async move {
            let clients = (0..count).map(|_| follow(server, name, counter.clone()));
            // A client that fails shows as responses that never come.
            JoinSet::from_iter(clients).join_all().await;
        };
        thread::spawn(move || runtime.block_on(run_all));
        Ok(Self { responses })
    }

    /// How many have come, to all the clients together.
    pub fn responses(&self) -> usize {
        self.responses.load(Ordering::Relaxed)
    }
}

async fn follow(server: SocketAddr, name: &str, responses: Arc<AtomicUsize>) -> Result<()> {
    let (client, connection) = h2::client::handshake(TcpStream::connect(server).await?).await?;
    tokio::spawn(connection);
    let request = http::Request::post(METHOD).header("content-type", "application/grpc");
    let (response, mut requests) = client
        .ready()
        .await?
        .send_request(request.body(())?, false)?;
    for resource_type in RESOURCE_TYPES {
        let request = DiscoveryRequest {
            type_url: format!("type.googleapis.com/envoy.config.{resource_type}"),
            resource_names: vec![name.to_owned()],
            ..Default::default()
        };
        let length = (request.encoded_len() as u32).to_be_bytes();
        let message = [&[0][..], &length, &request.encode_to_vec()].concat();
        requests.send_data(Bytes::from(message), false)?;
    }

    let mut body = response.await?.into_body();
    let mut pending = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        pending.extend_from_slice(&chunk);
        while let Some([_, length @ ..]) = pending.first_chunk::<PREFIX_BYTES>()
            && let end = PREFIX_BYTES + u32::from_be_bytes(*length) as usize
            && pending.len() >= end
        {
            pending.drain(..end);
            responses.fetch_add(1, Ordering::Relaxed);
        }
    }
    Ok(())
}
