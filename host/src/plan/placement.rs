//! Which hosts run a pipeline, and where its state is kept: the table in `docs/reference/replicas.md`.

use std::path::{Path, PathBuf};

use super::InitAnswer;
use super::site::{self, Site};
use crate::base::diagnostic::Diagnostic;
use crate::config::{Delivery, Lease, PipelineConfig, RunOn, Spec, State};
use crate::engine::{Extent, RunMode};
use crate::grant::DefinedIn;
use crate::state::Location;

/// What a pipeline got, for this host and this kind of run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Whether it runs only while this host holds its Lease.
    pub needs_lease: bool,
    /// It runs only while this host holds its lock in this folder. A state's folder has a lock of its own.
    pub lock_folder: Option<PathBuf>,
    pub state: Option<Location>,
}

impl Placement {
    /// Whether its lock is in the folder where `other` has its state.
    pub fn locks_state_of(&self, other: &Self) -> bool {
        matches!(&other.state, Some(Location::Folder(it)) if self.lock_folder.as_ref() == Some(it))
    }

    /// Whether both have a state, and in different places.
    pub fn takes_state_of(&self, other: &Self) -> bool {
        self.state.is_some() && other.state.is_some() && self.state != other.state
    }

    /// Whether it needs a Lease or a lock, and one host could have that while another has `other`'s.
    pub fn is_held_apart_from(&self, other: &Self) -> bool {
        let shares_lease = self.needs_lease && other.needs_lease;
        let shares_lock = self.folder().is_some() && self.folder() == other.folder();
        (self.needs_lease || self.folder().is_some()) && !shares_lease && !shares_lock
    }

    /// The folder of its state or its lock.
    pub(super) fn folder(&self) -> Option<&Path> {
        match &self.state {
            Some(Location::Folder(folder)) => Some(folder),
            Some(Location::Cluster { .. }) | None => self.lock_folder.as_deref(),
        }
    }
}

impl std::fmt::Display for Placement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.lock_folder, &self.state) {
            _ if self.needs_lease => f.write_str("runs on the leader")?,
            (Some(folder), _) => write!(f, "runs on the host that locks {}", folder.display())?,
            (None, Some(Location::Folder(_))) => {
                f.write_str("runs on the host that locks its state")?
            }
            (None, _) => f.write_str("runs on every host")?,
        }
        match &self.state {
            // The names of its Secrets are known only once the Leases have been read.
            Some(Location::Cluster { .. }) => f.write_str("; state in the cluster"),
            Some(folder) => write!(f, "; state in {folder}"),
            None => f.write_str("; no state"),
        }
    }
}

/// What the table asks of a pipeline and its plugin.
#[derive(Clone, Copy)]
pub(super) struct Conduct {
    /// It may send a request, or write to the cluster.
    sends: bool,
    /// It has `delivery: every`. In a Pod, its log is then a sink.
    reports: bool,
    reconciles: bool,
    /// It has `tracksReads` in place of `reconciles`, since it must know after a restart what it has done.
    remembers: bool,
    /// It has files or address sets, which each Pod may need for itself.
    publishes: bool,
}

impl Conduct {
    pub(super) fn of(config: &PipelineConfig, answer: &InitAnswer) -> Self {
        Self {
            sends: config.allow.may_send(),
            reports: config.delivery.or(answer.delivery) == Some(Delivery::Every),
            reconciles: answer.reconciles,
            remembers: answer.tracks_reads && !answer.reconciles,
            // `--dir` grants a folder to every dropped plugin, so that grant alone says nothing.
            publishes: config.allow.xds || answer.needs.iter().any(|need| need == "dir"),
        }
    }
}

/// What a pipeline keeps between its runs.
enum Keeps {
    Nothing,
    LockInDefaultFolder,
    StateInDefaultFolder,
    StateInFolder(PathBuf),
    StateInCluster,
}

/// Why only the user can say which Pods run a pipeline.
enum Doubt {
    Publishes,
    UnknownReplicas,
}

/// What the `state` key says, if there is one.
fn named_state(config: &PipelineConfig) -> Option<Keeps> {
    Some(match config.state.as_ref()? {
        State::Off(_) => Keeps::Nothing,
        State::Folder { dir } => Keeps::StateInFolder(dir.clone()),
        State::Cluster(_) => Keeps::StateInCluster,
    })
}

/// The table, for a live pipeline from a file.
fn choose(
    config: &PipelineConfig,
    conduct: Conduct,
    site: &Site,
    lease: &Lease,
) -> Result<(RunOn, Keeps), Doubt> {
    let is_in_pod = !matches!(site, Site::Machine(_));
    let acts = conduct.sends
        || (is_in_pod && conduct.reports)
        || (conduct.remembers && !conduct.publishes);
    let named = named_state(config);

    let run_on = match (config.run_on, &named) {
        (Some(run_on), _) => run_on,
        (None, Some(Keeps::StateInCluster)) => RunOn::Leader,
        // Hosts that share the folder take turns by its lock.
        (None, Some(Keeps::StateInFolder(_))) => RunOn::All,
        _ if !(acts && is_in_pod) => RunOn::All,
        _ if conduct.publishes => return Err(Doubt::Publishes),
        _ if matches!(site, Site::Pod) && !lease.has_prefix() => {
            return Err(Doubt::UnknownReplicas);
        }
        _ => RunOn::Leader,
    };

    let acts_on_machine = acts && !is_in_pod;
    let keeps = match (named, run_on) {
        (None, RunOn::Leader) if !conduct.reconciles => Keeps::StateInCluster,
        (None, RunOn::All) if acts_on_machine && !conduct.reconciles => Keeps::StateInDefaultFolder,
        (None | Some(Keeps::Nothing), _) if acts_on_machine && config.run_on.is_none() => {
            Keeps::LockInDefaultFolder
        }
        (named, _) => named.unwrap_or(Keeps::Nothing),
    };
    Ok((run_on, keeps))
}

/// For a run that ends, and for `run PLUGIN`.
fn only_what_is_named(config: &PipelineConfig) -> (RunOn, Keeps) {
    match named_state(config) {
        Some(Keeps::StateInCluster) => (RunOn::Leader, Keeps::StateInCluster),
        named => (RunOn::All, named.unwrap_or(Keeps::Nothing)),
    }
}

/// A Pipeline object runs on one replica, wherever the host is.
fn for_tenant(config: &PipelineConfig, conduct: Conduct) -> (RunOn, Keeps) {
    let default = match conduct.reconciles {
        true => Keeps::Nothing,
        false => Keeps::StateInCluster,
    };
    (RunOn::Leader, named_state(config).unwrap_or(default))
}

impl Doubt {
    fn error(&self, spec: &Spec) -> Diagnostic {
        let name = &spec.name;
        let file = match spec.defined_in {
            DefinedIn::DropIn => format!(" to {name}.yaml"),
            DefinedIn::ConfigFile | DefinedIn::Flags | DefinedIn::Object => String::new(),
        };
        let (why, help) = match self {
            Self::Publishes => (
                "each Pod may need its files or address sets",
                format!(
                    "add `runOn: all`{file} for every Pod to run it, with no state; or `runOn: leader` for only one Pod to act and to have them"
                ),
            ),
            Self::UnknownReplicas => (
                "this Pod does not know which others are its replicas",
                format!(
                    "add `runOn: all`{file} for every Pod to run it, with no state, as in a sidecar; or give the -c file \
                     `lease: {{ prefix: NAME }}`, and of the Pods with that NAME only one runs it. \
                     To check a file for the chart, set INFORMLET_RELEASE"
                ),
            ),
        };
        let message = format!(
            "pipeline {name:?} needs `runOn`: what it sends, writes or reports would be repeated by every Pod, and {why}"
        );
        spec.origin.error(message).help(help)
    }
}

/// All that a placement depends on, besides the pipeline.
pub struct Placer<'a> {
    /// `None` for a command that has no use for the defaults.
    pub site: Option<&'a Site>,
    pub lease: &'a Lease,
    /// The host's own.
    pub namespace: &'a str,
    /// The API server's, if the command has one.
    pub address: Option<&'a str>,
    pub mode: RunMode,
}

impl Placer<'_> {
    pub(super) fn place(&self, spec: &Spec, conduct: Conduct) -> Result<Placement, Diagnostic> {
        let (run_on, keeps) = match self.site {
            _ if spec.tenant().is_some() => for_tenant(&spec.config, conduct),
            Some(site) if spec.defined_in != DefinedIn::Flags => {
                choose(&spec.config, conduct, site, self.lease).map_err(|it| it.error(spec))?
            }
            Some(_) | None => only_what_is_named(&spec.config),
        };
        // The commands that run nothing say what a host would take.
        let takes_hold = match self.mode.extent {
            Extent::Plan | Extent::Validate { .. } => true,
            Extent::Once | Extent::Live => self.mode.sends_requests() && !self.mode.reads_files(),
        };
        let mut placement = Placement {
            needs_lease: takes_hold && run_on == RunOn::Leader,
            ..Placement::default()
        };
        match keeps {
            Keeps::Nothing => {}
            Keeps::LockInDefaultFolder => {
                placement.lock_folder = self.default_folder(spec)?.filter(|_| takes_hold);
            }
            Keeps::StateInDefaultFolder => {
                placement.state = self.default_folder(spec)?.map(Location::Folder);
            }
            Keeps::StateInFolder(folder) => placement.state = Some(Location::Folder(folder)),
            Keeps::StateInCluster => {
                placement.state = Some(Location::Cluster {
                    namespace: self.lease.namespace(self.namespace).to_owned(),
                    lease: match spec.tenant() {
                        Some(tenant) => self.lease.name_of_tenant(tenant),
                        None => self.lease.name(&spec.name),
                    },
                });
            }
        }
        Ok(placement)
    }

    /// Where the pipeline's state is, if it has one whatever its plugin. No plugin is loaded for this.
    pub fn find_state(&self, spec: &Spec) -> Result<Option<Location>, Diagnostic> {
        let likeliest_to_have_one = Conduct {
            sends: true,
            reports: true,
            reconciles: false,
            remembers: true,
            publishes: false,
        };
        Ok(self.place(spec, likeliest_to_have_one)?.state)
    }

    /// `None` for a dry run on a machine that has no such folder, and so nothing there to read.
    fn default_folder(&self, spec: &Spec) -> Result<Option<PathBuf>, Diagnostic> {
        let Some(Site::Machine(of_configuration)) = self.site else {
            return Ok(None);
        };
        let folder = of_configuration.clone().and_then(|it| {
            let folder = site::folder_of_cluster(&it, self.address);
            if self.mode.writes_files() {
                site::check_writable(&folder)?;
            }
            Ok(folder)
        });
        if self.mode.is_live() && !self.mode.writes_files() {
            return Ok(folder.ok());
        }
        folder.map(Some).map_err(|why| {
            let message = format!(
                "pipeline {:?} sends, writes or remembers, so it needs a folder for its state or its lock, and {why}",
                spec.name
            );
            let help = "set XDG_STATE_HOME, or name a folder with `state: { dir: PATH }`; \
                        to do without, give it `runOn: all` and `state: none`";
            spec.origin.error(message).help(help.to_owned())
        })
    }
}
