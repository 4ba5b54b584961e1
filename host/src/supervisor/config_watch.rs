//! Notices changes to the configuration and the plugins, and reads them again at SIGHUP.
//!
//! It polls: that follows a ConfigMap's symlink swap, and works on mounts that send no events.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::base::diagnostic::Diagnostics;
use crate::config::{Config, Registries, Sources};
use crate::engine::RunMode;
use crate::plan::Setup;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A file that is still being written changes again within this.
const SETTLE_TIME: Duration = Duration::from_millis(150);
/// A file that never settles is read after so many waits.
const MAX_SETTLE_WAITS: usize = 4;

pub struct Reload {
    /// The configuration, or why it is refused as a whole.
    pub loaded: Result<Setup, Diagnostics>,
    /// It was read because of SIGHUP, and perhaps no file has changed.
    pub was_asked_for: bool,
    /// Those of the last configuration that was not refused, with their keys as they are now.
    pub registries: Registries,
}

pub type Reloads = mpsc::UnboundedReceiver<Reload>;

/// It differs whenever a file was written or replaced.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: i64,
    /// The inode's own change time, in seconds and nanoseconds. No program can set it.
    changed: (i64, i64),
}

/// `None` for a file that is missing.
fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some(Stamp {
        inode: file.ino(),
        size: file.size(),
        modified: file.mtime(),
        changed: (file.ctime(), file.ctime_nsec()),
    })
}

pub struct ConfigWatch {
    sources: Sources,
    mode: RunMode,
    /// Plugins, keys and `fromFile` values that any version of the configuration has named.
    named_files: BTreeSet<PathBuf>,
    seen: BTreeMap<PathBuf, Option<Stamp>>,
    registries: Registries,
    /// Set at SIGHUP.
    is_asked: Arc<AtomicBool>,
}

/// `is_asked` is `None` if there is nothing to read again.
async fn follow_hangups(mut hangups: Signal, is_asked: Option<Arc<AtomicBool>>) {
    while hangups.recv().await.is_some() {
        match &is_asked {
            Some(is_asked) => {
                info!("SIGHUP: reading the configuration again");
                is_asked.store(true, Ordering::Relaxed);
            }
            None => warn!("SIGHUP is ignored, since this run reads its configuration once"),
        }
    }
}

impl ConfigWatch {
    /// Call it before the first load, so that no change is missed. From then on SIGHUP does not end
    /// a live host.
    pub fn new(sources: Sources, mode: RunMode) -> std::io::Result<Self> {
        let mut watch = Self {
            sources,
            mode,
            named_files: BTreeSet::new(),
            seen: BTreeMap::new(),
            registries: Registries::default(),
            is_asked: Arc::default(),
        };
        if mode.is_live() {
            let is_asked = watch.can_change().then(|| watch.is_asked.clone());
            tokio::spawn(follow_hangups(signal(SignalKind::hangup())?, is_asked));
        }
        watch.seen = watch.stamps();
        Ok(watch)
    }

    fn can_change(&self) -> bool {
        let can_be_read_again = match &self.sources.file {
            // A pipe cannot be read twice.
            Some(file) => file.is_file(),
            None => self.sources.plugin_dir.is_some(),
        };
        can_be_read_again && self.mode.is_live()
    }

    /// Polls on a thread of its own. `first` is the configuration that was loaded since `new`.
    pub fn start(mut self, first: &Config) -> std::io::Result<Reloads> {
        let (sender, reloads) = mpsc::unbounded_channel();
        if self.can_change() {
            self.follow(first);
            let poll = move || loop {
                let version = self.next_version();
                if sender.send(version).is_err() {
                    // The supervisor has stopped.
                    return;
                }
            };
            std::thread::Builder::new()
                .name("config".to_owned())
                .spawn(poll)?;
        }
        Ok(reloads)
    }

    /// Blocks until a file has changed and settled, or until SIGHUP, and loads the configuration.
    fn next_version(&mut self) -> Reload {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            if self.is_asked.load(Ordering::Relaxed) || self.stamps() != self.seen {
                break;
            }
        }
        for _ in 0..MAX_SETTLE_WAITS {
            self.seen = self.stamps();
            std::thread::sleep(SETTLE_TIME);
            if self.stamps() == self.seen {
                break;
            }
        }
        let was_asked_for = self.is_asked.swap(false, Ordering::Relaxed);
        let loaded = Setup::load(&self.sources, self.mode);
        match &loaded {
            Ok(setup) => self.follow(&setup.config),
            Err(_) => self.registries.read_keys(),
        }
        Reload {
            loaded,
            was_asked_for,
            registries: self.registries.clone(),
        }
    }

    fn stamps(&self) -> BTreeMap<PathBuf, Option<Stamp>> {
        let mut paths = self.named_files.clone();
        paths.extend(self.sources.file.clone());
        if let Some(dir) = &self.sources.plugin_dir
            && let Ok(entries) = dir.read_dir()
        {
            let dropped = entries.flatten().map(|entry| entry.path());
            paths.extend(dropped.filter(|path| !path.is_dir()));
        }
        paths
            .into_iter()
            .map(|path| (path.clone(), stamp(&path)))
            .collect()
    }

    /// Keeps what is needed to notice and judge changes to the files that `config` names.
    fn follow(&mut self, config: &Config) {
        self.registries = config.registries.clone();
        let inputs = config.inputs();
        let inputs = inputs.iter().map(PathBuf::as_path);
        let plugins = config.pipelines.values().flat_map(|entry| &entry.plugins);
        for path in inputs.chain(plugins.filter_map(|plugin| plugin.file())) {
            self.seen
                .entry(path.to_owned())
                .or_insert_with(|| stamp(path));
            self.named_files.insert(path.to_owned());
        }
    }
}
