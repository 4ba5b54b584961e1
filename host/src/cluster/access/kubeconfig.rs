//! Finding and merging kubeconfig files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use kube::config::{Kubeconfig as File, KubeconfigError};

use super::context::Context;

const HELP: &str =
    "help: set KUBECONFIG, read objects from a file with `--from PATH`, or try `informlet demo`";

/// What the flags `--kubeconfig` and `--context` choose.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

fn check_unique<'a>(list: &str, mut names: impl Iterator<Item = &'a String>) -> anyhow::Result<()> {
    let mut seen = BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => bail!("`{list}` has the name {name:?} twice; remove one"),
        None => Ok(()),
    }
}

fn read_file(path: &Path) -> anyhow::Result<File> {
    let mut file = File::read_from(std::path::absolute(path)?).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => error.into(),
        KubeconfigError::Parse(error) => {
            let line = error.location().map_or(1, |at| at.line());
            anyhow!(
                "line {line} is not valid YAML, repeats a key, or has a value of the wrong type"
            )
        }
        error => anyhow!("{error}"),
    })?;
    check_unique("clusters", file.clusters.iter().map(|it| &it.name))?;
    check_unique("users", file.auth_infos.iter().map(|it| &it.name))?;
    check_unique("contexts", file.contexts.iter().map(|it| &it.name))?;
    file.current_context.take_if(|name| name.is_empty());
    Ok(file)
}

fn paths_from_environment() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => std::env::split_paths(&list).collect(),
        _ => Vec::new(),
    }
}

fn default_path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".kube/config"))
}

impl Kubeconfig {
    /// Every file that may be a kubeconfig, whether or not this run reads it.
    pub fn candidate_files(&self) -> Vec<PathBuf> {
        let mut files = paths_from_environment();
        files.extend(self.file.clone());
        files.extend(default_path());
        files
    }

    /// Only a file that the flag names must exist.
    fn files_to_read(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.file {
            return vec![file.clone()];
        }
        let mut files = paths_from_environment();
        if files.is_empty() {
            files.extend(default_path().filter(|file| file.exists()));
        }
        // To pass over a file in a closed folder would choose the next one's cluster.
        files.retain(|file| file.try_exists().unwrap_or(true));
        files
    }

    pub(super) fn load(&self) -> anyhow::Result<Context> {
        let mut merged = File::default();
        for path in self.files_to_read() {
            let failed = || format!("cannot read the kubeconfig {}", path.display());
            let file = read_file(&path).with_context(failed)?;
            merged = merged.merge(file).with_context(failed)?;
        }
        let from_flag = self.context.clone().filter(|name| !name.is_empty());
        if let Some(name) = from_flag.or(merged.current_context.clone()) {
            return Context::named(&name, merged);
        }
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty()) {
            return Ok(Context::of_pod());
        }
        if !merged.contexts.is_empty() {
            bail!("the kubeconfig has no current context\nhelp: choose one with --context");
        }
        if let Some(missing) = paths_from_environment().iter().find(|it| !it.exists()) {
            let missing = missing.display();
            bail!(
                "no cluster is configured: KUBECONFIG names {missing}, which does not exist\n{HELP}"
            );
        }
        bail!("no cluster is configured: there is no kubeconfig, and this is not a Pod\n{HELP}")
    }
}
