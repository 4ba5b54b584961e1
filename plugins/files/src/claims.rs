//! Which objects want which paths, and who gets each. The answer never depends on the order of
//! events.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};

use informlet_sdk::prelude::Context;

/// An object that claims paths. Of several that claim one path, the first by key, then kind, wins.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub key: String,
    pub kind: String,
}

impl Owner {
    /// The object of the event.
    pub fn of(cx: &Context) -> Self {
        Self {
            key: cx.key().to_owned(),
            kind: cx.watch().to_owned(),
        }
    }
}

/// Stands for a file's content, which the host's cache holds already.
#[derive(Clone, Copy, PartialEq)]
pub struct Digest(u64);

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(content);
        Self(hasher.finish())
    }
}

#[derive(Default)]
pub struct Claims {
    /// What each claimant wants at each path.
    by_path: BTreeMap<String, BTreeMap<Owner, Digest>>,
    by_owner: BTreeMap<Owner, Vec<String>>,
}

impl Claims {
    /// Makes `files` all that `owner` claims. Returns the paths whose file may have changed.
    pub fn replace(
        &mut self,
        owner: &Owner,
        files: &BTreeMap<String, Vec<u8>>,
    ) -> BTreeSet<String> {
        let mut touched = BTreeSet::new();
        for path in self.by_owner.remove(owner).unwrap_or_default() {
            if let Some(claimants) = self.by_path.get_mut(&path) {
                claimants.remove(owner);
                if claimants.is_empty() {
                    self.by_path.remove(&path);
                }
            }
            touched.insert(path);
        }
        if !files.is_empty() {
            self.by_owner
                .insert(owner.clone(), files.keys().cloned().collect());
        }
        for (path, content) in files {
            self.by_path
                .entry(path.clone())
                .or_default()
                .insert(owner.clone(), Digest::of(content));
            touched.insert(path.clone());
        }
        let related: Vec<String> = touched
            .iter()
            .flat_map(|path| self.related_paths(path))
            .collect();
        touched.extend(related);
        touched
    }

    /// Whose file belongs at `path`. None does, if another file needs it to be a folder.
    pub fn winner(&self, path: &str) -> Option<(&Owner, Digest)> {
        let (owner, digest) = self.by_path.get(path)?.first_key_value()?;
        let is_folder = self.paths_under(format!("{path}/")).next().is_some();
        if is_folder {
            None
        } else {
            Some((owner, *digest))
        }
    }

    /// The objects that claim `path`, the winner first.
    pub fn claimants(&self, path: &str) -> impl Iterator<Item = &Owner> {
        self.by_path.get(path).into_iter().flat_map(BTreeMap::keys)
    }

    /// The claimed paths below `folder`, which ends in `/`.
    fn paths_under(&self, folder: String) -> impl Iterator<Item = &String> {
        let from_folder = self.by_path.range(folder.clone()..).map(|(path, _)| path);
        from_folder.take_while(move |path| path.starts_with(&folder))
    }

    /// The claimed paths that a change at `path` can affect: those that are folders of `path`, and
    /// those that may be the same file. Only the host knows where the granted folder is, so an
    /// absolute path may be the same file as any relative path that it ends in.
    fn related_paths(&self, path: &str) -> Vec<String> {
        let is_absolute = path.starts_with('/');
        let mut related = Vec::new();
        for (slash, _) in path.match_indices('/') {
            let folder = &path[..slash];
            if self.by_path.contains_key(folder) {
                related.push(folder.to_owned());
            }
            let relative = &path[slash + 1..];
            if is_absolute && self.by_path.contains_key(relative) {
                related.push(relative.to_owned());
            }
        }
        if !is_absolute {
            let suffix = format!("/{path}");
            let absolute_paths = self.paths_under("/".to_owned());
            related.extend(
                absolute_paths
                    .filter(|other| other.ends_with(&suffix))
                    .cloned(),
            );
        }
        related
    }
}
