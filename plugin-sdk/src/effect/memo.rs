use crate::{Context, Result, imports};

/// A key's memo: a short text that the host keeps with it. It needs no grant.
impl Context<'_> {
    /// What was last given to [`set_memo`](Self::set_memo) for this key. A new object has none, and neither
    /// has the flush. An earlier version of the plugin may have written it.
    pub fn memo(&self) -> Option<String> {
        imports::memo(&self.current_event("a memo").ok()?.id)
    }

    /// Keeps `text`, of at most 1,024 bytes, with this key if the event succeeds, also in a replay. An
    /// empty text removes the memo.
    ///
    /// It is there for each later event of the object, up to its `deleted`, and outlasts a replacement of
    /// the plugin. A state holds it as it is, so keep the values of Secrets out of it.
    pub fn set_memo(&mut self, text: impl AsRef<str>) -> Result<()> {
        imports::set_memo(&self.current_event("a memo")?.id, text.as_ref())
    }
}
