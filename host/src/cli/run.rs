//! `run`: live, `--once` or `--from`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::cluster::ClusterArgs;
use super::pipelines::PipelineArgs;
use super::print::OutputFormat;
use super::readable::readable;
use crate::base::console::{Console, is_stdout_closed};
use crate::base::task::blocking;
use crate::base::{listener, units};
use crate::cluster::Cluster;
use crate::cluster::lease::LeaseTimes;
use crate::effect::{Backends, xds};
use crate::engine::{Extent, Performs, RunMode, Source};
use crate::model::DEFAULT_NAMESPACE;
use crate::offline::from;
use crate::offline::input::Input;
use crate::plan::{Planner, Setup, declared_kinds};
use crate::plugin::Loader;
use crate::supervisor::{
    Access, ConfigWatch, RunFailure, StopFlag, Supervisor, once, shutdown_signal,
};
use crate::{admin, tenants};

/// How long the call in hand may take once a run that ends is told to stop.
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(6);
const GRACE_AFTER_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct RunArgs {
    /// List the objects once, deliver them and exit. The exit status is 1 if anything failed
    #[arg(long)]
    once: bool,
    /// Read the objects from a file, a folder or `-` instead of a cluster, and then exit. Repeat the flag
    /// for more
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// How long a run with --once or --from may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = units::positive_duration)]
    timeout: Duration,
    /// How long the host may go on delivering waiting events after SIGTERM or SIGINT
    #[arg(long, value_name = "DURATION", default_value = "20s", conflicts_with_all = ["once", "from"], value_parser = units::duration)]
    drain: Duration,
    /// Print what would be written or sent, and do none of it
    #[arg(long)]
    dry_run: bool,
    /// With --from, really send requests and messages, write to the cluster and reload, instead of printing those
    #[arg(long, requires = "from", conflicts_with = "dry_run")]
    live_effects: bool,
    /// How the plugins' records are printed. The form of `text` may change between releases
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: OutputFormat,
    /// Serve health checks, metrics and status at this address. `:PORT` listens on every interface
    #[arg(long, value_name = "ADDR", conflicts_with_all = ["once", "from"], value_parser = listen_address)]
    listen: Option<SocketAddr>,
    /// Serve /status, /explain and /history, which name objects, to any client and not only to loopback
    #[arg(long, requires = "listen")]
    public_status: bool,
    /// How long a Lease lasts. It is for the tests, which would otherwise wait out each one
    #[arg(long, hide = true, default_value = "15", value_parser = clap::value_parser!(u64).range(1..=15))]
    lease_seconds: u64,
    #[command(flatten)]
    pipelines: PipelineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let whole = match text.rsplit_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    whole
        .parse()
        .map_err(|_| "write an IP address and a port, as in 127.0.0.1:8080".to_owned())
}

impl RunArgs {
    fn mode(&self) -> RunMode {
        let (source, extent) = match (self.from.is_empty(), self.once) {
            (true, false) => (Source::Cluster, Extent::Live),
            (true, true) => (Source::Cluster, Extent::Once),
            (false, _) => (Source::Files, Extent::Once),
        };
        let performs = if self.dry_run {
            Performs::Nothing
        } else if source == Source::Files && !self.live_effects {
            Performs::Files
        } else {
            Performs::Everything
        };
        RunMode {
            source,
            extent,
            performs,
        }
    }

    fn lease_times(&self) -> LeaseTimes {
        LeaseTimes::with_duration(Duration::from_secs(self.lease_seconds))
    }

    fn backends(&self, cluster: Option<Cluster>) -> Backends {
        Backends {
            reword: (self.output == OutputFormat::Text).then_some(readable),
            serves_metrics: self.listen.is_some(),
            ..Backends::new(self.mode(), Console::Stdout, cluster)
        }
    }

    /// The files that the host reads because of these flags, and that no plugin may write.
    fn inputs(&self) -> Vec<PathBuf> {
        let mut files = self.cluster.kubeconfig().candidate_files();
        files.extend(self.from.iter().cloned());
        files
    }
}

pub async fn run(args: RunArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let mode = args.mode();
    let config_watch = ConfigWatch::new(args.pipelines.sources(), mode)?;
    let setup = args.pipelines.load(mode)?;
    // A live host logs them itself, whenever they change.
    if !mode.is_live() {
        setup.config.warnings.log_as_warnings(None);
    }
    if setup.config.tenants.is_some() && mode != RunMode::LIVE {
        warn!("`tenants` is ignored, since only a live host that is no dry run takes Pipelines");
    }
    if mode.reads_files() {
        return run_from_files(args, setup, loader).await;
    }

    let cluster = match connect(&args).await {
        Ok(cluster) => cluster,
        Err(error) => {
            // What is wrong in the configuration is worth more than that there is no cluster.
            setup.check()?;
            return Err(error);
        }
    };
    let planner = args.pipelines.planner(loader, mode, cluster.namespace());
    let backends = args.backends(Some(cluster.clone()));
    let findings = backends.findings.clone();
    let lease = &setup.config.lease;
    let mut access = Access::new(cluster, mode, lease, &planner.namespace, args.lease_times());
    if mode.is_live() {
        run_live(&args, setup, config_watch, planner, backends, access).await?;
    } else {
        backends.reserve_files(&setup.config, &args.inputs());
        let stop = StopFlag::default();
        let work = once::run(setup, &planner, &backends, &mut access, &stop);
        let outcome = run_to_end(work, args.timeout, &stop).await;
        access.leave().await;
        outcome?;
    }
    findings.check().map_err(|why| anyhow!(RunFailure(why)))
}

/// A credential plugin may hang, so `--timeout` bounds the login of a run that ends.
async fn connect(args: &RunArgs) -> anyhow::Result<Cluster> {
    if args.mode().is_live() {
        return args.cluster.connect().await;
    }
    let timeout = args.timeout;
    let connected = tokio::time::timeout(timeout, args.cluster.connect()).await;
    connected.map_err(|_| {
        RunFailure(format!(
            "the login to the cluster timed out after {timeout:?} (--timeout)"
        ))
    })?
}

async fn listen(address: SocketAddr, announcement: &str) -> anyhow::Result<TcpListener> {
    let listener = listener::bind(address).await?;
    info!(addr = %listener.local_addr()?, "{announcement}");
    Ok(listener)
}

async fn run_live(
    args: &RunArgs,
    setup: Setup,
    config_watch: ConfigWatch,
    planner: Planner,
    backends: Backends,
    access: Access,
) -> anyhow::Result<()> {
    let shutdown = shutdown_signal()?;
    let mut admin_listener = None;
    if let Some(address) = args.listen {
        admin_listener = Some(listen(address, "listening").await?);
    }
    if let Some(server) = &setup.config.xds
        && backends.mode == RunMode::LIVE
    {
        let listener = listen(server.listen, "xds listening").await?;
        tokio::spawn(xds::server::serve(listener, backends.xds.clone()));
    }
    let reloads = config_watch.start(&setup.config)?;
    let (cluster, lease) = (access.cluster.clone(), setup.config.lease.clone());
    let namespace = planner.namespace.clone();
    let supervisor = Supervisor::new(setup, planner, backends, access, args.inputs(), args.drain);
    let (link, orders) = supervisor.link();
    if args.mode() == RunMode::LIVE {
        let install = tenants::Install::new(cluster, link, &lease, &namespace, args.lease_times());
        tokio::spawn(tenants::serve(install, supervisor.snapshots()));
    }
    if let Some(listener) = admin_listener {
        tokio::spawn(admin::serve(
            listener,
            supervisor.snapshots(),
            args.public_status,
        ));
    }
    supervisor.run(reloads, orders, shutdown).await
}

async fn run_from_files(args: RunArgs, setup: Setup, loader: Arc<Loader>) -> anyhow::Result<()> {
    let (mode, timeout) = (args.mode(), args.timeout);
    let paths = args.from.clone();
    let Ok(input) = tokio::time::timeout(timeout, blocking(move || Input::read(&paths))).await
    else {
        bail!(RunFailure(format!(
            "the input did not end within {timeout:?} (--timeout); --from reads all of it first"
        )));
    };
    let mut input = input?;
    for entry in (setup.config.specs()).flat_map(|spec| declared_kinds(&spec.config)) {
        if let Some(namespaced) = entry.namespaced {
            input.declare_scope(&entry.kind, namespaced);
        }
    }

    let mut cluster = None;
    if mode.sends_requests()
        && setup
            .config
            .specs()
            .any(|spec| spec.config.allow.writes_to_cluster())
    {
        cluster = Some(connect(&args).await?);
    }
    let backends = args.backends(cluster);
    backends.reserve_files(&setup.config, &args.inputs());

    let recorded_namespace = input.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let planner = args.pipelines.planner(loader, mode, recorded_namespace);
    let (plans, input) = blocking(move || {
        let plans = planner.plan_all_offline(setup, |kind| input.lookup(kind))?;
        for plan in &plans {
            input.define_kinds(&plan.custom_kinds);
        }
        anyhow::Ok((plans, input))
    })
    .await?;

    let stop = StopFlag::default();
    let findings = backends.findings.clone();
    let work = {
        let stop = stop.clone();
        blocking(move || from::run(&plans, &backends, &input, &stop))
    };
    run_to_end(work, timeout, &stop).await?;
    findings.check().map_err(|why| anyhow!(RunFailure(why)))
}

/// Runs `work` to its end. At the time-out or a signal it sets `stop`, and waits only a little longer.
async fn run_to_end(
    work: impl Future<Output = anyhow::Result<()>>,
    timeout: Duration,
    stop: &StopFlag,
) -> anyhow::Result<()> {
    let shutdown = shutdown_signal()?;
    let mut work = std::pin::pin!(work);
    tokio::select! {
        result = &mut work => result,
        () = tokio::time::sleep(timeout) => {
            stop.set();
            let _ = tokio::time::timeout(GRACE_AFTER_TIMEOUT, work).await;
            bail!(RunFailure(format!("timed out after {timeout:?} (--timeout)")))
        }
        () = shutdown => {
            stop.set();
            let _ = tokio::time::timeout(GRACE_AFTER_SIGNAL, work).await;
            // A reader that closed stdout, such as `head`, has all that it wanted.
            if is_stdout_closed() {
                return Ok(());
            }
            bail!(RunFailure("stopped by a signal before the work was done".to_owned()))
        }
    }
}
