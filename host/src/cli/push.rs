//! `plugin push`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail};

use super::print;
use crate::base::task::blocking;
use crate::config::{Reference, RegistryPlugin};
use crate::grant::route::Tls;
use crate::plugin::{Loader, Pulls, read_plugin_file, registry};
use crate::supervisor::RunFailure;

#[derive(clap::Args)]
pub struct PushArgs {
    /// The plugin's .wasm file
    file: PathBuf,
    /// Where to push it, such as registry.example.com/acme/crashloop:1.2, with or without oci://
    #[arg(value_name = "REF")]
    reference: String,
    /// Connect without TLS [default: only to a registry on loopback]
    #[arg(long)]
    plain_http: bool,
    /// A PEM file of the CAs to trust instead of the machine's
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    ca_file: Option<PathBuf>,
    /// A PEM file with a client certificate and its key
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    cert_file: Option<PathBuf>,
}

impl PushArgs {
    fn target(&self) -> anyhow::Result<RegistryPlugin> {
        let reference = Reference::parse(&self.reference).map_err(|why| anyhow!(why))?;
        if reference.digest.is_some() {
            bail!("push to a tag; the digest follows from the file");
        }
        let tls = Tls {
            ca_file: self.ca_file.clone(),
            cert_file: self.cert_file.clone(),
            ..Tls::default()
        };
        let is_chosen = self.plain_http || tls != Tls::default();
        Ok(RegistryPlugin {
            is_for_tenant: false,
            reference,
            keys: None,
            plain_http: is_chosen.then_some(self.plain_http),
            tls,
        })
    }
}

pub async fn run(args: PushArgs, loader: Arc<Loader>) -> anyhow::Result<()> {
    let target = args.target()?;
    let (bytes, source) = read_plugin_file(&args.file).map_err(|why| anyhow!(why))?;
    // A file that no host could load is better refused here than in a cluster.
    let loaded = blocking(move || loader.load(&source, &Pulls::default())).await;
    loaded.map_err(|why| anyhow!(why))?;

    let file_name = args.file.file_name().unwrap_or_default().to_string_lossy();
    let reference = &target.reference;
    let digest = registry::push(&target, &file_name, &bytes)
        .await
        .map_err(|why| RunFailure(format!("cannot push to {reference}: {why}")))?;
    // This is the form that cosign and oras take.
    print(format!(
        "{}/{}@{digest}\n",
        reference.host, reference.repository
    ))
}
