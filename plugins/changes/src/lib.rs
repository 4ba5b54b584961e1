//! A feed of changes to any kind, as records and to a webhook.

mod bulk;
mod config;
mod dedupe;
mod delivery;
mod diff;
mod expression;
mod reads;
mod record;
mod webhook;

use std::collections::HashSet;

use config::{Config, Print};
use dedupe::Dedupe;
use delivery::Sent;
use informlet_sdk::prelude::*;
use record::{Key, Outgoing, Record, Type};
use serde_json::value::RawValue;
use webhook::Webhook;

struct Changes {
    config: Config,
    webhook: Option<Webhook>,
    dedupe: Option<Dedupe>,
    /// With `batch`: the records of this call that are still to be sent.
    unsent: Vec<Outgoing>,
    /// The id and the key of each event that repeats one of those.
    repeats: Vec<(String, Key)>,
}

impl Handler for Changes {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let webhook = config.webhook(watches)?;
        let dedupe = config.dedupe(watches.pipeline())?;
        config.check_vars()?;
        watches.deliver_every();
        if dedupe.is_none() {
            watches.stateless();
        }
        Ok(Self {
            config,
            webhook,
            dedupe,
            unsent: Vec::new(),
            repeats: Vec::new(),
        })
    }

    fn added(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        if cx.is_replay() || (self.config.skip_initial && cx.cause() == Cause::Initial) {
            return Ok(());
        }
        self.report(cx, Type::Added, None, &object)
    }

    fn updated(&mut self, cx: &mut Context, old: Box<RawValue>, new: Box<RawValue>) -> Result<()> {
        self.report(cx, Type::Updated, Some(&old), &new)
    }

    fn deleted(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        self.report(cx, Type::Deleted, None, &object)
    }

    fn end_batch(&mut self, cx: &mut Context) -> Result<()> {
        let records = std::mem::take(&mut self.unsent);
        let mut failed_keys = HashSet::new();
        for (record, result) in records.iter().zip(self.send(cx, &records)) {
            if let Err(error) = result {
                failed_keys.extend(record.key);
                cx.fail_event(&record.id, error);
            }
        }
        for (id, key) in std::mem::take(&mut self.repeats) {
            if failed_keys.contains(&key) {
                cx.fail_event(
                    &id,
                    Error::retry("the change that it repeats was not delivered"),
                );
            } else {
                count_repeat(cx);
            }
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if !self.config.types.contains(&Type::Synced) || !cx.is_list_delivered() {
            return Ok(());
        }
        let json = json!({ "type": Type::Synced }).to_string();
        cx.emit_json(&json)?;
        match self.send_one(
            cx,
            Outgoing {
                json,
                ..Outgoing::default()
            },
        ) {
            // A flush has no dead letter, and would be tried for ever. After a 401 that is wanted.
            Err(error) if error.is_rejection() && error.status() != Some(401) => {
                log::warn(format!(
                    "the record `synced` did not reach the webhook: {error}"
                ));
                Ok(())
            }
            result => result,
        }
    }
}

fn count_repeat(cx: &mut Context) {
    let help = "Changes for which `dedupe` made no request.";
    // The host logs a refusal, which is no reason to fail the event.
    let _ = cx.add_to_counter(Series::new("changes_deduplicated_total").help(help), 1.0);
}

impl Changes {
    /// The host drops the record if its event fails, be that in `end_batch`.
    fn report(
        &mut self,
        cx: &mut Context,
        r#type: Type,
        old: Option<&RawValue>,
        object: &RawValue,
    ) -> Result<()> {
        if !self.config.types.contains(&r#type) {
            return Ok(());
        }
        let record = Record::new(r#type, cx.cause_name(), old, object)?;
        let json = serde_json::to_string(&record)?;
        match self.config.print() {
            Print::Summary => cx.emit(&record.summary)?,
            Print::Full => cx.emit_json(&json)?,
        }
        let Some(takes_batches) = self.webhook.as_ref().map(|it| it.takes_batches) else {
            return Ok(());
        };
        let mut record = Outgoing {
            id: cx.id().to_owned(),
            json,
            kind: record.summary.kind,
            is_retry: cx.attempt() > 1,
            key: None,
        };
        if let Some(dedupe) = &mut self.dedupe
            && let Some(key) = dedupe.key_of(&record)?
        {
            if dedupe.was_sent(key, cx.now()) {
                count_repeat(cx);
                return Ok(());
            }
            if self.unsent.iter().any(|other| other.key == Some(key)) {
                self.repeats.push((record.id, key));
                return Ok(());
            }
            record.key = Some(key);
        }
        if takes_batches {
            self.unsent.push(record);
            return Ok(());
        }
        self.send_one(cx, record)
    }

    fn send_one(&mut self, cx: &mut Context, record: Outgoing) -> Result<()> {
        self.send(cx, &[record])
            .into_iter()
            .try_for_each(|sent| sent.map(drop))
    }

    /// Returns one result for each of `records`, unless there is no webhook.
    fn send(&mut self, cx: &mut Context, records: &[Outgoing]) -> Vec<Sent> {
        let Some(webhook) = self.webhook.as_ref().filter(|_| !records.is_empty()) else {
            return Vec::new();
        };
        let results = delivery::deliver(webhook, cx, records);
        for (record, result) in records.iter().zip(&results) {
            if let (Ok(true), Some(dedupe), Some(key)) = (result, &mut self.dedupe, record.key) {
                dedupe.note_sent(key, cx.now());
            }
        }
        results
    }
}

export_handler!(Changes);

#[cfg(test)]
mod tests;
