//! `allow.xds`: publishing address sets.

use super::Missing;

pub fn missing() -> Missing {
    Missing {
        is_of_machine: true,
        ..Missing::new("publish address sets", "xds: true")
    }
}

pub(super) fn check_need(is_granted: bool) -> Result<(), Missing> {
    if is_granted { Ok(()) } else { Err(missing()) }
}
