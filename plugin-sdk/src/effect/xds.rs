use serde::Serialize;

use super::to_json;
use crate::{Context, Result, imports};

/// How [`Context::publish_with`] serves an address set.
#[derive(Debug, Clone, Default, Serialize)]
#[must_use]
pub struct PublishOptions {
    aliases: Vec<String>,
}

impl PublishOptions {
    /// The host's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds more names for the same set.
    pub fn aliases(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.aliases.extend(names.into_iter().map(Into::into));
        self
    }
}

/// Address sets for gRPC clients. These need [`Grant::Xds`](crate::Grant::Xds), and are staged
/// and pruned like files.
impl Context<'_> {
    /// Serves `addresses` (`10.0.0.1:80`, `[fd00::1]:80`) to clients that dial `xds:///NAME`.
    pub fn publish(
        &mut self,
        name: &str,
        addresses: impl IntoIterator<Item = impl ToString>,
    ) -> Result<()> {
        self.publish_with(name, addresses, &PublishOptions::new())
    }

    /// As [`publish`](Self::publish), with options.
    pub fn publish_with(
        &mut self,
        name: &str,
        addresses: impl IntoIterator<Item = impl ToString>,
        options: &PublishOptions,
    ) -> Result<()> {
        let addresses: Vec<String> = addresses
            .into_iter()
            .map(|address| address.to_string())
            .collect();
        imports::publish(name, &addresses, &to_json(options)?)
    }

    /// Stops serving a set and its aliases.
    pub fn withdraw(&mut self, name: &str) -> Result<()> {
        imports::withdraw(name)
    }
}
