//! Where a state's objects came from. Compared with those of anywhere else, all would look deleted.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Files,
    Cluster(ClusterMarks),
}

/// What tells one cluster from another. An address alone does not: a tunnel or a proxy may lead
/// anywhere. Nor does a CA, which the clusters behind one gateway share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterMarks {
    pub address: String,
    /// The SHA-256 of each certificate that the server's is checked against.
    pub authorities: Vec<[u8; 32]>,
    /// That of the namespace kube-system, if the host may read it.
    pub uid: Option<String>,
    /// The current namespace of the kubeconfig or the Pod. It marks no cluster, but a watch may follow it.
    pub namespace: Option<String>,
}

impl ClusterMarks {
    /// What shows that `other` is another cluster, if anything does.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let uids = self.uid.as_ref().zip(other.uid.as_ref());
        if uids.is_some_and(|(ours, theirs)| ours != theirs) {
            return Some("the UID of the namespace kube-system differs");
        }
        if self.authorities.is_empty() && other.authorities.is_empty() {
            let is_same = uids.is_some() || self.address == other.address;
            return (!is_same).then_some("the address differs");
        }
        let mut ours = self.authorities.iter();
        let shares_one = ours.any(|authority| other.authorities.contains(authority));
        (!shares_one).then_some("the CA differs")
    }
}

/// Why a state does not fit a run.
pub struct Mismatch {
    /// It reads as the end of a sentence about that state.
    pub why: String,
    /// When it is right to adopt the state, if ever.
    adopt_if: Option<String>,
}

impl Mismatch {
    /// `adopt` is the command that adopts the state.
    pub fn remedy(&self, adopt: &str) -> String {
        match &self.adopt_if {
            None => "give each its own folder".to_owned(),
            Some(condition) => {
                format!("check the kubeconfig; if {condition}, keep the state with {adopt}")
            }
        }
    }
}

impl Source {
    /// Compares the source of a state with that of the run, which may select other objects than the
    /// state's watches did.
    pub fn mismatch(&self, now: &Self, has_other_watches: bool) -> Option<Mismatch> {
        let sources = format!("it is of {self}, and this run reads {now}");
        let (saved, now) = match (self, now) {
            (Self::Files, Self::Files) => return None,
            (Self::Cluster(saved), Self::Cluster(now)) => (saved, now),
            (Self::Files, Self::Cluster(_)) | (Self::Cluster(_), Self::Files) => {
                return Some(Mismatch {
                    why: format!("belongs to another cluster or input: {sources}"),
                    adopt_if: None,
                });
            }
        };
        if let Some(difference) = saved.difference(now) {
            return Some(Mismatch {
                why: format!("belongs to another cluster, since {difference}: {sources}"),
                adopt_if: Some("it is the same cluster, as after a new CA".to_owned()),
            });
        }
        // A switch of context is no edit of the pipeline, and must not delete what the watches leave.
        let (saved, now) = saved.namespace.as_ref().zip(now.namespace.as_ref())?;
        (saved != now && has_other_watches).then(|| Mismatch {
            why: format!("was saved when the current namespace was {saved}, and now that is {now}"),
            adopt_if: Some(format!("the objects in {saved} are to count as deleted")),
        })
    }

    /// A run that may not read the UID must not make the state forget it.
    pub fn keep_uid_of(&mut self, saved: &Self) {
        if let (Self::Cluster(ours), Self::Cluster(saved)) = (self, saved)
            && ours.uid.is_none()
        {
            ours.uid.clone_from(&saved.uid);
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Files => f.write_str("files given with --from"),
            Self::Cluster(marks) => write!(f, "the cluster at {}", marks.address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty `uid` is one that could not be read.
    fn cluster(address: &str, authorities: &[u8], uid: &str) -> ClusterMarks {
        ClusterMarks {
            address: address.to_owned(),
            authorities: authorities.iter().map(|byte| [*byte; 32]).collect(),
            uid: (!uid.is_empty()).then(|| uid.to_owned()),
            namespace: None,
        }
    }

    #[test]
    fn a_cluster_may_move_but_keeps_its_uid_and_one_authority() {
        for (saved, now, is_same) in [
            (cluster("a", &[1], ""), cluster("b", &[2, 1], "x"), true),
            (cluster("a", &[], ""), cluster("a", &[], "x"), true),
            (cluster("a", &[], "x"), cluster("b", &[], "x"), true),
            (cluster("a", &[1], ""), cluster("a", &[2], ""), false),
            (cluster("a", &[1], ""), cluster("a", &[], ""), false),
            (cluster("a", &[1], "x"), cluster("a", &[1], "y"), false),
            (cluster("a", &[], ""), cluster("b", &[], ""), false),
        ] {
            assert_eq!(
                saved.difference(&now).is_none(),
                is_same,
                "{saved:?} {now:?}"
            );
            assert_eq!(
                now.difference(&saved).is_none(),
                is_same,
                "{now:?} {saved:?}"
            );
        }
    }
}
