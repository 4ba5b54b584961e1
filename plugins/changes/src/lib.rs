//! A feed of changes to any kind, as records and to a webhook.

mod alarm;
mod config;
mod dedupe;
mod diff;
mod memo;
mod outbox;
mod record;
mod webhook;

use alarm::{Alarm, Turn};
use config::{Config, Print};
use informlet_plugin_shared_expressions::Compiler;
use informlet_sdk::prelude::*;
use outbox::Outbox;
use record::{Outgoing, Record, Type};
use serde_json::value::RawValue;

struct Changes {
    config: Config,
    /// `None` if there is no `at`.
    alarm: Option<Alarm>,
    /// `None` if the records are only printed.
    outbox: Option<Outbox>,
}

impl Handler for Changes {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        let alarm = config.alarm(&mut compiler)?;
        let outbox = config.outbox(&mut compiler)?;
        compiler.finish()?;
        watches.deliver_every();
        if alarm.is_some() {
            watches.tracks_reads();
        }
        if let Some(outbox) = &outbox {
            outbox.ask(watches);
        }
        if !outbox.as_ref().is_some_and(Outbox::remembers) {
            watches.stateless();
        }
        Ok(Self {
            config,
            alarm,
            outbox,
        })
    }

    fn added(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        self.observe(cx, None, &object)
    }

    fn updated(&mut self, cx: &mut Context, old: Box<RawValue>, new: Box<RawValue>) -> Result<()> {
        self.observe(cx, Some(&old), &new)
    }

    fn deleted(&mut self, cx: &mut Context, object: Box<RawValue>) -> Result<()> {
        if !self.config.reports(Type::Deleted) {
            return Ok(());
        }
        self.report(cx, Type::Deleted, None, &object)
    }

    fn end_batch(&mut self, cx: &mut Context) -> Result<()> {
        let failed = self.outbox.as_mut().map(|outbox| outbox.end_batch(cx));
        match &mut self.alarm {
            Some(alarm) => alarm.end_batch(cx, &failed.unwrap_or_default()),
            None => Ok(()),
        }
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if !self.config.reports(Type::Synced) || !cx.is_list_delivered() {
            return Ok(());
        }
        let json = json!({ "type": Type::Synced }).to_string();
        cx.emit_json(&json)?;
        let Some(outbox) = &mut self.outbox else {
            return Ok(());
        };
        match outbox.send_alone(cx, json) {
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

impl Changes {
    fn report(
        &mut self,
        cx: &mut Context,
        r#type: Type,
        old: Option<&RawValue>,
        object: &RawValue,
    ) -> Result<()> {
        let record = Record::new(r#type, cx.cause_name(), old, object)?;
        self.publish(cx, &record, cx.id().to_owned())
    }

    /// Handles a state of an object that exists. `old` is the one before it.
    fn observe(&mut self, cx: &mut Context, old: Option<&RawValue>, new: &RawValue) -> Result<()> {
        let r#type = old.map_or(Type::Added, |_| Type::Updated);
        let turn = match cx.cause() {
            Cause::Replay => Turn::Defer,
            Cause::Initial if self.config.skip_initial && old.is_none() => Turn::Skip,
            // A timer has fired, or something that was looked up has changed. The object has not.
            Cause::Requeue if old.is_some() => Turn::Report,
            _ if self.config.reports(r#type) => {
                self.report(cx, r#type, old, new)?;
                Turn::Defer
            }
            _ => Turn::Report,
        };
        if let Some(alarm) = &mut self.alarm
            && let Some(due) = alarm.check(cx, new, turn)?
        {
            let record = Record::due(due.at, cx.cause_name(), &due.object)?;
            self.publish(cx, &record, due.id)?;
        }
        Ok(())
    }

    /// The host drops the record if its event fails, be that in `end_batch`.
    fn publish(&mut self, cx: &mut Context, record: &Record, id: String) -> Result<()> {
        let json = serde_json::to_string(record)?;
        match self.config.print() {
            Print::Summary => cx.emit(&record.summary)?,
            Print::Full => cx.emit_json(&json)?,
        }
        match &mut self.outbox {
            Some(outbox) => outbox.add(cx, record, Outgoing::new(cx, id, json)),
            None => Ok(()),
        }
    }
}

export_handler!(Changes);

#[cfg(test)]
mod tests;
