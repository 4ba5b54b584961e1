use serde::Serialize;

use super::to_json;
use crate::{Context, Result, imports};

/// How [`Context::write_file_with`] writes a file.
#[derive(Debug, Clone, Default, Serialize)]
#[must_use]
pub struct FileOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    block: bool,
}

impl FileOptions {
    /// The host's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the permission bits, such as `0o600`.
    pub fn mode(mut self, mode: u32) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Keeps the content as a marked block in a file that has other lines, such as /etc/hosts.
    /// Removing the file then removes only the block.
    pub fn block(mut self) -> Self {
        self.block = true;
        self
    }
}

/// Files in the granted folder. These need [`Grant::Dir`](crate::Grant::Dir).
///
/// Files are held until the pipeline is synced, and then replaced atomically if their content
/// differs. After sync the host removes the pipeline's files that this instance did not write.
impl Context<'_> {
    /// Writes a whole file. `path` is relative to the folder, or absolute and inside it. It is denied
    /// if someone else's file is there, unless the pipeline has the grant `adoptFiles`.
    pub fn write_file(&mut self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        imports::write_file(path, content.as_ref(), None)
    }

    /// As [`write_file`](Self::write_file), with options.
    pub fn write_file_with(
        &mut self,
        path: &str,
        content: impl AsRef<[u8]>,
        options: &FileOptions,
    ) -> Result<()> {
        imports::write_file(path, content.as_ref(), Some(&to_json(options)?))
    }

    /// Leaves a file as an earlier instance wrote it, where the host would remove it after sync.
    pub fn keep_file(&mut self, path: &str) -> Result<()> {
        imports::write_file(path, &[], Some(r#"{"keep":true}"#))
    }

    /// Removes a file that this pipeline wrote. A missing file is fine.
    pub fn remove_file(&mut self, path: &str) -> Result<()> {
        imports::remove_file(path)
    }
}
