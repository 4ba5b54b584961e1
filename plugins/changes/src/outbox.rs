//! Between the records and the sink: leaves out repeats, and gathers a batch for each destination.

use std::collections::HashSet;

use informlet_sdk::prelude::*;

use crate::dedupe::Dedupe;
use crate::record::{Key, Outgoing, Record, Sent};
use crate::webhook::{Destination, Webhook};

pub struct Outbox {
    sink: Webhook,
    dedupe: Option<Dedupe>,
    /// The most records in a batch. With `None`, each is sent in its own event.
    batch: Option<usize>,
    /// The records of this call that are still to be sent, in the order of their events.
    unsent: Vec<(Destination, Vec<Outgoing>)>,
    /// The id and the key of each event that repeats one of those.
    repeats: Vec<(String, Key)>,
}

fn count_repeat(cx: &mut Context) {
    let help = "Changes for which `dedupe` made no request.";
    // The host logs a refusal, which is no reason to fail the event.
    let _ = cx.add_to_counter(Series::new("changes_deduplicated_total").help(help), 1.0);
}

impl Outbox {
    pub fn new(sink: Webhook, dedupe: Option<Dedupe>, batch: Option<usize>) -> Self {
        Self {
            sink,
            dedupe,
            batch,
            unsent: Vec::new(),
            repeats: Vec::new(),
        }
    }

    /// Tells the host what sending takes.
    pub fn ask(&self, watches: &mut Watches) {
        watches.needs(self.sink.grant());
        if matches!(self.sink.grant(), Grant::AnyHttp) {
            watches.routes();
        }
        if let Some(size) = self.batch {
            watches.batch(size);
        }
    }

    /// Whether it keeps something from one call to the next.
    pub fn remembers(&self) -> bool {
        self.dedupe.is_some()
    }

    /// Sends the record of the present event, or with `batch` keeps it for [`Self::end_batch`].
    pub fn add(&mut self, cx: &mut Context, parts: &Record, mut record: Outgoing) -> Result<()> {
        let Some(destination) = self.sink.prepare(cx, parts, &record.json)? else {
            return Ok(());
        };
        if let Some(dedupe) = &mut self.dedupe
            && let Some(key) = dedupe.key_of(cx, &record, &destination)?
        {
            if dedupe.was_sent(key, cx.now()) {
                count_repeat(cx);
                return Ok(());
            }
            let mut unsent = self.unsent.iter().flat_map(|(_, records)| records);
            if unsent.any(|other| other.key == Some(key)) {
                self.repeats.push((record.event, key));
                return Ok(());
            }
            record.key = Some(key);
        }
        if self.batch.is_none() {
            return self.send_one(cx, &destination, record);
        }
        match self.unsent.iter_mut().find(|(it, _)| *it == destination) {
            Some((_, records)) => records.push(record),
            None => self.unsent.push((destination, vec![record])),
        }
        Ok(())
    }

    /// Sends what was kept, and fails the event of each record that does not arrive. Returns the ids of
    /// those events.
    pub fn end_batch(&mut self, cx: &mut Context) -> HashSet<String> {
        let (mut failed, mut failed_keys) = (HashSet::new(), HashSet::new());
        for (destination, records) in std::mem::take(&mut self.unsent) {
            for (record, result) in records.iter().zip(self.send(cx, &destination, &records)) {
                if let Err(error) = result {
                    failed_keys.extend(record.key);
                    cx.fail_event(&record.event, error);
                    failed.insert(record.event.clone());
                }
            }
        }
        for (id, key) in std::mem::take(&mut self.repeats) {
            if failed_keys.contains(&key) {
                cx.fail_event(
                    &id,
                    Error::retry("the change that it repeats was not delivered"),
                );
                failed.insert(id);
            } else {
                count_repeat(cx);
            }
        }
        self.sink.end_call();
        failed
    }

    /// Sends a record of the flush, which belongs to no batch.
    pub fn send_alone(&mut self, cx: &mut Context, json: String) -> Result<()> {
        let Some(destination) = self.sink.destination_of(cx, &json)? else {
            return Ok(());
        };
        let record = Outgoing::new(cx, String::new(), json);
        let result = self.send_one(cx, &destination, record);
        self.sink.end_call();
        result
    }

    fn send_one(&mut self, cx: &mut Context, to: &Destination, record: Outgoing) -> Result<()> {
        self.send(cx, to, &[record])
            .into_iter()
            .try_for_each(|sent| sent.map(drop))
    }

    /// Returns one result for each of `records`.
    fn send(&mut self, cx: &mut Context, to: &Destination, records: &[Outgoing]) -> Vec<Sent> {
        let results = self.sink.deliver(cx, to, records);
        for (record, result) in records.iter().zip(&results) {
            if let (Ok(true), Some(dedupe), Some(key)) = (result, &mut self.dedupe, record.key) {
                dedupe.note_sent(key, cx.now());
            }
        }
        results
    }
}
