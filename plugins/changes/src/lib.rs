//! A feed of changes to any kind, as records and to a webhook.

mod config;
mod dedupe;
mod diff;
mod memo;
mod outbox;
mod record;
mod webhook;

use config::{Config, Print};
use informlet_plugin_shared_expressions::Compiler;
use informlet_sdk::prelude::*;
use outbox::Outbox;
use record::{Record, Type};
use serde_json::value::RawValue;

struct Changes {
    config: Config,
    /// `None` if the records are only printed.
    outbox: Option<Outbox>,
}

impl Handler for Changes {
    type Config = Config;
    type Object = Box<RawValue>;

    fn init(config: Config, watches: &mut Watches) -> Result<Self> {
        let mut compiler = Compiler::new(watches.pipeline(), config.vars.as_ref())?;
        let outbox = config.outbox(&mut compiler)?;
        compiler.finish()?;
        watches.deliver_every();
        if let Some(outbox) = &outbox {
            outbox.ask(watches);
        }
        if !outbox.as_ref().is_some_and(Outbox::remembers) {
            watches.stateless();
        }
        Ok(Self { config, outbox })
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
        if let Some(outbox) = &mut self.outbox {
            outbox.end_batch(cx);
        }
        Ok(())
    }

    fn flush(&mut self, cx: &mut Context) -> Result<()> {
        if !self.config.types.contains(&Type::Synced) || !cx.is_list_delivered() {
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
        match &mut self.outbox {
            Some(outbox) => outbox.add(cx, &record, json),
            None => Ok(()),
        }
    }
}

export_handler!(Changes);

#[cfg(test)]
mod tests;
