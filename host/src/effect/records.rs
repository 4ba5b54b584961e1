//! The `records` import: a plugin's JSON, as one line on stdout that names its pipeline.

use std::borrow::Cow;

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::{Backends, Call, NoOptions, Printer, Refusal, parse_options};
use crate::base::text;
use crate::engine::pipeline::Record;
use crate::grant::Grants;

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
        let event = event_id.map(|id| index_of_event(call, id)).transpose()?;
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
}

fn index_of_event(call: &Call, id: &str) -> Result<usize, Refusal> {
    let id = u128::from_str_radix(id, 16).ok();
    let index = call.events.iter().position(|event| Some(event.id) == id);
    index.ok_or_else(|| Refusal::invalid("a record's event is not in this batch"))
}

/// Counts an object's keys, and refuses the one that is the host's.
struct KeyCounter;

impl<'de> Visitor<'de> for KeyCounter {
    type Value = usize;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<usize, A::Error> {
        let mut count = 0;
        while let Some((key, IgnoredAny)) = map.next_entry::<Cow<'_, str>, _>()? {
            if key.eq_ignore_ascii_case("pipeline") {
                return Err(A::Error::custom("reserved"));
            }
            count += 1;
        }
        Ok(count)
    }
}

fn count_keys(json: &str) -> serde_json::Result<usize> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let keys = reader.deserialize_map(KeyCounter)?;
    reader.end()?;
    Ok(keys)
}

/// The object `json` on one line, with the key `pipeline` put in front. A pipeline's name needs no
/// escaping.
pub(super) fn line(pipeline: &str, json: &str) -> Result<String, Refusal> {
    let keys = count_keys(json).map_err(|_| {
        Refusal::invalid("a record must be one JSON object, without the key `pipeline`")
    })?;
    let after_brace = &json.trim()[1..];
    let mut line = String::with_capacity(pipeline.len() + after_brace.len() + 16);
    line.extend([r#"{"pipeline":""#, pipeline, "\""]);
    if keys > 0 {
        line.push(',');
    }
    push_printable(&mut line, after_brace);
    line.push('\n');
    Ok(line)
}

/// Appends valid JSON, with its line breaks left out and whatever could drive a terminal escaped.
fn push_printable(line: &mut String, json: &str) {
    // `fold` with no early exit compiles to vector instructions, and `all` does not.
    let is_printable_ascii = json
        .bytes()
        .fold(true, |all, byte| all & (0x20..0x7f).contains(&byte));
    if is_printable_ascii {
        line.push_str(json);
        return;
    }
    for c in json.chars() {
        match c {
            // Valid JSON has these between values only.
            '\n' | '\r' | '\t' => {}
            c if text::is_unprintable(c) => line.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => line.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_one_line_that_cannot_drive_a_terminal() {
        assert_eq!(
            line("p", " {\n\"a\":\"\u{9b}é\"}\n").unwrap(),
            "{\"pipeline\":\"p\",\"a\":\"\\u009bé\"}\n"
        );
        assert_eq!(line("p", "{}").unwrap(), "{\"pipeline\":\"p\"}\n");
    }

    #[test]
    fn a_record_cannot_pass_for_another_pipelines() {
        for forged in [
            r#"{"pipeline":"q"}"#,
            r#"{"pip\u0065line":"q"}"#,
            "{}\n{}",
            "[]",
        ] {
            assert_eq!(line("p", forged).unwrap_err().code, "invalid");
        }
    }
}
