//! Sets of field paths.

use std::fmt;

use informlet_model::path::{parse_path, quoted_if_odd};

use crate::base::limits;

/// The part of an object that someone asked for. Identity (`apiVersion`, `kind`, name, namespace,
/// UID and resourceVersion) is always part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    pub(super) root: Node,
    digest: u64,
}

/// One key in the tree of wanted paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Node {
    /// Everything below is wanted. Only `metadata.managedFields` must still be named.
    pub all: bool,
    /// Sorted by key.
    pub children: Vec<(String, Node)>,
}

impl Node {
    #[inline]
    pub fn child(&self, key: &[u8]) -> Option<&Node> {
        self.children
            .iter()
            .find(|(name, _)| name.as_bytes() == key)
            .map(|(_, node)| node)
    }

    pub fn child_mut(&mut self, key: &str) -> &mut Node {
        let at = match self
            .children
            .binary_search_by(|(name, _)| name.as_str().cmp(key))
        {
            Ok(at) => at,
            Err(at) => {
                self.children.insert(at, (key.to_owned(), Node::default()));
                at
            }
        };
        &mut self.children[at].1
    }

    fn merge(&mut self, other: &Node) {
        self.all |= other.all;
        for (key, node) in &other.children {
            self.child_mut(key).merge(node);
        }
    }

    /// Drops the children that `all` makes redundant, so that equal sets are equal trees.
    ///
    /// `excluded` is the one path below this node that `all` does not include. The nodes along it
    /// are kept, and each but the last inherits `all`.
    fn normalise(&mut self, excluded: &[&str]) {
        let leads_to_excluded = |key: &str| excluded.first().is_some_and(|first| *first == key);
        if self.all {
            self.children.retain(|(key, _)| leads_to_excluded(key));
            if excluded.len() > 1 {
                self.child_mut(excluded[0]).all = true;
            }
        }
        for (key, node) in &mut self.children {
            if leads_to_excluded(key) {
                node.normalise(&excluded[1..]);
            } else {
                node.normalise(&[]);
            }
        }
    }

    /// Appends the keys that lead from the root to each wanted node, from this one down.
    fn collect_keys(&self, keys: &mut Vec<String>, out: &mut Vec<Vec<String>>) {
        if self.all {
            out.push(keys.clone());
        }
        for (key, node) in &self.children {
            keys.push(key.clone());
            node.collect_keys(keys, out);
            keys.pop();
        }
    }

    fn want(&mut self, keys: &[String]) {
        let mut node = self;
        for key in keys {
            node = node.child_mut(key);
        }
        node.all = true;
    }

    /// Appends the wanted paths below this node, as a user would write them.
    fn collect_paths(&self, prefix: &str, out: &mut Vec<String>) {
        for (key, node) in &self.children {
            let path = format!("{prefix}{}", quoted_if_odd(key));
            if node.all && !self.all {
                out.push(path.clone());
            }
            node.collect_paths(&format!("{path}."), out);
        }
    }
}

impl Fields {
    fn new(mut root: Node) -> Self {
        // The identity is in `metadata`, so the projector must always look there.
        root.child_mut("metadata");
        root.normalise(&["metadata", "managedFields"]);
        let digest = xxhash_rust::xxh3::xxh3_64(format!("{root:?}").as_bytes());
        Self { root, digest }
    }

    /// The whole object, less `metadata.managedFields`.
    pub fn whole() -> Self {
        Self::new(Node {
            all: true,
            children: Vec::new(),
        })
    }

    pub fn identity() -> Self {
        Self::new(Node::default())
    }

    pub fn parse<S: AsRef<str>>(paths: impl IntoIterator<Item = S>) -> Result<Self, String> {
        let mut root = Node::default();
        for path in paths {
            root.want(&parse_path(path.as_ref())?);
        }
        Ok(Self::new(root))
    }

    /// Each wanted path as its keys. A path of no keys is the whole object.
    pub fn to_keys(&self) -> Vec<Vec<String>> {
        let mut paths = Vec::new();
        self.root.collect_keys(&mut Vec::new(), &mut paths);
        paths
    }

    /// The reverse of [`Fields::to_keys`]. `None` if a path is over the limit of depth.
    pub fn from_keys(paths: &[Vec<String>]) -> Option<Self> {
        let mut root = Node::default();
        for keys in paths {
            if keys.len() > limits::OBJECT_DEPTH {
                return None;
            }
            root.want(keys);
        }
        Some(Self::new(root))
    }

    /// The listed paths, or the whole object if there is no list.
    pub fn from_option(paths: Option<&[String]>) -> Result<Self, String> {
        paths.map_or_else(|| Ok(Self::whole()), Self::parse)
    }

    pub fn union(&self, other: &Fields) -> Self {
        let mut root = self.root.clone();
        root.merge(&other.root);
        Self::new(root)
    }

    pub fn covers(&self, other: &Fields) -> bool {
        self.digest == other.digest || self.union(other).digest == self.digest
    }

    /// Whether all that is at and below `path` is wanted.
    pub fn includes(&self, path: &[String]) -> bool {
        let mut node = &self.root;
        for key in path {
            match node.child(key.as_bytes()) {
                Some(child) => node = child,
                None => break,
            }
        }
        node.all
    }

    /// A hash of the set of paths, however they were written.
    pub fn digest(&self) -> u64 {
        self.digest
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paths = Vec::new();
        if self.root.all {
            paths.push("the whole object".to_owned());
        }
        self.root.collect_paths("", &mut paths);
        if paths.is_empty() {
            f.write_str("identity only")
        } else {
            f.write_str(&paths.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(paths: &[&str]) -> Fields {
        Fields::parse(paths).unwrap()
    }

    #[test]
    fn a_bad_path_is_refused_with_its_fault() {
        for (path, fault) in [
            ("a..b", "empty"),
            ("", "empty"),
            ("a[0]", "index"),
            ("a.\"b", "quote"),
            ("a,b", "comma"),
        ] {
            let error = Fields::parse([path]).unwrap_err();
            assert!(error.contains(fault), "{error}");
        }
    }

    #[test]
    fn a_set_comes_back_from_its_keys() {
        let with_managed_fields = Fields::whole().union(&fields(&["metadata.managedFields"]));
        let odd = fields(&["spec", r#"data."a,b".c"#]);
        for set in [
            Fields::whole(),
            Fields::identity(),
            with_managed_fields,
            odd,
        ] {
            assert_eq!(Fields::from_keys(&set.to_keys()), Some(set));
        }
    }

    #[test]
    fn a_parent_covers_its_children_but_managed_fields_must_be_named() {
        assert!(fields(&["spec"]).covers(&fields(&["spec.a.b"])));
        assert!(!fields(&["spec.a.b"]).covers(&fields(&["spec"])));
        assert!(Fields::whole().covers(&fields(&["metadata", "status.x"])));
        assert!(!Fields::whole().covers(&fields(&["metadata.managedFields"])));
    }
}
