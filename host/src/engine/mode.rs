//! How a run behaves. The commands and their flags differ in these three things alone.

/// How often a run that ends tries a list, an event, a start, a flush or a commit.
pub const FINITE_TRIES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunMode {
    pub source: Source,
    pub extent: Extent,
    pub performs: Performs,
}

/// Where the objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Cluster,
    /// `--from` and `demo`
    Files,
    /// `plugin test`: a cluster in memory, on a fake clock. It grants a plugin everything, and its
    /// author may see all of the output.
    Simulation,
}

/// How far the pipelines are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// They are only planned, as for `rbac`, and need no grant's credential.
    Plan,
    /// They are planned and checked. With `skips_missing`, a variable or a file that this machine lacks
    /// gets a stand-in, and is no error.
    Validate { skips_missing: bool },
    /// They handle all that there is, and end.
    Once,
    /// They run until they are stopped. Only then do `resync` and `debounce` apply, and is anything
    /// tried for ever.
    Live,
}

/// Which effects are real. The others are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Performs {
    Nothing,
    Files,
    /// Also requests, writes to the cluster, reloads and Leases.
    Everything,
}

impl RunMode {
    /// `run`
    pub const LIVE: Self = Self {
        source: Source::Cluster,
        extent: Extent::Live,
        performs: Performs::Everything,
    };
    /// The commands that run no pipeline.
    pub const PLAN: Self = Self {
        source: Source::Cluster,
        extent: Extent::Plan,
        performs: Performs::Nothing,
    };
    /// `run --from --dry-run`, and `demo`
    pub const FILES_DRY_RUN: Self = Self {
        source: Source::Files,
        extent: Extent::Once,
        performs: Performs::Nothing,
    };
    /// `plugin test`
    pub const SIMULATION: Self = Self {
        source: Source::Simulation,
        ..Self::FILES_DRY_RUN
    };

    pub fn is_live(self) -> bool {
        self.extent == Extent::Live
    }

    /// Whether a plugin's timers fire. In a simulation they do, on its fake clock.
    pub fn fires_timers(self) -> bool {
        self.is_live() || self.is_simulation()
    }

    /// How often anything is tried before the run gives up on it. `None` for no end.
    pub fn tries(self) -> Option<u32> {
        (!self.is_live()).then_some(FINITE_TRIES)
    }

    pub fn validates(self) -> bool {
        matches!(self.extent, Extent::Validate { .. })
    }

    pub fn skips_missing_values(self) -> bool {
        matches!(self.extent, Extent::Validate { skips_missing } if skips_missing)
    }

    pub fn reads_files(self) -> bool {
        self.source != Source::Cluster
    }

    pub fn is_simulation(self) -> bool {
        self.source == Source::Simulation
    }

    pub fn writes_files(self) -> bool {
        self.performs != Performs::Nothing
    }

    pub fn sends_requests(self) -> bool {
        self.performs == Performs::Everything
    }
}
