//! `run` and `validate`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::pipelines::PipelineArgs;
use super::print;
use crate::config::{Config, units};
use crate::effect::{Performs, xds};
use crate::plan::{Mode, Plan, Services};
use crate::run::live::{self, ConfigWatch};
use crate::run::{RunFailure, blocking, once, plan_offline, replay, shutdown};
use crate::source::ClusterArgs;
use crate::source::input::Input;

/// How long the call in hand may take once a run that ends is told to stop.
const GRACE: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct RunArgs {
    /// List, deliver, commit and exit: three tries each, no timers, exit 1 if anything failed
    #[arg(long)]
    once: bool,
    /// As --once, from a file, a folder or `-`, with no cluster; it may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// How long --once or --from may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = units::positive_duration)]
    timeout: Duration,
    /// Print each effect, with a diff for files, and perform none
    #[arg(long)]
    dry_run: bool,
    /// With --from: really send requests, apply objects and reload
    #[arg(long, requires = "from", conflicts_with = "dry_run")]
    live_effects: bool,
    /// Serve /healthz, /readyz, /metrics and /status there; `:PORT` is every interface
    #[arg(long, value_name = "ADDR", conflicts_with_all = ["once", "from"], value_parser = listen_address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    pipelines: PipelineArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct ValidateArgs {
    #[command(flatten)]
    pipelines: PipelineArgs,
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

/// Runs `work` to its end, the time-out, or a signal.
async fn bounded(
    timeout: Duration,
    stop: &AtomicBool,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let signalled = shutdown()?;
    let mut work = std::pin::pin!(work);
    let timed_out = tokio::select! {
        result = &mut work => return result,
        () = tokio::time::sleep(timeout) => true,
        () = signalled => false,
    };
    stop.store(true, Ordering::Relaxed);
    let _ = tokio::time::timeout(
        if timed_out {
            Duration::from_millis(250)
        } else {
            GRACE
        },
        work,
    )
    .await;
    match timed_out {
        true => Err(RunFailure(format!("timed out after {timeout:?} (--timeout)")).into()),
        // The reader has all that it wanted.
        false if crate::effect::is_stdout_closed() => Ok(()),
        false => Err(RunFailure("stopped by a signal before the work was done".to_owned()).into()),
    }
}

/// Loads and plans with no cluster.
pub async fn check(
    args: &PipelineArgs,
    mut services: Services,
) -> anyhow::Result<(Vec<Plan>, crate::config::Lease)> {
    let config = args.load(false)?;
    let lease = config.lease.clone();
    services.namespace = args.scope.namespace.clone().unwrap_or(services.namespace);
    services.guard(&args.sources(), &config);
    Ok((
        plan_offline(config, &Arc::new(services), |_| None).await?,
        lease,
    ))
}

pub async fn validate(args: ValidateArgs, services: Services) -> anyhow::Result<()> {
    let (plans, _) = check(&args.pipelines, services).await?;
    for plan in &plans {
        let feeds: Vec<_> = plan
            .watches
            .iter()
            .flat_map(|watch| &watch.feeds)
            .map(ToString::to_string)
            .collect();
        print(format!(
            "{}: ok; watches {}\n",
            plan.spec().name,
            feeds.join("; ")
        ))?;
    }
    print(format!(
        "the configuration is valid: {} pipeline{}\n",
        plans.len(),
        if plans.len() == 1 { "" } else { "s" }
    ))
}

async fn run_from(args: RunArgs, config: Config, mut services: Services) -> anyhow::Result<()> {
    let paths = args.from.clone();
    let read = tokio::time::timeout(args.timeout, blocking(move || Input::read(&paths)));
    let input = read.await.map_err(|_| {
        RunFailure(format!(
            "the input did not end within {:?} (--timeout); --from reads all of it first",
            args.timeout
        ))
    })??;
    services.namespace = args
        .pipelines
        .scope
        .namespace
        .clone()
        .or(input.namespace.clone())
        .unwrap_or(services.namespace);
    services.performs.requests = args.live_effects;
    let specs = || config.pipelines.values().flat_map(|entry| &entry.spec);
    if args.live_effects && specs().any(|spec| !spec.config.allow.apply.is_empty()) {
        services.cluster = Some(args.cluster.connect().await?);
    }
    let services = Arc::new(services);
    let plans = plan_offline(config, &services, |kind| input.lookup(kind)).await?;
    let stop = Arc::new(AtomicBool::new(false));
    bounded(
        args.timeout,
        &stop.clone(),
        blocking(move || replay::run(&plans, &services, &input, &stop)),
    )
    .await
}

pub async fn run(mut args: RunArgs, mut services: Services) -> anyhow::Result<()> {
    args.pipelines.sends_nothing = args.dry_run || !args.from.is_empty() && !args.live_effects;
    let sources = args.pipelines.sources();
    let watch = ConfigWatch::new(sources.clone());
    let config = args.pipelines.load(!args.from.is_empty())?;
    let (acts, lasts) = (!args.dry_run, !args.once && args.from.is_empty());
    services.inputs = args
        .cluster
        .files()
        .chain(args.from.iter().cloned())
        .collect();
    services.guard(&sources, &config);
    services.mode = if lasts { Mode::Live } else { Mode::Finite };
    services.performs = Performs {
        files: acts,
        requests: acts,
        reloads: acts && lasts,
    };
    if acts {
        services.xds = Arc::new(xds::Registry::new(if lasts {
            xds::Use::Served
        } else {
            xds::Use::Unused
        }));
    }
    if !args.from.is_empty() {
        return run_from(args, config, services).await;
    }

    let cluster = match args.cluster.connect().await {
        Ok(cluster) => cluster,
        // What is wrong in the configuration is worth more than that there is no cluster.
        Err(error) => return config.errors().or(()).map_err(Into::into).and(Err(error)),
    };
    services.namespace = args
        .pipelines
        .scope
        .namespace
        .clone()
        .unwrap_or_else(|| cluster.namespace.clone());
    services.cluster = Some(cluster.clone());
    let services = Arc::new(services);
    if lasts {
        return live::run(
            config,
            services,
            cluster,
            live::Options {
                sources,
                watch,
                listen: args.listen,
            },
        )
        .await;
    }
    let stop = Arc::new(AtomicBool::new(false));
    bounded(
        args.timeout,
        &stop,
        once::run(config, services, cluster, stop.clone()),
    )
    .await
}
