//! A pool of connections to the API server, direct or through a proxy.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use super::credentials::{Credentials, basic};
use super::kubeconfig::Access;
use super::proxy::{Protocol, Proxy};
use crate::base::tls;

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// Sends a request. It is a function because each kind of proxy makes a client of another type.
pub type Transport = Arc<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>;

struct Tls {
    config: ClientConfig,
    /// What to ask for and to verify, in place of the URL's host.
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    fn over<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new()
            .with_tls_config(self.config.clone())
            .https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(connector)
    }
}

fn pool(connector: impl Connect + Clone + Send + Sync + 'static) -> Transport {
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    Arc::new(move |request| client.request(request))
}

fn tunnel<C>(proxy: &Proxy, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.address.clone(), connector);
    match &proxy.login {
        Some((user, password)) => tunnel.with_auth(basic(user, password)),
        None => tunnel,
    }
}

fn socks<C>(proxy: &Proxy, connector: C) -> SocksV5<C> {
    let socks = SocksV5::new(proxy.address.clone(), connector);
    match proxy.login.clone() {
        Some((user, password)) => socks.with_auth(user, password),
        None => socks,
    }
}

/// Connects to nothing yet.
pub fn open(access: &Access, credentials: &Credentials) -> Result<Transport, String> {
    let server_name = match access.server.tls_server_name.as_str() {
        "" => None,
        name => Some(
            ServerName::try_from(name.to_owned())
                .map_err(|_| format!("the `tls-server-name` {name:?} is not a host name"))?,
        ),
    };
    let tls = Tls {
        config: tls::client_config(&credentials.trust, credentials.identity.as_ref())?,
        server_name,
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    let Some(proxy) = &access.proxy else {
        return Ok(pool(tls.over(tcp)));
    };
    Ok(match proxy.protocol {
        Protocol::Http => pool(tls.over(tunnel(proxy, tcp))),
        // As in Go, the proxy is verified by the settings of the cluster.
        Protocol::Https => pool(tls.over(tunnel(proxy, tls.over(tcp)))),
        Protocol::Socks5 => pool(tls.over(socks(proxy, tcp))),
    })
}
