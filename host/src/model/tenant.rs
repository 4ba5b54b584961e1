//! A Pipeline object, as the identity under which its pipeline acts.

use crate::base::text;

/// The ServiceAccount that each Pipeline acts as, in its own namespace.
pub const TENANT_ACCOUNT: &str = "informlet-tenant";

/// What stands before the digest in a tenant's label.
const LABEL_SEPARATOR: &str = "__";
const LABEL_DIGEST_BYTES: usize = 16;
const LONGEST_LABEL: usize = 63;

/// One Pipeline object. It is shown as `NAMESPACE/NAME`, which is its pipeline's name in the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Tenant {
    /// Its name where a `/` is not allowed: in a label's value, a field manager and an Event. It is like
    /// `shop.warnings__DIGEST`. The UID is no part of it, so a Pipeline that is made anew still owns its objects.
    pub fn label(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.to_string().as_bytes());
        let digest = text::hex(&digest.as_ref()[..LABEL_DIGEST_BYTES]);
        let shown = format!("{}.{}", self.namespace, self.name);
        let end = shown.floor_char_boundary(LONGEST_LABEL - LABEL_SEPARATOR.len() - digest.len());
        format!("{}{LABEL_SEPARATOR}{digest}", &shown[..end])
    }

    /// Whether `name` has the form of a [label](Self::label), which no other pipeline may take.
    pub fn could_have_label(name: &str) -> bool {
        name.rsplit_once(LABEL_SEPARATOR).is_some_and(|(_, end)| {
            end.len() == 2 * LABEL_DIGEST_BYTES && end.bytes().all(|it| it.is_ascii_hexdigit())
        })
    }

    /// The namespace in a pipeline's name. Only a tenant's has one.
    pub fn namespace_of(pipeline: &str) -> Option<&str> {
        Some(pipeline.split_once('/')?.0)
    }

    /// The user that its requests impersonate.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{TENANT_ACCOUNT}", self.namespace)
    }
}

impl std::fmt::Display for Tenant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::is_label_word;

    fn label(namespace: &str, name: &str) -> String {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        let uid = fastrand::u64(..).to_string();
        Tenant {
            namespace,
            name,
            uid,
        }
        .label()
    }

    /// Objects in clusters carry it.
    #[test]
    fn a_label_never_changes() {
        assert_eq!(
            label("shop", "warnings"),
            "shop.warnings__4f93c3fdbbf4b38b5a5680f03a6d5185"
        );
    }

    #[test]
    fn pipelines_whose_names_begin_alike_have_valid_labels_that_differ() {
        let long = "a".repeat(62);
        let labels = [
            label(&long, "x"),
            label(&long, "y"),
            label("a", &"b".repeat(253)),
        ];
        assert_ne!(labels[0], labels[1]);
        for label in labels {
            assert!(
                is_label_word(&label) && Tenant::could_have_label(&label),
                "{label}"
            );
        }
    }
}
