//! The answer to a look-up of a kind.

use super::{KindRef, Resource};

/// What a look-up of a kind gave.
#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Resource),
    /// Not known now, but it may be installed later, or be known to a cluster.
    Later(String),
    Unknown {
        message: String,
        help: Option<String>,
    },
}

impl Lookup {
    /// The one resource among `found`; versions of one kind count as one, and the first wins.
    pub fn among(wanted: &KindRef, mut found: Vec<Resource>) -> Option<Self> {
        found.dedup_by(|a, b| a.is(b));
        if found.len() > 1 {
            let versions: Vec<_> = found
                .iter()
                .map(|resource| resource.api_version.as_str())
                .collect();
            let help = Some(format!("add `apiVersion`: one of {}", versions.join(", ")));
            return Some(Self::Unknown {
                message: format!("the kind {wanted} is ambiguous"),
                help,
            });
        }
        found.pop().map(Self::Found)
    }

    pub fn unknown(wanted: &KindRef) -> Self {
        let help = wanted.likely_builtin().unwrap_or_else(|| {
            "for a custom resource that may be installed later, add its `apiVersion`".to_owned()
        });
        Self::Unknown {
            message: format!("unknown kind {wanted}"),
            help: Some(help),
        }
    }
}
