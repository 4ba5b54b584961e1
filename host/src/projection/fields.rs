//! Sets of field paths.

use std::fmt;

use crate::limits;

/// The part of an object that someone asked for. Identity (`apiVersion`, `kind`, name, namespace,
/// UID and resourceVersion) is always part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    pub(super) root: Node,
    digest: u64,
}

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

    fn child_mut(&mut self, key: &str) -> &mut Node {
        let at = self
            .children
            .binary_search_by(|(name, _)| name.as_str().cmp(key))
            .unwrap_or_else(|at| {
                self.children.insert(at, (key.to_owned(), Node::default()));
                at
            });
        &mut self.children[at].1
    }

    fn merge(&mut self, other: &Node) {
        self.all |= other.all;
        for (key, node) in &other.children {
            self.child_mut(key).merge(node);
        }
    }

    /// Drops what `all` makes redundant, so that equal sets are equal trees. `spared` is the path
    /// that `all` does not reach.
    fn normalise(&mut self, spared: &[&str]) {
        if self.all {
            self.children
                .retain(|(key, _)| spared.first() == Some(&key.as_str()));
            if let [next, _, ..] = spared {
                self.child_mut(next).all = true;
            }
        }
        for (key, node) in &mut self.children {
            node.normalise(if spared.first() == Some(&key.as_str()) {
                &spared[1..]
            } else {
                &[]
            });
        }
    }

    fn paths(&self, prefix: &str, out: &mut Vec<String>) {
        for (key, node) in &self.children {
            let plain = !key.contains(['.', '"', '[', ']', '*', ' ']);
            let path = if plain {
                format!("{prefix}{key}")
            } else {
                format!("{prefix}{key:?}")
            };
            if node.all && !self.all {
                out.push(path.clone());
            }
            node.paths(&format!("{path}."), out);
        }
    }
}

impl Fields {
    fn new(mut root: Node) -> Self {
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
            let path = path.as_ref();
            let keys = split(path).map_err(|why| format!("the field {path:?} {why}"))?;
            if let [top, map, key @ ..] = &keys[..]
                && *top == "metadata"
                && (*map == "labels" || *map == "annotations")
                && key.len() > 1
            {
                let key = key.join(".");
                return Err(format!(
                    "the field {path:?} can match nothing; quote a key with dots: metadata.{map}.{key:?}"
                ));
            }
            keys.iter()
                .fold(&mut root, |node, key| node.child_mut(key))
                .all = true;
        }
        Ok(Self::new(root))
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

    /// Equal for equal sets.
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
        self.root.paths("", &mut paths);
        f.write_str(&if paths.is_empty() {
            "identity only".to_owned()
        } else {
            paths.join(", ")
        })
    }
}

fn split(path: &str) -> Result<Vec<String>, &'static str> {
    let mut keys = Vec::new();
    // A leading dot is the habit of jq and JSONPath.
    let mut rest = path.strip_prefix('.').unwrap_or(path);
    loop {
        let key;
        if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            key = strings
                .next()
                .and_then(Result::ok)
                .ok_or("has a quote that is not closed")?;
            rest = &rest[strings.byte_offset()..];
        } else {
            let (plain, tail) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
            if plain.is_empty() {
                return Err("has an empty key");
            }
            if plain.contains(['[', ']', '*']) {
                return Err(
                    "has an index or a wildcard; a path passes through arrays, as in spec.containers.image",
                );
            }
            if plain.contains([',', ' ', '"']) {
                return Err(
                    "has a space, comma or quote in a key; give one path per entry, and quote an odd key",
                );
            }
            (key, rest) = (plain.to_owned(), tail);
        }
        keys.push(key);
        if keys.len() > limits::OBJECT_DEPTH {
            return Err("is deeper than the limit of 256 levels");
        }
        if rest.is_empty() {
            return Ok(keys);
        }
        rest = rest
            .strip_prefix('.')
            .ok_or("needs a dot after a quoted key")?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(paths: &[&str]) -> Fields {
        Fields::parse(paths).unwrap()
    }

    #[test]
    fn a_quoted_key_keeps_its_dots() {
        assert_eq!(
            split(r#"metadata.labels."app.io/name".x"#).unwrap(),
            ["metadata", "labels", "app.io/name", "x"]
        );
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
    fn a_parent_covers_its_children_but_managed_fields_must_be_named() {
        assert!(fields(&["spec"]).covers(&fields(&["spec.a.b"])));
        assert!(!fields(&["spec.a.b"]).covers(&fields(&["spec"])));
        assert!(Fields::whole().covers(&fields(&["metadata", "status.x"])));
        assert!(!Fields::whole().covers(&fields(&["metadata.managedFields"])));
    }
}
