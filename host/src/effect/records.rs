//! A plugin's JSON, made into one line that names its pipeline.

use std::borrow::Cow;
use std::fmt::Write;

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::Refusal;
use crate::text;

/// Counts an object's keys, and refuses the one that is the host's.
struct Keys;

impl<'de> Visitor<'de> for Keys {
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

/// A pipeline's name needs no escaping.
pub fn line(pipeline: &str, json: &str) -> Result<String, Refusal> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let keys = reader
        .deserialize_map(Keys)
        .and_then(|keys| reader.end().map(|()| keys));
    let keys = keys.map_err(|_| {
        Refusal::invalid("a record must be one JSON object, without the key `pipeline`")
    })?;
    let members = &json.trim()[1..];
    let mut line = String::with_capacity(pipeline.len() + members.len() + 16);
    line.extend([
        r#"{"pipeline":""#,
        pipeline,
        if keys == 0 { "\"" } else { "\"," },
    ]);
    if members
        .bytes()
        .fold(true, |plain, byte| plain & (0x20..0x7f).contains(&byte))
    {
        line.push_str(members);
    } else {
        for c in members.chars() {
            match c {
                // Valid JSON has these between values only.
                '\n' | '\r' | '\t' => {}
                c if text::is_unprintable(c) => drop(write!(line, "\\u{:04x}", u32::from(c))),
                c => line.push(c),
            }
        }
    }
    line.push('\n');
    Ok(line)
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
