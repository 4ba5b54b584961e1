//! Notices changes to the configuration and the plugins.
//!
//! It polls: that follows a ConfigMap's symlink swap, and works on mounts that send no events.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::{Config, Diagnostics, Sources};

const INTERVAL: Duration = Duration::from_millis(500);
/// A file that is still being written changes again within this.
const SETTLE: Duration = Duration::from_millis(150);

type Stamp = Option<[i64; 5]>;

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some([
        file.ino() as i64,
        file.size() as i64,
        file.mtime(),
        file.ctime(),
        file.ctime_nsec(),
    ])
}

pub struct ConfigWatch {
    sources: Sources,
    /// Plugins and `fromFile` values that the configuration names.
    named: Vec<PathBuf>,
    seen: BTreeMap<PathBuf, Stamp>,
}

impl ConfigWatch {
    /// Call it before the first load, so that no change is missed.
    pub fn new(sources: Sources) -> Self {
        let mut watch = Self {
            sources,
            named: Vec::new(),
            seen: BTreeMap::new(),
        };
        watch.seen = watch.look();
        watch
    }

    fn look(&self) -> BTreeMap<PathBuf, Stamp> {
        let dropped = self
            .sources
            .plugin_dir
            .iter()
            .filter_map(|dir| dir.read_dir().ok())
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let paths = self
            .sources
            .file
            .iter()
            .chain(&self.named)
            .cloned()
            .chain(dropped.filter(|path| !path.is_dir()));
        paths.map(|path| (path.clone(), stamp(&path))).collect()
    }

    fn follow(&mut self, config: &Config) {
        let specs = config
            .pipelines
            .values()
            .filter_map(|entry| entry.spec.as_ref().ok());
        let filters = specs
            .clone()
            .flat_map(|spec| spec.filters.iter().chain([&spec.handler]))
            .filter_map(|plugin| plugin.source.path());
        let named = specs
            .flat_map(|spec| &spec.inputs)
            .chain(&config.plugin_files)
            .map(PathBuf::as_path)
            .chain(filters);
        for path in named {
            self.seen
                .entry(path.to_owned())
                .or_insert_with(|| stamp(path));
            if !self.named.iter().any(|known| known == path) {
                self.named.push(path.to_owned());
            }
        }
    }

    /// Calls `changed` from a thread of its own with each new load, until it returns false.
    pub fn spawn(
        mut self,
        first: &Config,
        changed: impl Fn(Result<Config, Diagnostics>) -> bool + Send + 'static,
    ) -> std::io::Result<()> {
        // A pipe cannot be read twice.
        if self
            .sources
            .file
            .as_ref()
            .map_or(self.sources.plugin_dir.is_none(), |file| !file.is_file())
        {
            return Ok(());
        }
        self.follow(first);
        let poll = move || {
            loop {
                std::thread::sleep(INTERVAL);
                if self.look() == self.seen {
                    continue;
                }
                for _ in 0..4 {
                    self.seen = self.look();
                    std::thread::sleep(SETTLE);
                    if self.look() == self.seen {
                        break;
                    }
                }
                let loaded = Config::load(&self.sources);
                loaded.iter().for_each(|config| self.follow(config));
                if !changed(loaded) {
                    return;
                }
            }
        };
        std::thread::Builder::new()
            .name("config".to_owned())
            .spawn(poll)
            .map(drop)
    }
}
