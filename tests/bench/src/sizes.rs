//! How many objects, changes and seconds each row takes.

use std::time::Duration;

pub struct Sizes {
    pub pods: usize,
    pub live_updates: usize,
    pub updates: usize,
    /// No more than `pods`, so that no event undoes another.
    pub paced_events: usize,
    pub nodes: usize,
    pub node_updates: usize,
    pub commits: usize,
    pub pipelines: usize,
    pub idle_seconds: f64,
    /// How many rewrites of the state's log are measured.
    pub compactions: usize,
    /// The ConfigMaps of the rows that run by the clock.
    pub config_maps: usize,
    pub cluster_state_seconds: usize,
    /// Changes a second, and seconds.
    pub etcd_runs: &'static [(usize, usize)],
    pub deletes: usize,
    pub outage_seconds: usize,
    /// An even number, since its two halves are compared.
    pub churn_seconds: usize,
    pub trapping: usize,
    /// A multiple of 100.
    pub listed_with_traps: usize,
    /// How many healthy edits are made while the objects that trap are retried.
    pub healthy_edits: usize,
    pub posts: usize,
    pub foos: usize,
    pub fight: Duration,
    /// The Jobs of others, among which a reconcile finds its own. A multiple of 100.
    pub jobs: usize,
    pub reconciles: usize,
    /// The objects that each read a Secret of their own.
    pub readers: usize,
    pub events: usize,
    pub messages: usize,
    /// A multiple of 200, and at least 1,000.
    pub outcomes: usize,
    pub services: usize,
    /// The namespaces that get generated objects.
    pub teams: usize,
    /// How long those are then left alone.
    pub generated_rest: Duration,
    pub crashing_pods: usize,
    pub xds_clients: usize,
    /// How many pipelines the replicas share, in the two cases that are measured.
    pub shared_pipelines: [usize; 2],
    /// The objects of the largest of those.
    pub largest_pipeline: usize,
    /// How long replicas get to share out the pipelines.
    pub spread_seconds: u64,
    /// The least time for which requests at rest are counted.
    pub rest_seconds: u64,
    /// Each has five Pipeline objects.
    pub tenant_namespaces: usize,
    /// How long those are left alone. At full size, each renews its watch in that time.
    pub tenants_rest: Duration,
    /// Flags that shorten a replica's Leases and watches.
    pub replica_flags: &'static [&'static str],
    /// The rows of the part `scale` divide their other sizes by this.
    pub shrink: usize,
    /// Each language, and the name of its example.
    pub languages: &'static [(&'static str, &'static str)],
}

impl Sizes {
    pub const FULL: Self = Self {
        pods: 10_000,
        live_updates: 1_000,
        updates: 200_000,
        paced_events: 4_000,
        nodes: 5_000,
        node_updates: 20_000,
        commits: 100,
        pipelines: 50,
        idle_seconds: 5.0,
        compactions: 4,
        config_maps: 1_000,
        cluster_state_seconds: 30,
        etcd_runs: &[(1, 420), (20, 120)],
        deletes: 3_000,
        outage_seconds: 60,
        churn_seconds: 120,
        trapping: 100,
        listed_with_traps: 8_000,
        healthy_edits: 20,
        posts: 2_000,
        foos: 1_000,
        fight: Duration::from_secs(30),
        jobs: 10_000,
        reconciles: 5_000,
        readers: 5_000,
        events: 10_000,
        messages: 50_000,
        outcomes: 1_000_000,
        services: 5_000,
        teams: 1_000,
        generated_rest: Duration::from_secs(60),
        crashing_pods: 50_000,
        xds_clients: 1_000,
        shared_pipelines: [30, 300],
        largest_pipeline: 2_400,
        spread_seconds: 60,
        rest_seconds: 120,
        tenant_namespaces: 100,
        tenants_rest: Duration::from_secs(240),
        replica_flags: &[],
        shrink: 1,
        languages: &[
            ("Rust", "crashloop"),
            ("Go", "go/crashloop"),
            ("Python", "python/crashloop"),
        ],
    };
    pub const TINY: Self = Self {
        pods: 100,
        live_updates: 20,
        updates: 500,
        paced_events: 100,
        nodes: 100,
        node_updates: 200,
        commits: 5,
        pipelines: 3,
        idle_seconds: 0.2,
        compactions: 1,
        config_maps: 20,
        cluster_state_seconds: 1,
        etcd_runs: &[(20, 1)],
        deletes: 30,
        outage_seconds: 1,
        churn_seconds: 2,
        trapping: 4,
        listed_with_traps: 100,
        healthy_edits: 2,
        posts: 100,
        foos: 5,
        fight: Duration::from_secs(9),
        jobs: 300,
        reconciles: 20,
        readers: 30,
        events: 200,
        messages: 1_500,
        outcomes: 2_000,
        services: 30,
        teams: 5,
        generated_rest: Duration::from_secs(4),
        crashing_pods: 1_000,
        xds_clients: 5,
        shared_pipelines: [4, 6],
        largest_pipeline: 12,
        spread_seconds: 2,
        rest_seconds: 2,
        tenant_namespaces: 2,
        tenants_rest: Duration::from_secs(2),
        replica_flags: &["--lease-seconds=6", "--request-timeout=3s"],
        shrink: 100,
        // A dev build takes long to compile the others.
        languages: &[("Rust", "crashloop")],
    };
}
