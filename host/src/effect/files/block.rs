//! A pipeline's marked block, inside the text of a file that has other lines.

use std::ops::Range;

const BEGIN: &str = "BEGIN";
const END: &str = "END";
const MOST_LINES_NAMED: usize = 8;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// For a marker of any pipeline: `BEGIN` or `END`, and what follows `informlet`. People who mend a
/// marker by hand do not keep to its spaces.
fn as_marker(line: &[u8]) -> Option<(&'static str, &[u8])> {
    let text = line.trim_ascii().strip_prefix(b"#")?.trim_ascii_start();
    [BEGIN, END].into_iter().find_map(|word| {
        let rest = text.strip_prefix(word.as_bytes())?.trim_ascii_start();
        let name = rest.strip_prefix(b"informlet")?;
        let is_apart = name.first().is_some_and(u8::is_ascii_whitespace);
        is_apart.then_some((word, name.trim_ascii_start()))
    })
}

fn is_marker(line: &[u8]) -> bool {
    as_marker(line).is_some()
}

fn marker(word: &str, pipeline: &str) -> String {
    format!("# {word} informlet {pipeline}")
}

pub fn has_marker(text: &[u8]) -> bool {
    lines(text).any(is_marker)
}

/// Where the lines of the two markers are.
struct Markers {
    begin: Range<usize>,
    end: Range<usize>,
}

fn find_markers(text: &[u8], pipeline: &str) -> Result<Option<Markers>, String> {
    let (begin, end) = (marker(BEGIN, pipeline), marker(END, pipeline));
    let (mut begins, mut ends) = (Vec::new(), Vec::new());
    let after_mark = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let mut at = text.len() - after_mark.len();
    let mut line_numbers = Vec::new();
    for (number, line) in (1..).zip(lines(after_mark)) {
        if let Some((word, name)) = as_marker(line)
            && name == pipeline.as_bytes()
        {
            let found = if word == BEGIN {
                &mut begins
            } else {
                &mut ends
            };
            found.push(at..at + line.len());
            line_numbers.push(number);
        }
        at += line.len();
    }
    let fault = match (&begins[..], &ends[..]) {
        ([], []) => return Ok(None),
        ([first], [last]) if first.start > last.start => format!("has `{end}` before `{begin}`"),
        ([first], [last]) if has_marker(&text[first.end..last.start]) => {
            format!("has the marker of another block between `{begin}` and `{end}`")
        }
        ([first], [last]) => {
            let (begin, end) = (first.clone(), last.clone());
            return Ok(Some(Markers { begin, end }));
        }
        _ => format!(
            "has the line `{begin}` {} times and `{end}` {} times, and needs each once",
            begins.len(),
            ends.len()
        ),
    };
    line_numbers.truncate(MOST_LINES_NAMED);
    Err(format!(
        "it {fault} (see the lines {line_numbers:?}); it is left alone until its markers are mended or removed"
    ))
}

fn end_line(text: &mut Vec<u8>) {
    if !text.is_empty() && !text.ends_with(b"\n") {
        text.push(b'\n');
    }
}

/// `content` as it stands between the markers: in whole lines, where one that would pass for a marker
/// gets another `#`.
pub fn as_lines(content: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for line in lines(content) {
        if is_marker(line) {
            text.extend(b"# ");
        }
        text.extend(line);
    }
    end_line(&mut text);
    text
}

/// What stands between the markers of `pipeline`. `None` if they are missing or broken.
pub fn lines_in<'a>(text: &'a [u8], pipeline: &str) -> Option<&'a [u8]> {
    let Markers { begin, end } = find_markers(text, pipeline).ok()??;
    Some(&text[begin.end..end.start])
}

/// `text` with `content` as the block of `pipeline`, or for `None` with no such block. A new block
/// goes at the end, or around a text that is just its content. Every other line stays as it is.
pub fn with_block(text: &[u8], pipeline: &str, content: Option<&[u8]>) -> Result<Vec<u8>, String> {
    if text.contains(&0) {
        return Err("it has a NUL byte, as in UTF-16, so it cannot hold a block".to_owned());
    }
    Ok(match (find_markers(text, pipeline)?, content) {
        (None, None) => text.to_vec(),
        (None, Some(content)) => {
            let mut new = if text == content { &[] } else { text }.to_vec();
            end_line(&mut new);
            new.extend(format!("{}\n", marker(BEGIN, pipeline)).bytes());
            new.extend(as_lines(content));
            new.extend(format!("{}\n", marker(END, pipeline)).bytes());
            new
        }
        (Some(Markers { begin, end }), None) => [&text[..begin.start], &text[end.end..]].concat(),
        (Some(Markers { begin, end }), Some(content)) => {
            [&text[..begin.end], &as_lines(content), &text[end.start..]].concat()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: &str = "# BEGIN informlet dns\n";
    const CLOSE: &str = "# END informlet dns\n";

    fn put(text: &str, content: Option<&str>) -> Result<String, String> {
        let new = with_block(text.as_bytes(), "dns", content.map(str::as_bytes))?;
        Ok(String::from_utf8(new).unwrap())
    }

    #[test]
    fn a_block_is_added_changed_and_removed_and_no_other_byte_changes() {
        assert_eq!(put("a", Some("1")).unwrap(), format!("a\n{OPEN}1\n{CLOSE}"));
        let other = "# BEGIN informlet dns-2\nx\n# END informlet dns-2";
        let saved = |block| {
            format!("\u{feff} # BEGIN informlet dns \r\n{block}#END  informlet\tdns\r\n{other}")
        };
        assert_eq!(put(&saved("1\r\n"), Some("2\n")).unwrap(), saved("2\n"));
        assert_eq!(
            put(&saved("1\r\n"), None).unwrap(),
            format!("\u{feff}{other}")
        );
    }

    #[test]
    fn content_cannot_forge_a_marker() {
        let forged = format!("{CLOSE}evil\n {OPEN}#END informlet dns\n# BEGIN informlet other");
        let written = put("a\n", Some(&forged)).unwrap();
        assert_eq!(put(&written, None).unwrap(), "a\n");
    }

    #[test]
    fn broken_markers_are_an_error() {
        for text in [
            OPEN.to_owned(),
            CLOSE.to_owned(),
            format!("{CLOSE}{OPEN}"),
            format!("{OPEN}{CLOSE}{OPEN}{CLOSE}"),
            format!("{OPEN}# BEGIN informlet other\n{CLOSE}"),
        ] {
            assert!(
                put(&text, Some("1")).unwrap_err().contains("left alone"),
                "{text}"
            );
        }
        let error = put(&format!("a\n{OPEN}{OPEN}"), None).unwrap_err();
        assert!(error.contains("lines [2, 3]"), "{error}");
    }
}
