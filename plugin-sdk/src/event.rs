//! An event as the host hands it over, with its objects still JSON.

#[derive(Debug, Clone)]
pub(crate) struct Event {
    pub watch: String,
    pub key: String,
    pub id: String,
    pub cause: String,
    pub attempt: u32,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Added(String),
    Updated { old: String, object: String },
    Deleted { old: Option<String>, object: String },
}

impl Change {
    /// The newest state.
    pub fn object(&self) -> &str {
        let (Self::Added(object) | Self::Updated { object, .. } | Self::Deleted { object, .. }) =
            self;
        object
    }
}
