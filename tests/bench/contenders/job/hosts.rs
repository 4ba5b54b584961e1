//! The file of the `hosts` job.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::Output;

/// The first IPv4 and IPv6 address of the best type, from pairs of type and address.
pub fn preferred_addresses<'a>(
    listed: impl Iterator<Item = (&'a str, &'a str)> + Clone,
) -> Option<Vec<IpAddr>> {
    ["InternalIP", "ExternalIP"].iter().find_map(|wanted| {
        let of_type = listed.clone().filter(|(kind, _)| kind == wanted);
        let mut valid = of_type.filter_map(|(_, address)| address.parse::<IpAddr>().ok());
        let per_family = [
            valid.clone().find(IpAddr::is_ipv4),
            valid.find(IpAddr::is_ipv6),
        ];
        Some(Vec::from_iter(per_family.into_iter().flatten())).filter(|found| !found.is_empty())
    })
}

/// Written by a thread of its own, so that the changes that come during one write share the next.
pub struct HostsFile {
    /// Each Node's finished lines.
    lines: Arc<Mutex<BTreeMap<String, String>>>,
    changed: bool,
    wake: mpsc::SyncSender<()>,
}

impl HostsFile {
    pub fn new(path: PathBuf) -> Self {
        let lines = Arc::<Mutex<BTreeMap<String, String>>>::default();
        let (wake, woken) = mpsc::sync_channel(1);
        let shared = lines.clone();
        thread::spawn(move || {
            let mut text = String::new();
            for () in woken {
                text.replace_range(.., "# Kubernetes nodes.\n");
                text.extend(shared.lock().values().map(String::as_str));
                if let Err(error) = replace(&path, &text) {
                    return eprintln!("cannot write {}: {error}", path.display());
                }
            }
        });
        Self {
            lines,
            changed: true,
            wake,
        }
    }
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let temporary = path.with_extension("new");
    let mut file = File::create(&temporary)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(temporary, path)
}

impl Output for HostsFile {
    type Share = Vec<IpAddr>;

    fn change(&mut self, name: &str, _: Option<&Vec<IpAddr>>, new: Option<&Vec<IpAddr>>) {
        self.changed = true;
        match new {
            Some(ips) => {
                let text = ips.iter().map(|ip| format!("{ip}\t\t{name}\n")).collect();
                self.lines.lock().insert(name.to_owned(), text)
            }
            None => self.lines.lock().remove(name),
        };
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.changed)
            && let Err(mpsc::TrySendError::Disconnected(())) = self.wake.try_send(())
        {
            bail!("the writer has stopped");
        }
        Ok(())
    }
}
