//! How much memory this process may have.

use std::fs;
use std::path::Path;

/// The mount and the file of a cgroup's limit, in version 2 and in version 1.
const UNIFIED: (&str, &str) = ("", "memory.max");
const SEPARATE: (&str, &str) = ("memory", "memory.limit_in_bytes");

/// The limit of its container, or else all that the machine has.
pub fn memory() -> usize {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = lowest_limit(&cgroups, Path::new("/sys/fs/cgroup"));
    limit.unwrap_or(usize::MAX).min(memory_of_machine())
}

/// What [`memory`] leaves beside [that of](memory_of) this process.
pub fn spare_memory() -> usize {
    memory().saturating_sub(memory_of(std::process::id()))
}

/// What a process holds that no file backs. It is zero where the system does not tell.
pub fn memory_of(process: u32) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
    let kibibytes = line.and_then(|it| it.trim_end_matches("kB").trim().parse::<usize>().ok());
    1024 * kibibytes.unwrap_or_default()
}

fn memory_of_machine() -> usize {
    // SAFETY: `sysconf` only reads settings.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    usize::try_from(pages).map_or(usize::MAX, |pages| pages.saturating_mul(size as usize))
}

/// Of the process's own cgroup and those above it. A container may see its own as the root, under a path
/// that is the machine's.
fn lowest_limit(cgroups: &str, root: &Path) -> Option<usize> {
    let mut limits = Vec::new();
    for line in cgroups.lines() {
        let ((mount, file), path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => (UNIFIED, path),
            [_, names, path] if names.split(',').any(|it| it == "memory") => (SEPARATE, path),
            _ => continue,
        };
        for folder in Path::new(path.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(root.join(mount).join(folder).join(file));
            limits.extend(text.ok().and_then(|it| it.trim().parse::<usize>().ok()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(cgroups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        lowest_limit(cgroups, root.path())
    }

    #[test]
    fn the_limit_of_a_container_is_found_in_either_version_of_cgroups() {
        assert_eq!(limit("0::/\n", &[("memory.max", "512\n")]), Some(512));
        assert_eq!(limit("0::/\n", &[("memory.max", "max\n")]), None);
        let nested = [("pod/memory.max", "256\n"), ("pod/own/memory.max", "max\n")];
        assert_eq!(limit("0::/pod/own\n", &nested), Some(256));
        let as_root = [("memory/memory.limit_in_bytes", "128\n")];
        assert_eq!(limit("4:memory:/pod/own\n0::/\n", &as_root), Some(128));
    }
}
