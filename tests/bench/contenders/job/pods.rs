//! The address sets of the `pods` job.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use kube_runtime::watcher;
use serde::Serialize;

use super::Output;

const PORT: u16 = 8080;

#[derive(PartialEq)]
pub struct Share {
    set: usize,
    ips: Vec<IpAddr>,
}

struct Set {
    target: String,
    /// How many Pods have each address.
    counts: BTreeMap<String, u32>,
}

pub struct AddressSets {
    by_app: HashMap<String, usize>,
    sets: Vec<Set>,
    changed: BTreeSet<usize>,
    buffer: Vec<u8>,
}

impl AddressSets {
    pub fn new(namespace: &str, apps: &[String]) -> Self {
        let set = |app| Set {
            target: format!("{app}.{namespace}"),
            counts: BTreeMap::new(),
        };
        Self {
            by_app: apps.iter().cloned().zip(0..).collect(),
            sets: apps.iter().map(set).collect(),
            changed: (0..apps.len()).collect(),
            buffer: Vec::new(),
        }
    }

    /// One watch for all the apps, selected by the server.
    pub fn watch(apps: &[String]) -> watcher::Config {
        watcher::Config::default().labels(&format!("app in ({})", apps.join(",")))
    }

    /// For a ready Pod.
    pub fn share(&self, app: &str, ips: impl Iterator<Item = IpAddr>) -> Option<Share> {
        let mut ips = Vec::from_iter(ips);
        // `podIPs` starts with `podIP`.
        ips.dedup();
        let set = *self.by_app.get(app)?;
        Some(Share { set, ips })
    }
}

impl Output for AddressSets {
    type Share = Share;

    fn change(&mut self, _: &str, old: Option<&Share>, new: Option<&Share>) {
        let address = |ip: &IpAddr| SocketAddr::new(*ip, PORT).to_string();
        if let Some(Share { set, ips }) = new {
            for address in ips.iter().map(address) {
                let count = self.sets[*set].counts.entry(address).or_default();
                *count += 1;
                if *count == 1 {
                    self.changed.insert(*set);
                }
            }
        }
        if let Some(Share { set, ips }) = old {
            let counts = &mut self.sets[*set].counts;
            for address in ips.iter().map(address) {
                match counts.get_mut(&address) {
                    Some(count @ 2..) => *count -= 1,
                    _ => {
                        counts.remove(&address);
                        self.changed.insert(*set);
                    }
                }
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        #[derive(Serialize)]
        struct Record<'a> {
            target: &'a str,
            addresses: Vec<&'a String>,
        }
        while let Some(index) = self.changed.pop_first() {
            let Set { target, counts } = &self.sets[index];
            let addresses = counts.keys().collect();
            serde_json::to_writer(&mut self.buffer, &Record { target, addresses })?;
            self.buffer.push(b'\n');
        }
        if !self.buffer.is_empty() {
            io::stdout().write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}
