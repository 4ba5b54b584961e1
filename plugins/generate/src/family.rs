//! Bringing one source's children in the cluster into line with those that it should have.

use std::collections::BTreeMap;
use std::time::Duration;

use informlet_sdk::ResolvedWatch;
use informlet_sdk::prelude::*;

use crate::child::{self, Child};
use crate::entry::Wanted;
use crate::identity::Id;
use crate::replacing;
use crate::source::{self, Source};

/// No watch tells when another namespace has ended, or has been made again.
const NAMESPACE_WAIT: Duration = Duration::from_secs(30);

pub struct Family<'a> {
    source: &'a Source,
    sources: &'a ResolvedWatch,
    /// The source's children in the cluster, less those that have been wanted.
    present: BTreeMap<Id, Child>,
    wanted: BTreeMap<&'a Id, &'a Wanted<'a>>,
}

/// The server's refusal of an invalid object quotes its values, which may hold any words.
fn is_for_ending_namespace(error: &Error) -> bool {
    error.code() != Some("rejected") && error.to_string().contains("because it is being terminated")
}

impl<'a> Family<'a> {
    pub fn find(
        cx: &Context,
        source: &'a Source,
        sources: &'a ResolvedWatch,
        children: &[ResolvedWatch],
    ) -> Result<Self> {
        let mark = format!("metadata.annotations.\"{}\"", child::SOURCE);
        let mut present = BTreeMap::new();
        for watch in children {
            let marked = cx.list::<Child>(&watch.name);
            for entry in marked.field(&mark, child::name_of(source)) {
                let (key, child) = entry?;
                if child.source(cx.pipeline(), &sources.kind).is_some() {
                    present.insert(Id::new(&watch.api_version, &watch.kind, &key), child);
                }
            }
        }
        Ok(Self {
            source,
            sources,
            present,
            wanted: BTreeMap::new(),
        })
    }

    /// Where this waits for an object to go, the source is woken when it has gone.
    pub fn apply(&mut self, cx: &mut Context, wanted: &'a Wanted<'a>) -> Result<()> {
        let Wanted { id, setting, .. } = wanted;
        match self.wanted.get(id) {
            Some(first) if first.manifest == wanted.manifest => return Ok(()),
            Some(first) => {
                let first = first.setting;
                let message = format!(
                    "`{setting}` gives {id}, which `{first}` has already given with other content"
                );
                return Err(Error::reject(message));
            }
            None => self.wanted.insert(id, wanted),
        };
        let applied = match self.present.remove(id) {
            Some(child) if child.is_terminating() => Ok(()),
            Some(child) if child.is_from_before(self.source) => child.delete(cx),
            Some(_) => replacing::apply_or_replace(cx, wanted),
            None => self.claim(cx, wanted),
        };
        match applied {
            // A namespace that is being deleted takes no new object. If the source is in it, that goes too.
            Err(error) if is_for_ending_namespace(&error) => {
                if wanted.manifest["metadata"]["namespace"].as_str() != self.source.home() {
                    cx.requeue_after(NAMESPACE_WAIT);
                }
                Ok(())
            }
            applied => applied.map_err(|error| error.context(format_args!("`{setting}`"))),
        }
    }

    /// Applies an object that is not yet this source's, unless it is another's.
    fn claim(&self, cx: &mut Context, wanted: &Wanted) -> Result<()> {
        let Some(child) = cx.get::<Child>(wanted.watch, &wanted.id.key)? else {
            return cx.apply(&wanted.manifest);
        };
        match child
            .source(cx.pipeline(), &self.sources.kind)
            .filter(|it| *it != self.source.id.key)
        {
            _ if child.is_terminating() => Ok(()),
            None => replacing::apply_or_replace(cx, wanted),
            // The child's own event deletes it, so that no source inherits what another has left in it.
            Some(other) if source::is_gone(cx, self.sources, other)? => Ok(()),
            Some(other) => Err(Error::reject(format!(
                "{} is already made for {} {other}",
                wanted.id, self.source.id.kind
            ))),
        }
    }

    /// The children that have not been wanted.
    pub fn left_over(self) -> impl Iterator<Item = Child> + use<> {
        self.present.into_values()
    }
}
