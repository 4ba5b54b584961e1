//! Keeps each key of each matching ConfigMap or Secret as a file.

mod claims;
mod object;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use informlet_plugin_shared_settings::file_options;
use informlet_sdk::prelude::*;

use claims::{Claims, Digest, Owner};
use object::Object;

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Config {
    /// Takes only the objects with these labels, written as for `kubectl -l`.
    /// Example: `grafana_dashboard`
    label_selector: String,
    /// The kinds to write as files. `Secret` needs the grant `secrets: values`.
    #[schemars(length(min = 1))]
    kinds: BTreeSet<Kind>,
    /// The namespaces to watch. `"."` is the current one, and `"*"` is all of them.
    #[schemars(length(min = 1))]
    namespaces: Vec<String>,
    /// The annotation with which an object picks a subfolder for its files.
    folder_annotation: String,
    /// Names each file `namespace_NAMESPACE.KIND_NAME.KEY`, with the kind in lower case, so that two
    /// objects never want the same file.
    unique_names: bool,
    /// The files' permissions. Write them in quotes, as `"0644"`. Helm turns an unquoted 0644 into 420,
    /// which is understood too.
    /// Default: `"0644"`, or `"0640"` with the grant `secrets: values`.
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
    /// The objects of which some keys were written, and others could not be.
    to_fail: BTreeSet<Owner>,
}

impl Handler for Files {
    type Config = Config;
    type Object = Object;
    const NEEDS: &[Grant<'_>] = &[Grant::Dir];

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let options = file_options(config.mode.as_deref(), false)?;
        if config.folder_annotation.contains(['"', '\\']) {
            return Err(Error::reject("folderAnnotation cannot name an annotation"));
        }
        for kind in &config.kinds {
            add_watch(kind, &config, watches);
        }
        Ok(Self {
            config,
            options,
            claims: Claims::default(),
            to_fail: BTreeSet::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Object) -> Result<()> {
        let (files, mut errors) = self.files_of(object);
        let paths: Vec<String> = files.keys().cloned().collect();
        let mut refused = self.replace(cx, files)?;
        let mut any_written = false;
        for path in &paths {
            match refused.remove(path) {
                Some(error) => errors.push(error),
                None => any_written = true,
            }
        }
        if errors.is_empty() {
            return Ok(());
        }
        // The host replays to the next instance only what was acknowledged, and prunes the rest. So an
        // object with a good file is acknowledged first, and fails in an event of its own.
        if any_written && cx.cause() != Cause::Requeue {
            self.to_fail.insert(Owner::of(cx));
            return Ok(());
        }
        let reasons = Vec::from_iter(errors.iter().map(Error::to_string));
        Err(Error::reject(reasons.join("; ")))
    }

    fn deleted(&mut self, cx: &mut Context, _: Object) -> Result<()> {
        self.replace(cx, BTreeMap::new())?;
        Ok(())
    }

    /// A replay cannot enqueue, so this does.
    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        while let Some(owner) = self.to_fail.pop_first() {
            cx.enqueue(&owner.kind, &owner.key)?;
        }
        Ok(())
    }
}

fn add_watch(kind: &Kind, config: &Config, watches: &mut Watches) {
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

/// The content of files, by path.
type Contents = BTreeMap<String, Vec<u8>>;

impl Files {
    /// With an error for each key that cannot be a file.
    fn files_of(&self, object: Object) -> (Contents, Vec<Error>) {
        let mut files = Contents::new();
        let mut errors = Vec::new();
        for file in object.into_files(&self.config.folder_annotation, self.config.unique_names) {
            match file {
                Ok((path, content)) => {
                    files.insert(path, content);
                }
                Err(error) => errors.push(error),
            }
        }
        (files, errors)
    }

    /// The files of another object than the event's, as the host's cache has it now.
    fn look_up(&self, cx: &Context, owner: &Owner) -> Contents {
        match cx.get(&owner.kind, &owner.key) {
            Ok(Some(object)) => self.files_of(object).0,
            // Its own event reports an object that cannot be read.
            Ok(None) | Err(_) => Contents::new(),
        }
    }

    /// Replaces the claims of the event's object with `files`, and writes or removes each file that
    /// this affects. Returns the paths that the host refused, each with its error.
    fn replace(&mut self, cx: &mut Context, files: Contents) -> Result<BTreeMap<String, Error>> {
        let owner = Owner::of(cx);
        self.to_fail.remove(&owner);
        let mut paths = Vec::from_iter(self.claims.replace(&owner, &files));
        // An absolute path and a relative one may be the same file, and then the last call decides.
        // So removals come first, and the owner that should win writes last.
        paths.sort_by_key(|path| {
            let is_write = self.claims.winner(path).is_some();
            let winner = self.claims.claimants(path).next();
            (is_write, Reverse(winner))
        });
        let mut refused = BTreeMap::new();
        let mut contents = BTreeMap::from([(&owner, files)]);
        for path in paths {
            self.warn_of_conflict(&path);
            let mut content = None;
            if let Some((winner, digest)) = self.claims.winner(&path) {
                let files = contents
                    .entry(winner)
                    .or_insert_with(|| self.look_up(cx, winner));
                content = files.remove(&path);
                // The cache is ahead of the events. Should the winner change back before its next event,
                // that event would never come, and the file would keep this content.
                if *winner != owner && content.as_deref().map(Digest::of) != Some(digest) {
                    cx.enqueue(&winner.kind, &winner.key)?;
                }
            }
            let result = match content {
                Some(content) => cx.write_file_with(&path, content, &self.options),
                None => cx.remove_file(&path),
            };
            let Err(error) = result else { continue };
            // `limit` is a rejection, but worth a retry here: the host limits what one call may
            // write, and the retry comes in another call.
            if error.code() == Some("limit") || !error.is_rejection() {
                return Err(Error::retry(error));
            }
            refused.insert(path, error);
        }
        Ok(refused)
    }

    fn warn_of_conflict(&self, path: &str) {
        let mut claimants = self
            .claims
            .claimants(path)
            .map(|Owner { key, kind }| format!("{kind} {key}"));
        let Some(winner) = claimants.next() else {
            return;
        };
        if self.claims.winner(path).is_none() {
            log::warn(format!(
                "{path:?} of {winner} is not written: other files need a folder of that name"
            ));
        } else if let Some(loser) = claimants.next() {
            log::warn(format!(
                "{winner} and {loser} both claim {path:?}; {winner} wins (`uniqueNames` keeps both)"
            ));
        }
    }
}

export_handler!(Files);

#[cfg(test)]
mod tests;
