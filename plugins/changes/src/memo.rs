//! What the host keeps for us with each object, also across a restart.

use informlet_sdk::prelude::*;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Memo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Entry>,
    /// If `at` reads the clock: since when it has given a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Millis>,
    /// The last few times that were reported as `due`, the newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reported: Vec<Millis>,
}

/// A time since 1970. A [`Time`] would be written in whole seconds.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub struct Millis(u64);

impl Millis {
    pub fn of(time: Time) -> Self {
        Self(time.since(Time::UNIX_EPOCH).as_millis() as u64)
    }

    pub fn time(self) -> Time {
        Time::UNIX_EPOCH + Duration::from_millis(self.0)
    }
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
