//! The `records` import: a plugin's JSON, as one line on stdout that names its pipeline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Backends, Call, Gate, NoOptions, Printer, Refusal, parse_options};
use crate::base::meter::{Charge, Meter, Part};
use crate::base::{limits, text};
use crate::engine::pipeline::Record;
use crate::grant::Grants;

/// A tenant has stdout for about this much at a time.
const PIECE_BYTES: usize = 32 * 1024;
/// How soon a tenant that waits to print notices that it is stopped.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Records {
    printer: Printer,
    /// In a dry run of a pipeline that sees Secret values, only a record's size is printed.
    prints_size_only: bool,
}

impl Records {
    pub(super) fn new(grants: &Grants, backends: &Backends) -> Self {
        Self {
            printer: Printer::new(grants, backends),
            prints_size_only: !backends.mode.writes_files() && backends.is_sensitive(grants),
        }
    }

    /// Stages a record for the event with this id, or with none for the flush.
    pub fn emit(
        &self,
        call: &mut Call,
        event_id: Option<&str>,
        json: &str,
        options: Option<&str>,
    ) -> Result<(), Refusal> {
        parse_options::<NoOptions>(options)?;
        let event = event_id.map(|id| call.index_of_event(id)).transpose()?;
        if call.staged.charge.meter().is_some() && json.len() > limits::TENANT_RECORD_BYTES {
            let limit = text::size(limits::TENANT_RECORD_BYTES);
            return Err(Refusal::limit(format!(
                "over the limit of {limit} for one record"
            )));
        }
        call.count_effect(json.len())?;
        let mut text = self.printer.line(json)?;
        if self.prints_size_only {
            let size = format!(r#"{{"effect":"record","bytes":{}}}"#, json.len());
            text = self.printer.line(&size)?;
        }
        call.staged.records.push(Record { event, line: text });
        Ok(())
    }

    /// Takes what was written out of `lines`.
    pub(super) fn commit(&self, lines: &mut Vec<u8>) -> Result<(), String> {
        self.printer.console.write(lines)
    }

    /// As [`Records::commit`], at the rate of a tenant, and for as long as `gate` is open.
    pub(super) fn commit_slowly(
        &self,
        lines: &mut Vec<u8>,
        meter: &Arc<Meter>,
        gate: &Gate,
    ) -> Result<(), String> {
        let _charge = Charge::new(Some(meter), Part::Output, lines.len());
        let (mut written, mut result) = (0, Ok(()));
        while written < lines.len() && result.is_ok() {
            let mut piece = whole_lines(&lines[written..]).to_vec();
            let size = piece.len();
            result = wait_for_turn(size, meter, gate).and_then(|()| self.commit(&mut piece));
            written += size - piece.len();
        }
        lines.drain(..written);
        result
    }
}

/// The first piece of `lines`.
fn whole_lines(lines: &[u8]) -> &[u8] {
    let beyond = lines.get(PIECE_BYTES..).unwrap_or_default();
    match memchr::memchr(b'\n', beyond) {
        Some(end) => &lines[..=PIECE_BYTES + end],
        None => lines,
    }
}

fn wait_for_turn(bytes: usize, meter: &Meter, gate: &Gate) -> Result<(), String> {
    let seconds = bytes as f64 / limits::TENANT_RECORD_BYTES_PER_SECOND as f64;
    let turn = Instant::now() + meter.records.spend(Duration::from_secs_f64(seconds));
    while let Some(left) = turn.checked_duration_since(Instant::now()) {
        std::thread::sleep(left.min(CHECK_INTERVAL));
        gate.time_left().map_err(|refusal| refusal.message)?;
    }
    Ok(())
}
