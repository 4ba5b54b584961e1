//! What the host keeps for us with each object, also across a restart.

use informlet_sdk::prelude::*;

#[derive(Default, Deserialize, Serialize)]
pub struct Memo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Entry>,
}

/// Where a DELETE removes what was last sent of the object.
#[derive(PartialEq, Deserialize, Serialize)]
pub struct Entry {
    pub grant: String,
    pub path: String,
}

impl Memo {
    /// That of the event's object. It is empty if the pipeline's earlier plugin has left one of its own.
    pub fn of(cx: &Context) -> Self {
        let memo = cx.memo().and_then(|text| serde_json::from_str(&text).ok());
        memo.unwrap_or_default()
    }

    /// It counts only if the event succeeds.
    pub fn keep(&self, cx: &mut Context) -> Result<()> {
        cx.set_memo(&serde_json::to_string(self)?)
    }
}
