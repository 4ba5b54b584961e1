//! Which objects want which paths, and who gets each. The answer never depends on the order of
//! events.

use std::collections::{BTreeMap, BTreeSet};

/// An object's key and kind. Of the rivals for a path, the least wins.
pub type Owner = (String, String);

#[derive(Default)]
pub struct Claims {
    /// The content of those that lost is kept too, for when the winner goes.
    by_path: BTreeMap<String, BTreeMap<Owner, Vec<u8>>>,
    by_owner: BTreeMap<Owner, Vec<String>>,
}

impl Claims {
    /// Makes `files` all that `owner` claims. Returns the paths whose file may have changed.
    pub fn replace(&mut self, owner: &Owner, files: BTreeMap<String, Vec<u8>>) -> BTreeSet<String> {
        let mut touched = BTreeSet::new();
        for path in self.by_owner.remove(owner).unwrap_or_default() {
            if let Some(rivals) = self.by_path.get_mut(&path) {
                rivals.remove(owner);
                if rivals.is_empty() {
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
                .insert(owner.clone(), content);
            touched.insert(path);
        }
        let entangled: Vec<String> = touched
            .iter()
            .flat_map(|path| self.entangled(path))
            .cloned()
            .collect();
        touched.extend(entangled);
        touched
    }

    /// What belongs at `path`. Nothing does, if another file needs it to be a folder.
    pub fn content(&self, path: &str) -> Option<&[u8]> {
        let (_, content) = self.by_path.get(path)?.first_key_value()?;
        self.under(format!("{path}/"))
            .next()
            .is_none()
            .then_some(content)
    }

    /// The winner first.
    pub fn rivals(&self, path: &str) -> impl Iterator<Item = &Owner> {
        self.by_path.get(path).into_iter().flat_map(BTreeMap::keys)
    }

    fn under(&self, folder: String) -> impl Iterator<Item = &String> {
        let from = self.by_path.range(folder.clone()..).map(|(path, _)| path);
        from.take_while(move |path| path.starts_with(&folder))
    }

    /// The claimed paths that are folders of `path`, or may be the same file. Only the host knows
    /// where the granted folder is, so an absolute path may be any relative one that it ends in.
    fn entangled<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a String> {
        let is_absolute = path.starts_with('/');
        let splits = path
            .match_indices('/')
            .map(move |(at, _)| (&path[..at], &path[at + 1..]));
        let parts = splits
            .flat_map(move |(folder, rest)| [Some(folder), is_absolute.then_some(rest)])
            .flatten();
        let absolute = self.under("/".to_owned()).take_while(move |_| !is_absolute);
        (parts.filter_map(|part| Some(self.by_path.get_key_value(part)?.0))).chain(absolute.filter(
            move |other| {
                other
                    .strip_suffix(path)
                    .is_some_and(|folder| folder.ends_with('/'))
            },
        ))
    }
}
