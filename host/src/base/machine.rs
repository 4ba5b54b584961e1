//! What this machine is called.

/// In a Pod, that is the Pod's name. `None` if the system does not tell it.
pub fn name() -> Option<String> {
    let name =
        std::env::var("POD_NAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    Some(name.ok()?.trim().to_owned())
}
