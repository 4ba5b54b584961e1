//! How a run behaves. Whatever differs between the commands and their flags is decided here.

/// How often a run that ends tries a list, an event, a start, a flush or a commit.
pub const FINITE_TRIES: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    /// `run`
    Live,
    /// `run --dry-run`
    LiveDryRun,
    /// `run --once`
    Once,
    /// `run --once --dry-run`
    OnceDryRun,
    /// `run --from`
    From,
    /// `run --from --live-effects`
    FromWithLiveEffects,
    /// `run --from --dry-run`, and `demo`
    FromDryRun,
    /// `plugin test`, on a fake clock
    Simulation,
    /// `record`, which watches the cluster and runs no pipeline
    Record,
    /// `validate`, which only plans
    Validate,
    /// `validate --skip-missing`
    ValidateSkippingMissing,
    /// `rbac`, `release`, `plugin list` and `plugin inspect`, which run no pipeline and need no grant's
    /// credential
    Describe,
}

impl RunMode {
    /// Whether pipelines run until they are stopped. Only then do `resync` and `debounce` apply, and
    /// are dead letters tried again.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Live | Self::LiveDryRun)
    }

    /// How often anything is tried before the run gives up on it. `None` for no end.
    pub fn tries(self) -> Option<u32> {
        (!self.is_live()).then_some(FINITE_TRIES)
    }

    /// Whether a plugin's `requeue` sets a timer.
    pub fn runs_timers(self) -> bool {
        self.is_live() || self == Self::Simulation
    }

    /// Whether objects come from files, and not from a cluster.
    pub fn reads_files(self) -> bool {
        matches!(
            self,
            Self::From | Self::FromWithLiveEffects | Self::FromDryRun | Self::Simulation
        )
    }

    /// Whether an informer goes on to watch after its list.
    pub fn watches(self) -> bool {
        self.is_live() || self == Self::Record
    }

    /// Whether files are written. Otherwise their diffs are printed.
    pub fn writes_files(self) -> bool {
        self.sends_requests() || self == Self::From
    }

    /// Whether HTTP requests, writes to the cluster and Leases are sent. Otherwise requests, writes
    /// and reloads are printed.
    pub fn sends_requests(self) -> bool {
        matches!(self, Self::Live | Self::Once | Self::FromWithLiveEffects)
    }

    /// Whether what the pipeline writes to the cluster comes back through its watches.
    pub fn sees_own_writes(self) -> bool {
        matches!(self, Self::Live | Self::Simulation)
    }

    /// Whether several calls may be in flight. Output from files must come in one order.
    pub fn runs_concurrently(self) -> bool {
        !self.reads_files()
    }

    /// Whether a pipeline's `state` is read. A plugin's test starts from nothing each time.
    pub fn uses_state(self) -> bool {
        self != Self::Simulation
    }

    /// Whether a pipeline's state is written. Otherwise it is only read.
    pub fn saves_state(self) -> bool {
        self.writes_files()
    }

    /// Whether no effect at all is performed.
    pub fn only_previews(self) -> bool {
        !self.writes_files()
    }

    /// Whether the consumer is told to reload after each commit that changes a file.
    pub fn reloads_after_commits(self) -> bool {
        self == Self::Live
    }

    /// Whether the consumer is told to reload once, when all input is handled.
    pub fn reloads_at_the_end(self) -> bool {
        matches!(self, Self::Once | Self::FromWithLiveEffects)
    }

    pub fn serves_xds(self) -> bool {
        self == Self::Live
    }

    pub fn prints_address_sets(self) -> bool {
        matches!(self, Self::LiveDryRun | Self::OnceDryRun | Self::FromDryRun)
    }

    /// Whether a URL or a credential that comes from a file or a variable must be readable at load.
    pub fn checks_credentials(self) -> bool {
        self.sends_requests() || self.validates()
    }

    pub fn validates(self) -> bool {
        matches!(self, Self::Validate | Self::ValidateSkippingMissing)
    }

    /// Whether a variable or a file that this machine lacks gets a stand-in, and is no error.
    pub fn skips_missing_values(self) -> bool {
        self == Self::ValidateSkippingMissing
    }

    /// Whether a plugin is given every grant, whether or not it uses it.
    pub fn grants_everything(self) -> bool {
        self == Self::Simulation
    }

    /// Whether output that may hold Secret values is kept out of previews, and from other users. A
    /// plugin's author, who tests on a sample, must see all of it.
    pub fn protects_secret_values(self) -> bool {
        self != Self::Simulation
    }
}
