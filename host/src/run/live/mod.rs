//! The long-running host.
//!
//! One task owns [`Host`]. Everything else sends it a closure.

mod host;
mod slot;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
pub use host::Host;
pub use slot::{Running, Slot, Upcoming};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tracing::{error, info};

use super::Feeds;
use super::once::PROGRESS_INTERVAL;
pub use super::watch_config::ConfigWatch;
use crate::config::{Config, Sources};
use crate::effect::xds;
use crate::plan::Services;
use crate::source::Cluster;

type Errand = Box<dyn FnOnce(&mut Host) + Send>;

#[derive(Clone)]
pub struct HostHandle(mpsc::UnboundedSender<Errand>);

impl HostHandle {
    /// Returns false once the host has stopped.
    pub fn tell(&self, errand: impl FnOnce(&mut Host) + Send + 'static) -> bool {
        self.0.send(Box::new(errand)).is_ok()
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Host) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.tell(move |host| drop(answer.send(question(host))));
        answered.await.ok()
    }
}

async fn listen(address: SocketAddr, announcement: &str) -> anyhow::Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    // `[::]` takes both families, but a machine may have no IPv6.
    if bound.is_err() && address.ip() == Ipv6Addr::UNSPECIFIED {
        bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    let listener = bound.with_context(|| format!("cannot listen on {address}"))?;
    info!(addr = %listener.local_addr()?, "{announcement}");
    Ok(listener)
}

pub struct Options {
    pub sources: Sources,
    pub watch: ConfigWatch,
    pub listen: Option<SocketAddr>,
}

pub async fn run(
    config: Config,
    services: Arc<Services>,
    cluster: Cluster,
    options: Options,
) -> anyhow::Result<()> {
    let mut shutdown = std::pin::pin!(super::shutdown()?);
    let (sender, mut errands) = mpsc::unbounded_channel();
    let handle = HostHandle(sender);
    if let Some(address) = options.listen {
        tokio::spawn(crate::admin::serve(
            listen(address, "listening").await?,
            handle.clone(),
        ));
    }
    if let Some(server) = config.xds.as_ref().filter(|_| services.xds.is_served()) {
        tokio::spawn(xds::serve(
            listen(server.listen, "xds listening").await?,
            services.xds.clone(),
        ));
    }
    let reconfigured = handle.clone();
    options.watch.spawn(&config, move |loaded| {
        reconfigured.tell(|host| match loaded {
            Ok(config) => host.configure(config),
            Err(errors) => {
                let error = host.refusal.insert(errors.line());
                error!(
                    error,
                    "the new configuration is refused, and the old one stays"
                );
            }
        })
    })?;

    let mut host = Host::new(
        config,
        services,
        Feeds::new(cluster, true),
        handle,
        options.sources,
    );
    let changed = host.feeds.changed.clone();
    let mut progress = tokio::time::interval_at(
        tokio::time::Instant::now() + PROGRESS_INTERVAL,
        PROGRESS_INTERVAL,
    );
    progress.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        host.advance()?;
        tokio::select! {
            () = &mut shutdown => break,
            Some(errand) = errands.recv() => errand(&mut host),
            () = changed.notified() => {}
            _ = progress.tick(), if host.slots.values().any(|slot| slot.listing().is_some()) => host.feeds.log_progress(),
        }
    }
    // Or a renewal of a Lease would wait for its answer, and never get to hand the Lease on.
    drop(errands);
    Ok(host.stop().await?)
}
