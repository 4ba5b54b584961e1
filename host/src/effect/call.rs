//! The effects of one call: checked against grants and limits, and staged.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;

use super::{Effects, Files, NoOptions, Refusal, folder, options, records};
use crate::cache::Cause;
use crate::pipeline::{AddressSet, File, Record, Staged};
use crate::queue::Event;
use crate::{limits, text};

/// What an effect counts for beyond its content, so that a flood of empty ones meets the limit too.
const OVERHEAD: usize = 128;

pub struct Call {
    pub(super) effects: Arc<Effects>,
    /// Of the batch, in order.
    pub(super) ids: Vec<u128>,
    pub(super) is_replay: bool,
    pub staged: Staged,
    bytes: usize,
    requests: usize,
    /// Those of the requests that went through `http`.
    pub(super) sends: usize,
    /// A request met a grant that is paused until then.
    pub paused: Option<Instant>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WriteOptions {
    mode: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PublishOptions {
    aliases: Vec<String>,
}

impl Call {
    pub fn new(effects: Arc<Effects>, events: &[Event]) -> Self {
        let is_replay = events
            .first()
            .is_some_and(|event| event.cause == Cause::Replay);
        let ids = events.iter().map(|event| event.id).collect();
        Self {
            effects,
            ids,
            is_replay,
            staged: Staged::default(),
            bytes: 0,
            requests: 0,
            sends: 0,
            paused: None,
        }
    }

    pub fn is_replay(&self) -> bool {
        self.is_replay
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), Refusal> {
        if self.bytes + bytes + OVERHEAD > limits::EFFECT_BYTES_PER_CALL {
            return Err(Refusal::limit(format!(
                "over the limit of {} of effects in one call",
                text::size(limits::EFFECT_BYTES_PER_CALL)
            )));
        }
        self.bytes += bytes + OVERHEAD;
        Ok(())
    }

    pub(super) fn spend_request(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.requests += 1;
        if self.requests > limits::REQUESTS_PER_CALL {
            return Err(Refusal::limit(format!(
                "over the limit of {} requests in one call",
                limits::REQUESTS_PER_CALL
            )));
        }
        self.spend(bytes)
    }

    pub fn emit(
        &mut self,
        event: Option<&str>,
        json: &str,
        given: Option<&str>,
    ) -> Result<(), Refusal> {
        options::<NoOptions>(given)?;
        let position = |id: &str| {
            let id = u128::from_str_radix(id, 16).ok();
            self.ids
                .iter()
                .position(|known| Some(*known) == id)
                .ok_or_else(|| Refusal::invalid("a record's event is not in this batch"))
        };
        let event = event.map(position).transpose()?;
        self.spend(json.len())?;
        let mut line = records::line(&self.effects.pipeline.name, json)?;
        if self.effects.sensitive && !self.effects.performs.files {
            line = records::line(
                &self.effects.pipeline.name,
                &format!(r#"{{"effect":"record","bytes":{}}}"#, json.len()),
            )?;
        }
        self.staged.records.push(Record { event, line });
        Ok(())
    }

    /// The path in its one true spelling, if the pipeline may write there.
    fn file_path(&self, path: &str, writes: bool) -> Result<String, Refusal> {
        match &self.effects.files {
            Files::Denied => Err(self.effects.denial("write files", "dir: ./out")),
            Files::Printed => folder::relative(path, &[]),
            Files::Folder(folder) => folder.admit(path, writes, &self.staged.publication.files),
        }
    }

    pub fn write_file(
        &mut self,
        path: &str,
        content: Vec<u8>,
        given: Option<&str>,
    ) -> Result<(), Refusal> {
        let mode = options::<WriteOptions>(given)?
            .mode
            .unwrap_or(if self.effects.sensitive { 0o640 } else { 0o644 });
        if mode > 0o777 {
            return Err(Refusal::invalid(format!(
                "the mode {mode:#o} has more than the permission bits 0777"
            )));
        }
        let path = self.file_path(path, true)?;
        self.spend(path.len() + content.len())?;
        self.staged
            .publication
            .files
            .insert(path, Some(File { content, mode }));
        Ok(())
    }

    pub fn remove_file(&mut self, path: &str, given: Option<&str>) -> Result<(), Refusal> {
        options::<NoOptions>(given)?;
        let path = self.file_path(path, false)?;
        self.spend(path.len())?;
        self.staged.publication.files.insert(path, None);
        Ok(())
    }

    /// `None` withdraws the set.
    pub fn publish(
        &mut self,
        name: String,
        addresses: Option<Vec<String>>,
        given: Option<&str>,
    ) -> Result<(), Refusal> {
        let registry = self
            .effects
            .xds
            .clone()
            .ok_or_else(|| self.effects.denial("publish address sets", "xds: true"))?;
        let Some(addresses) = addresses else {
            options::<NoOptions>(given)?;
            self.spend(name.len())?;
            self.staged.publication.sets.insert(name, None);
            return Ok(());
        };
        let aliases = options::<PublishOptions>(given)?.aliases;
        self.spend(
            [&name]
                .into_iter()
                .chain(&aliases)
                .chain(&addresses)
                .map(|text| text.len() + 32)
                .sum(),
        )?;
        let parse = |address: &String| {
            address.parse().map_err(|_| {
                Refusal::invalid(format!(
                    "{:?} is not an IP address and port",
                    text::message(address)
                ))
            })
        };
        let mut addresses = addresses.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        addresses.sort_unstable();
        addresses.dedup();
        let set = AddressSet { addresses, aliases };
        registry.claim(&self.effects.pipeline.name, &name, &set)?;
        self.staged.publication.sets.insert(name, Some(set));
        Ok(())
    }
}
