//! The import `memo`.

use super::{refuse, with_host};
use crate::Result;

const MOST_BYTES: usize = 1024;

pub fn memo(_event: &str) -> Option<String> {
    with_host(|host| Ok(host.memo.clone())).expect("an event is being handled")
}

pub fn set_memo(_event: &str, text: &str) -> Result<()> {
    let bytes = text.len();
    if bytes > MOST_BYTES {
        let message = format!("a memo of {bytes} bytes is over the limit of {MOST_BYTES}");
        return refuse("limit", message);
    }
    with_host(|host| {
        host.memo = (bytes > 0).then(|| text.to_owned());
        Ok(())
    })
}
