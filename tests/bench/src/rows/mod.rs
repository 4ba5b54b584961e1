//! The rows of the benchmark, and the rounds that each is run in.

mod acting;
mod batches;
mod big;
mod bus;
mod cluster_state;
mod compaction;
mod concurrency;
mod etcd;
mod fight;
mod footprint;
mod from;
mod generate;
mod history;
mod hosts;
mod join;
mod languages;
mod large;
mod live;
mod moves;
mod operator;
mod outage;
mod reads;
mod restart;
mod spread;
mod stream;
mod sync;
mod tenants;
mod tenfold;
mod traps;
mod xds;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use informlet_tests::Cluster;
use informlet_tests::cluster::TENANT;
use informlet_tests::objects::{With, object};
use serde_json::{Value, json};

use crate::contender::{Contender, Job, Programs};
use crate::objects::{Kind, World};
use crate::report::{Figure, Report, number};
use crate::run::Run;
use crate::server::{List, Server};
use crate::sizes::Sizes;

/// A row that takes minutes by the clock is run no more often than this.
const MOST_LONG_ROUNDS: usize = 3;

/// A real server's CPU is noisy, so these two rows take this many times the rounds of the others.
const SYNC_ROUNDS_FACTOR: usize = 7;
const LIVE_ROUNDS_FACTOR: usize = 2;

/// The rows whose results stand together in docs/performance-results.md.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// informlet against other controllers
    Contenders,
    /// What `state`, an outage and objects that trap cost
    Faults,
    /// Pipelines that are shared out over replicas, and move between them
    Replicas,
    /// Pipeline objects
    Tenants,
    /// Plugins that send requests and write to the cluster
    Operators,
    /// Batches to a log store, a stream, the history, templates that join kinds, and generated objects
    Jobs,
    /// One plugin in Rust, Go and Python
    Languages,
    /// The bundled plugins, xDS and `--from` on large inputs
    Scale,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Row {
    /// 10,000 Pods from a real API server
    Sync,
    /// What an update costs a real API server
    Live,
    /// 200,000 updates at full speed
    Updates,
    /// From the wire to a record, at 1,000 events a second
    Latency,
    /// 100,000 Pods against 10,000
    Scale,
    /// 100,000 unchanged Pods, listed again
    Relist,
    /// A hosts file of 5,000 Nodes under a storm of changes
    Hosts,
    /// 50 pipelines on one watch
    Pipelines,
    /// Start-up, and the cost of doing nothing
    Idle,
    /// A sync of 10,000 Pods with `state`, and a restart with nothing changed
    Restart,
    /// The bytes saved per change, for 100,000 objects against 10,000
    Compaction,
    /// The API writes of `state: cluster` at 200 changes a second
    ClusterState,
    /// The bytes that `state: cluster` puts into etcd, at 1 and at 20 changes a second
    Etcd,
    /// 3,000 deletes while a webhook is down
    Outage,
    /// Memory while a webhook is down and objects come and go
    Churn,
    /// Healthy edits beside 100 objects that trap the plugin
    Traps,
    /// 30 and 300 pipelines on 3 replicas: the share of each, and its requests at rest
    Spread,
    /// The pause when a pipeline of 10,000 Pods moves to another replica
    Moves,
    /// 500 Pipeline objects: their start, their cost at rest, and the compiles of their one plugin
    Tenants,
    /// 500 Pipeline objects on 3 replicas
    TenantsSpread,
    /// A tenant's events beside tenants that spin, trap, flood and are edited in a loop
    Neighbours,
    /// 2,000 objects to a 100 ms endpoint, 32 at a time
    Concurrency,
    /// The Foo operator on 1,000 Foos
    Operator,
    /// Two writers that fight over 20 objects
    Fight,
    /// A reconcile that lists its own Jobs, among 10,000 others against 100
    Index,
    /// One Secret changes, among 5,000 objects that each read their own
    Wakes,
    /// 10,000 Events to a 50 ms sink, 100 at a time
    Batches,
    /// 50,000 changes into a JetStream stream, against a bare publisher
    Bus,
    /// The CPU and the memory of the history
    History,
    /// Templates over 5,000 Services against 500
    Join,
    /// Three objects for each of 1,000 namespaces
    Generate,
    /// The crashloop reporter in each language
    Languages,
    /// `files`, `template` and `endpoints` on much data, with the default limits
    Big,
    /// A change to one Service, while 1,000 xDS clients follow another
    Xds,
    /// 30,000 Pods from a file
    From,
    /// Each bundled plugin at ten times its usual size
    Tenfold,
}

impl Row {
    /// As on the command line.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self).expect("no row is skipped");
        value.get_name().to_owned()
    }

    pub fn part(self) -> Part {
        match self {
            Self::Sync
            | Self::Live
            | Self::Updates
            | Self::Latency
            | Self::Scale
            | Self::Relist
            | Self::Hosts
            | Self::Pipelines
            | Self::Idle => Part::Contenders,
            Self::Restart
            | Self::Compaction
            | Self::ClusterState
            | Self::Etcd
            | Self::Outage
            | Self::Churn
            | Self::Traps => Part::Faults,
            Self::Spread | Self::Moves => Part::Replicas,
            Self::Tenants | Self::TenantsSpread | Self::Neighbours => Part::Tenants,
            Self::Concurrency | Self::Operator | Self::Fight | Self::Index | Self::Wakes => {
                Part::Operators
            }
            Self::Batches | Self::Bus | Self::History | Self::Join | Self::Generate => Part::Jobs,
            Self::Languages => Part::Languages,
            Self::Big | Self::Xds | Self::From | Self::Tenfold => Part::Scale,
        }
    }

    pub fn run(self, bench: &Bench, report: &mut Report) -> Result<()> {
        let row = match self {
            Self::Sync => sync::run,
            Self::Live => live::run,
            Self::Updates => stream::updates,
            Self::Latency => stream::latency,
            Self::Scale => large::scale,
            Self::Relist => large::relist,
            Self::Hosts => hosts::run,
            Self::Pipelines => footprint::pipelines,
            Self::Idle => footprint::idle,
            Self::Restart => restart::run,
            Self::Compaction => compaction::run,
            Self::ClusterState => cluster_state::run,
            Self::Etcd => etcd::run,
            Self::Outage => outage::deletes,
            Self::Churn => outage::churn,
            Self::Traps => traps::run,
            Self::Spread => spread::run,
            Self::Moves => moves::run,
            Self::Tenants => tenants::many,
            Self::TenantsSpread => tenants::spread,
            Self::Neighbours => tenants::neighbours,
            Self::Concurrency => concurrency::run,
            Self::Operator => operator::run,
            Self::Fight => fight::run,
            Self::Index => reads::index,
            Self::Wakes => reads::wakes,
            Self::Batches => batches::run,
            Self::Bus => bus::run,
            Self::History => history::run,
            Self::Join => join::run,
            Self::Generate => generate::run,
            Self::Languages => languages::run,
            Self::Big => big::run,
            Self::Xds => xds::run,
            Self::From => from::run,
            Self::Tenfold => tenfold::run,
        };
        row(bench, report)
    }
}

pub struct Bench {
    pub programs: Programs,
    pub sizes: Sizes,
    pub rounds: usize,
}

/// Objects, and their list as the scripted server sends it.
struct Scene {
    world: World,
    list: Arc<List>,
}

impl Scene {
    fn new(world: World) -> Self {
        let list = List::of(&world);
        Self { world, list }
    }

    fn pods(count: usize) -> Self {
        Self::new(World::new(Kind::Pod, count))
    }

    fn nodes(count: usize) -> Self {
        Self::new(World::new(Kind::Node, count))
    }
}

/// A kubeconfig for the namespace `default`, of a user who may do anything and whom the audit log shows.
fn tenant_as_admin(cluster: &Cluster) -> Value {
    let group = "rbac.authorization.k8s.io";
    let role = json!({"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"});
    let binding = object("ClusterRoleBinding", "tenant")
        .with("roleRef", role)
        .with("subjects", json!([{"kind": "User", "name": "tenant"}]));
    cluster.apply(&binding);
    let kubeconfig = cluster.kubeconfig_for(cluster.addr(), TENANT);
    kubeconfig.with("contexts.0.context.namespace", "default")
}

fn count(count: usize) -> String {
    number(count as f64)
}

impl Bench {
    pub fn warm_compile_cache(&self) -> Result<()> {
        self.synced(Contender::Informlet, Job::Pods, &Scene::pods(1))?;
        self.synced(Contender::Informlet, Job::Hosts, &Scene::nodes(1))?;
        Ok(())
    }

    /// Starts a contender on a scripted server of its own, and waits until it has synced.
    fn synced(&self, contender: Contender, job: Job, scene: &Scene) -> Result<(Run, Server)> {
        let server = Server::start(&scene.list);
        let run = self.programs.start(contender, job, &server.kubeconfig())?;
        Self::wait_synced(&run, &server, job, scene)?;
        Ok((run, server))
    }

    /// Checks a contender's first output, and returns when it is watching and at rest.
    fn wait_synced(run: &Run, server: &Server, job: Job, scene: &Scene) -> Result<()> {
        let output = match job {
            Job::Hosts => run.wait_for_hosts(&scene.world.hosts()),
            _ => run.sync(&scene.world.sets()).map(drop),
        };
        // An unexpected request explains a missing output.
        server.check_requests().and(output)?;
        server.wait_for_watch(1)?;
        run.settle()?;
        Ok(())
    }

    /// Has each contender give a value for each of `names`, once a round. Each round starts with
    /// another contender, so that none always has the same place.
    fn measure<const N: usize>(
        &self,
        contenders: &[Contender],
        names: [String; N],
        measure: impl FnMut(Contender) -> Result<[f64; N]>,
    ) -> Result<[Figure; N]> {
        Self::measure_in_rounds(self.rounds, contenders, names, measure)
    }

    /// As [`Self::measure`], of informlet alone and in at most [`MOST_LONG_ROUNDS`].
    fn measure_long<const N: usize>(
        &self,
        names: [String; N],
        mut measure: impl FnMut() -> Result<[f64; N]>,
    ) -> Result<[Figure; N]> {
        let rounds = self.rounds.min(MOST_LONG_ROUNDS);
        Self::measure_in_rounds(rounds, &[Contender::Informlet], names, |_| measure())
    }

    fn measure_in_rounds<const N: usize>(
        round_count: usize,
        contenders: &[Contender],
        names: [String; N],
        mut measure: impl FnMut(Contender) -> Result<[f64; N]>,
    ) -> Result<[Figure; N]> {
        let mut rounds = BTreeMap::<Contender, Vec<[f64; N]>>::new();
        for round in 0..round_count {
            for &contender in contenders.iter().cycle().skip(round).take(contenders.len()) {
                let values = measure(contender).context(contender.name())?;
                eprintln!(
                    "    {:<23}{}",
                    contender.name(),
                    values.map(number).join("  ")
                );
                rounds.entry(contender).or_default().push(values);
            }
        }
        Ok(std::array::from_fn(|index| Figure {
            name: names[index].clone(),
            samples: (rounds.iter())
                .map(|(contender, rounds)| {
                    (
                        *contender,
                        rounds.iter().map(|values| values[index]).collect(),
                    )
                })
                .collect(),
        }))
    }
}
