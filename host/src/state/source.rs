//! Where a state's objects came from. Compared with those of anywhere else, all would look deleted.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Files,
    Cluster {
        address: String,
        /// The SHA-256 of each certificate that the server's is checked against.
        authorities: Vec<[u8; 32]>,
    },
}

impl Source {
    /// A cluster may move to another address, or get another CA, but not both at once.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Cluster {
                    address,
                    authorities,
                },
                Self::Cluster {
                    address: other_address,
                    authorities: others,
                },
            ) => address == other_address || authorities.iter().any(|ours| others.contains(ours)),
            _ => self == other,
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Files => f.write_str("files given with --from"),
            Self::Cluster { address, .. } => write!(f, "the cluster at {address}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(address: &str, authorities: &[u8]) -> Source {
        Source::Cluster {
            address: address.to_owned(),
            authorities: authorities.iter().map(|byte| [*byte; 32]).collect(),
        }
    }

    #[test]
    fn a_cluster_is_the_same_if_its_address_or_one_authority_is() {
        assert!(cluster("a", &[1]).is_same_as(&cluster("a", &[2])));
        assert!(cluster("a", &[1]).is_same_as(&cluster("b", &[2, 1])));
        assert!(!cluster("a", &[1]).is_same_as(&cluster("b", &[2])));
        assert!(!cluster("a", &[]).is_same_as(&cluster("b", &[])));
        assert!(!cluster("a", &[]).is_same_as(&Source::Files));
    }
}
