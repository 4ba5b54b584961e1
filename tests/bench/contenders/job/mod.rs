//! The work of the `pods` and `hosts` plugins, without a sandbox. Both Rust contenders use it, so
//! they differ only in how they decode and keep objects.

mod hosts;
mod pods;

use std::collections::HashMap;
use std::pin::pin;

use anyhow::Result;
use clap::Parser;
use futures_util::{FutureExt, Stream, StreamExt};
use kube::Resource;
use kube_runtime::watcher::{self, Event};

pub use hosts::{HostsFile, preferred_addresses};
pub use pods::AddressSets;

#[derive(Parser)]
pub enum Job {
    /// Prints the addresses of each app's ready Pods whenever they change.
    Pods {
        namespace: String,
        apps: Vec<String>,
    },
    /// Keeps a hosts file of the Nodes.
    Hosts { file: std::path::PathBuf },
}

/// State that is kept up to date one object at a time.
pub trait Output {
    /// What one object adds.
    type Share: PartialEq;

    fn change(&mut self, name: &str, old: Option<&Self::Share>, new: Option<&Self::Share>);

    /// Publishes what has changed.
    fn flush(&mut self) -> Result<()>;
}

/// Feeds `output`, and flushes it when a whole list is in and no further event is at hand.
pub async fn follow<K: Resource, O: Output>(
    events: impl Stream<Item = watcher::Result<Event<K>>>,
    mut output: O,
    share_of: impl Fn(&O, &K) -> Option<O::Share>,
) -> Result<()> {
    let mut events = pin!(events);
    // Each share, and the last list that had its object.
    let mut shares: HashMap<String, (O::Share, u32)> = HashMap::new();
    let (mut list, mut listing) = (0, true);
    loop {
        let next = match events.next().now_or_never() {
            Some(next) => next,
            None => {
                if !listing {
                    output.flush()?;
                }
                events.next().await
            }
        };
        let (object, new) = match next {
            None => return Ok(()),
            Some(Err(error)) => {
                eprintln!("{error}");
                continue;
            }
            Some(Ok(Event::Init)) => {
                (list, listing) = (list + 1, true);
                continue;
            }
            Some(Ok(Event::InitDone)) => {
                for (name, (old, _)) in shares.extract_if(|_, (_, seen)| *seen != list) {
                    output.change(&name, Some(&old), None);
                }
                listing = false;
                output.flush()?;
                continue;
            }
            Some(Ok(Event::Apply(object) | Event::InitApply(object))) => {
                let share = share_of(&output, &object);
                (object, share)
            }
            Some(Ok(Event::Delete(object))) => (object, None),
        };
        let name = object.meta().name.as_deref().unwrap_or_default();
        let held = shares.get_mut(name);
        let old = held.as_ref().map(|(share, _)| share);
        if old != new.as_ref() {
            output.change(name, old, new.as_ref());
        }
        match (held, new) {
            (Some(held), Some(new)) => *held = (new, list),
            (None, Some(new)) => drop(shares.insert(name.to_owned(), (new, list))),
            (_, None) => drop(shares.remove(name)),
        }
    }
}
