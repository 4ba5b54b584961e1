use serde::Deserialize;

/// A watch of the pipeline, after the operator's entries have narrowed or added it.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResolvedWatch {
    /// Its name in events and cache reads.
    pub name: String,
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`, however the operator has spelt it.
    pub kind: String,
    /// Whether its objects are in namespaces. The test harness does not know.
    pub namespaced: Option<bool>,
    /// The only namespaces that it covers, if it is limited to a list of them.
    pub namespaces: Option<Vec<String>>,
    /// What the plugin is shown beside [`ALWAYS_KEPT`](crate::ALWAYS_KEPT). Each field is a list of
    /// keys, and an empty list is the whole object.
    pub fields: Vec<Vec<String>>,
    /// It gives no events, and is only read.
    #[serde(default)]
    pub lookup: bool,
    /// It is one of those that [`Watches::applied`](crate::Watches::applied) asks for.
    #[serde(default)]
    pub applied: bool,
}

impl ResolvedWatch {
    /// Whether its [`namespaces`](Self::namespaces) include this one.
    pub fn covers(&self, namespace: &str) -> bool {
        let listed = self.namespaces.as_ref();
        listed.is_none_or(|names| names.iter().any(|it| it == namespace))
    }

    /// Whether its objects are Secrets.
    pub fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }
}
