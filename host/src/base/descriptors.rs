//! The limit on open file descriptors, and each server's share of it.
//!
//! What the servers do not get is left for watches, files and requests.

use rustix::process::{Resource, getrlimit, setrlimit};

/// Programs that the host starts inherit its limit, and some take long to start under a vast one.
const RAISED_LIMIT: u64 = 65_536;
const MOST_ADMIN_CONNECTIONS: usize = 1024;

/// Raises the soft limit, which is often 1,024, as far as the hard one allows.
pub fn raise_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(RAISED_LIMIT).min(RAISED_LIMIT);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        // The servers keep to whichever limit holds.
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(RAISED_LIMIT) as usize
}

pub fn for_xds() -> usize {
    limit() / 4 * 3
}

pub fn for_admin() -> usize {
    (limit() / 16).clamp(1, MOST_ADMIN_CONNECTIONS)
}
