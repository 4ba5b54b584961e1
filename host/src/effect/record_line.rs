//! A record as a line of stdout.

use std::borrow::Cow;

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::Refusal;
use crate::base::text;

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
