//! Finding the cluster and its credentials, where kubectl would.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, KubeconfigError};

use crate::base::text;

/// What the flags `--kubeconfig` and `--context` choose.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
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

/// The parser's own message quotes the file, credentials and all.
fn without_file_content(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => anyhow!("the kubeconfig is not valid at line {}", at.line()),
            None => anyhow!("the kubeconfig is not valid"),
        },
        other => anyhow!(text::chain(&other)),
    }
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
            files.extend(default_path());
        }
        files.retain(|file| file.exists());
        files
    }

    pub(super) async fn load(&self) -> anyhow::Result<kube::Config> {
        let mut merged = kube::config::Kubeconfig::default();
        for path in self.files_to_read() {
            merged = kube::config::Kubeconfig::read_from(&path)
                .and_then(|next| merged.merge(next))
                .map_err(without_file_content)
                .with_context(|| path.display().to_string())?;
        }
        if merged.contexts.is_empty() && self.context.is_none() {
            return in_cluster();
        }
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        kube::Config::from_custom_kubeconfig(merged, &options)
            .await
            .map_err(without_file_content)
    }
}

fn in_cluster() -> anyhow::Result<kube::Config> {
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none_or(|host| host.is_empty()) {
        bail!(
            "no cluster is configured: there is no kubeconfig, and this is not a Pod\n\
             help: set KUBECONFIG, read objects from a file with `--from PATH`, or try `informlet demo`"
        );
    }
    kube::Config::incluster().context("cannot use the in-cluster credentials")
}
