//! Noticing that another host on this machine runs the same pipeline into the same folder.
//!
//! A host holds a read lock on one byte of the folder itself. That takes no file, keeps no one
//! waiting, and goes with the process however it ends. Each pipeline name has a range of bytes, and
//! each host its own place in that range.

use std::fs::File;

use cap_std::fs::Dir;

/// Shows this host in a folder, until it is dropped.
pub struct Presence {
    _locked: File,
    pub has_company: bool,
}

impl Presence {
    /// `None` where folders cannot be locked.
    #[cfg(target_os = "linux")]
    pub fn show(dir: &Dir, pipeline: &str) -> Option<Self> {
        use std::sync::LazyLock;

        const PLACES: i64 = 1 << 30;
        // Neither end of the range, since a lock of no bytes would mean all that follow.
        static OUR_PLACE: LazyLock<i64> = LazyLock::new(|| fastrand::i64(1..PLACES - 1));

        let folder = dir.open(".").ok()?.into_std();
        let digest = xxhash_rust::xxh3::xxh3_64(pipeline.as_bytes());
        let first = i64::from(digest as u32) * PLACES;
        let ours = first + *OUR_PLACE;
        lock_call(&folder, libc::F_OFD_SETLK, libc::F_RDLCK, ours..ours + 1)?;
        let is_locked = |bytes| {
            let found = lock_call(&folder, libc::F_OFD_GETLK, libc::F_WRLCK, bytes);
            found.is_some_and(|kind| kind != libc::F_UNLCK)
        };
        Some(Self {
            has_company: is_locked(first..ours) || is_locked(ours + 1..first + PLACES),
            _locked: folder,
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn show(_: &Dir, _: &str) -> Option<Self> {
        None
    }
}

/// Calls `fcntl` for a lock of this `kind`, and returns the kind that it answers with.
#[cfg(target_os = "linux")]
fn lock_call(file: &File, command: i32, kind: i32, bytes: std::ops::Range<i64>) -> Option<i32> {
    use std::os::fd::AsRawFd;

    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and the call reads and writes only `lock`.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) };
    (result == 0).then_some(lock.l_type.into())
}
