//! Keeps each key of each matching ConfigMap or Secret as a file.

mod claims;
mod object;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use informlet_sdk::prelude::*;

use claims::{Claims, Owner};
use object::Object;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Takes only objects with these labels, written as for kubectl -l.
    label_selector: String,
    /// Secret needs the grant secrets: values.
    #[schemars(length(min = 1))]
    kinds: BTreeSet<Kind>,
    /// "." is the current one; "*" is all.
    namespaces: Vec<String>,
    /// The annotation with which an object picks a folder inside the granted one.
    folder_annotation: String,
    /// Names files namespace_NAMESPACE.KIND_NAME.KEY, so that no two objects claim one.
    unique_names: bool,
    /// The files' permission bits in octal, such as "0640".
    mode: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            label_selector: String::new(),
            kinds: [Kind::ConfigMap].into(),
            namespaces: vec![".".into()],
            folder_annotation: "k8s-sidecar-target-directory".into(),
            unique_names: false,
            mode: None,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
enum Kind {
    ConfigMap,
    Secret,
}

struct Files {
    config: Config,
    options: FileOptions,
    claims: Claims,
}

impl Handler for Files {
    type Config = Config;
    type Object = Object;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut options = FileOptions::new();
        if let Some(mode) = &config.mode {
            let bits = u32::from_str_radix(mode.trim_start_matches("0o"), 8)
                .ok()
                .filter(|bits| *bits <= 0o777);
            options = options.mode(bits.ok_or_else(|| {
                Error::reject(format!("mode: {mode:?} is not octal, such as \"0640\""))
            })?);
        }
        if config.folder_annotation.contains(['"', '\\']) {
            return Err(Error::reject("folderAnnotation cannot name an annotation"));
        }
        for kind in &config.kinds {
            let watch = match kind {
                Kind::ConfigMap => watches
                    .add("v1", "ConfigMap")
                    .fields(["data", "binaryData"]),
                Kind::Secret => watches
                    .needs(Grant::SecretValues)
                    .add("v1", "Secret")
                    .fields(["data", "stringData"]),
            };
            watch.label_selector(&config.label_selector);
            if !config.folder_annotation.is_empty() {
                watch.fields([format!(
                    "metadata.annotations.\"{}\"",
                    config.folder_annotation
                )]);
            }
            if !config.namespaces.iter().any(|namespace| namespace == "*") {
                watch.namespaces(&config.namespaces);
            }
        }
        Ok(Self {
            config,
            options,
            claims: Claims::default(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let (mut files, mut faults) = (BTreeMap::new(), Vec::new());
        for file in object.into_files(&self.config.folder_annotation, self.config.unique_names) {
            match file {
                Ok((path, content)) => drop(files.insert(path, content)),
                Err(fault) => faults.push(fault),
            }
        }
        let paths: Vec<String> = files.keys().cloned().collect();
        let mut refused = self.replace(cx, files)?;
        let mut any_written = false;
        for path in &paths {
            match refused.remove(path) {
                Some(fault) => faults.push(fault),
                None => any_written = true,
            }
        }
        // A rejected object is not replayed to the next instance, which would lose its good files.
        if !any_written && !faults.is_empty() {
            return Err(faults.swap_remove(0));
        }
        for fault in faults {
            log::warn(format!("{} {}: {fault}", cx.watch(), cx.key()));
        }
        Ok(())
    }

    fn deleted(&mut self, cx: &mut Context, _: Object) -> Result<()> {
        self.replace(cx, BTreeMap::new()).map(drop)
    }
}

impl Files {
    /// Makes `files` those of the event's object. Returns the paths that the host refused.
    fn replace(
        &mut self,
        cx: &mut Context,
        files: BTreeMap<String, Vec<u8>>,
    ) -> Result<BTreeMap<String, Error>> {
        let owner: Owner = (cx.key().to_owned(), cx.watch().to_owned());
        let mut paths = Vec::from_iter(self.claims.replace(&owner, files));
        // Removals first and winners last, since two paths may be one file.
        paths.sort_by_key(|path| {
            (
                self.claims.content(path).is_some(),
                Reverse(self.claims.rivals(path).next()),
            )
        });
        let mut refused = BTreeMap::new();
        for path in paths {
            self.warn_of_rivals(&path);
            let done = match self.claims.content(&path) {
                Some(content) => cx.write_file_with(&path, content, &self.options),
                None => cx.remove_file(&path),
            };
            match done {
                Ok(()) => {}
                // The limit is per call, and the retry comes in another.
                Err(error) if error.code() == Some("limit") || !error.is_rejection() => {
                    return Err(Error::retry(error));
                }
                Err(error) => drop(refused.insert(path, error)),
            }
        }
        Ok(refused)
    }

    fn warn_of_rivals(&self, path: &str) {
        let mut rivals = self
            .claims
            .rivals(path)
            .map(|(key, kind)| format!("{kind} {key}"));
        let Some(winner) = rivals.next() else { return };
        if self.claims.content(path).is_none() {
            log::warn(format!(
                "{path:?} of {winner} is not written: other files need a folder of that name"
            ));
        } else if let Some(loser) = rivals.next() {
            log::warn(format!(
                "{winner} and {loser} both claim {path:?}; {winner} wins (`uniqueNames` keeps both)"
            ));
        }
    }
}

export_handler!(Files);

#[cfg(test)]
mod tests;
