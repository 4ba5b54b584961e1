//! A Pipeline object, as the identity under which its pipeline acts.

/// The ServiceAccount that each Pipeline acts as, in its own namespace.
pub const TENANT_ACCOUNT: &str = "informlet-tenant";

/// One Pipeline object. It is shown as `NAMESPACE/NAME`, which is its pipeline's name in the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tenant {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl std::fmt::Display for Tenant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
