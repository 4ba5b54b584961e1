use serde::Deserialize;

/// Something that an operator allows a pipeline to do, under `allow`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grant<'a> {
    /// Writing files.
    Dir,
    /// Publishing address sets.
    Xds,
    /// Requests to at least one URL.
    AnyHttp,
    /// Requests to the URL of this name.
    Http(&'a str),
    /// Writing to the cluster.
    Apply,
    /// Watching Secrets, redacted or not.
    Secrets,
    /// Watching Secrets with their values.
    SecretValues,
}

impl Grant<'_> {
    /// How the grant is written in the `needs` lists that `describe` and `init` give the host.
    pub(crate) fn need(self) -> String {
        match self {
            Self::Dir => "dir".into(),
            Self::Xds => "xds".into(),
            Self::AnyHttp => "http".into(),
            Self::Http(name) => format!("http:{name}"),
            Self::Apply => "apply".into(),
            Self::Secrets => "secrets".into(),
            Self::SecretValues => "secrets:values".into(),
        }
    }

    /// Whether the answer to `describe` can list this grant. It takes only plain keys of `allow`,
    /// so a grant with a qualifier (`http:NAME`, `secrets:values`) is asked for by `init`.
    pub(crate) fn is_listed_by_describe(self) -> bool {
        !matches!(self, Self::Http(_) | Self::SecretValues)
    }
}

/// The pipeline that a plugin runs in.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Pipeline {
    #[serde(rename = "pipeline")]
    name: String,
    namespace: String,
    grants: Grants,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Grants {
    dir: bool,
    xds: bool,
    http: Vec<String>,
    apply: bool,
    secrets: Option<String>,
}

impl Pipeline {
    /// The pipeline's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The host's current namespace: its kubeconfig context's, or its Pod's.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Whether the operator has given `grant`.
    pub fn allows(&self, grant: Grant<'_>) -> bool {
        let grants = &self.grants;
        match grant {
            Grant::Dir => grants.dir,
            Grant::Xds => grants.xds,
            Grant::AnyHttp => !grants.http.is_empty(),
            Grant::Http(name) => grants.http.iter().any(|granted| granted == name),
            Grant::Apply => grants.apply,
            Grant::Secrets => grants.secrets.is_some(),
            Grant::SecretValues => grants.secrets.as_deref() == Some("values"),
        }
    }
}
