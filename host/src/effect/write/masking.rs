//! Keeping what a write holds out of the server's refusal of it.
//!
//! A plugin that is shown Secret values may put one into any object, in any form, so the host cannot
//! tell which text is one. It hides all of the write's text, and leaves the server's own words.

use std::collections::HashMap;

use serde_json::Value;

use super::Write;
use crate::base::text;

/// A piece of a text is hidden from this length on. Shorter ones would be found in every word.
const PIECE: usize = 6;
/// No field of a schema has a longer name.
const LONGEST_FIELD_NAME: usize = 40;

/// The texts and numbers of `value`, and each key that is not the plain name of a field.
fn collect_texts(value: &Value, out: &mut Vec<String>) {
    match value {
        Value::String(text) => out.push(text.clone()),
        Value::Number(number) => out.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| collect_texts(item, out)),
        Value::Object(members) => {
            for (key, member) in members {
                if key.len() > LONGEST_FIELD_NAME || !key.bytes().all(|it| it.is_ascii_alphabetic())
                {
                    out.push(key.clone());
                }
                collect_texts(member, out);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

fn texts_of(write: &Write) -> Vec<String> {
    let mut texts = Vec::new();
    match write {
        Write::Apply { object, .. } | Write::Create { object } => {
            collect_texts(object, &mut texts);
            texts.retain(|text| object["kind"] != *text && object["apiVersion"] != *text);
        }
        Write::Patch(patch) => collect_texts(&patch.changes, &mut texts),
        Write::Subresource { request, .. } => collect_texts(&request.body(), &mut texts),
        Write::DeleteOwn | Write::Delete { .. } | Write::Finalizer(_) => {}
    }
    // The server escapes what it quotes, and the host escapes the server's line breaks.
    let escaped = |text: &String| {
        let quoted = Value::from(text.as_str()).to_string();
        let forms = [&quoted[1..quoted.len() - 1], &text::line(text)].map(str::to_owned);
        Vec::from_iter(forms.into_iter().filter(|form| form != text))
    };
    texts.extend(Vec::from_iter(texts.iter().flat_map(escaped)));
    texts
}

/// `message` without what it has in common with the texts of `write`.
pub fn mask(message: &str, write: &Write) -> String {
    // The server may add a comparison with the object as it is, on further lines.
    let end = ["\\n  ", "\\n@@"]
        .iter()
        .filter_map(|it| message.find(it))
        .min();
    let message = &message[..end.unwrap_or(message.len())];
    let bytes = message.as_bytes();
    let mut starts: HashMap<&[u8], Vec<usize>> = HashMap::new();
    for (start, piece) in bytes.windows(PIECE).enumerate() {
        starts.entry(piece).or_default().push(start);
    }
    let is_in_word = |at: Option<usize>| {
        let byte = at.and_then(|at| bytes.get(at));
        byte.is_some_and(u8::is_ascii_alphanumeric)
    };
    let mut is_hidden = vec![false; bytes.len()];
    for text in &texts_of(write) {
        for piece in text.as_bytes().windows(PIECE) {
            for start in starts.remove(piece).unwrap_or_default() {
                is_hidden[start..start + PIECE].fill(true);
            }
        }
        if (1..PIECE).contains(&text.len()) {
            for (start, _) in message.match_indices(text.as_str()) {
                let end = start + text.len();
                if !is_in_word(start.checked_sub(1)) && !is_in_word(Some(end)) {
                    is_hidden[start..end].fill(true);
                }
            }
        }
    }
    let mut masked = String::new();
    for (at, c) in message.char_indices() {
        if !is_hidden[at] {
            masked.push(c);
        } else if !masked.ends_with(text::HIDDEN) {
            masked.push_str(text::HIDDEN);
        }
    }
    masked
}
