use serde_json::Value;

/// Why the cluster takes no write from the pipeline.
pub enum Refused {
    /// The object exists, and the pipeline did not create it.
    NotOurs,
    Exists,
    /// The object is controlled by the owner of this reference.
    AnotherController(Value),
    /// Someone else has set the field at this path to another value.
    ManagedField(String),
    /// Someone else has set the list at this path, which the plugin is not shown.
    HiddenList(String),
    /// The PodDisruptionBudget of this name allows no eviction.
    Budget(String),
}

impl Refused {
    /// As in the plugin contract.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotOurs
            | Self::AnotherController(_)
            | Self::ManagedField(_)
            | Self::HiddenList(_) => "conflict",
            Self::Exists => "exists",
            Self::Budget(_) => "unavailable",
        }
    }

    /// `name` is the kind and the key of the object.
    pub fn message(&self, name: &str) -> String {
        match self {
            Self::NotOurs => format!("this pipeline did not create {name}"),
            Self::Exists => format!("{name} exists already"),
            Self::AnotherController(owner) => {
                let [kind, owner] =
                    ["kind", "name"].map(|key| owner[key].as_str().unwrap_or_default());
                format!("{name} is controlled by {kind} {owner}")
            }
            Self::ManagedField(path) => {
                format!("another manager has set {path} in {name}; to take it, force the apply")
            }
            Self::HiddenList(path) => format!(
                "the patch would replace {path} of {name}, which someone else has set and the plugin is \
                 not shown; add {path} to the watch's `fields`"
            ),
            Self::Budget(budget) => {
                format!("the disruption budget {budget} does not let {name} be evicted")
            }
        }
    }
}
