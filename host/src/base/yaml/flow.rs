//! Values as YAML on one line, for a user to paste.

use serde_json::Value;

use super::{Content, Node, resolve};
use crate::base::text;

/// `text` as a scalar that reads back as that very text, and that a terminal only shows.
pub fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        || text.starts_with("./")
        || text.starts_with("../");
    let is_harmless = |c: char| c.is_ascii_alphanumeric() || "./_-".contains(c);
    if is_plain && text.chars().all(is_harmless) && resolve(text).is_string() {
        return text.to_owned();
    }
    text::document(&Value::from(text).to_string())
}

pub fn list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items = texts.into_iter().map(|text| scalar(text.as_ref()));
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// A scalar that had no quotes gets none, if it is a number or a boolean: what it means may depend on
/// where it stands.
pub fn node(value: &Node) -> String {
    match &value.content {
        Content::Scalar { .. } if value.is_null() => "null".to_owned(),
        Content::Scalar { text, plain: true } if !resolve(text).is_string() => text.clone(),
        Content::Scalar { text, .. } => scalar(text),
        Content::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(node)).join(", ")),
        Content::Map(entries) => {
            let entries = entries.iter();
            let pairs = entries.map(|it| format!("{}: {}", scalar(&it.key), node(&it.value)));
            format!("{{ {} }}", Vec::from_iter(pairs).join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_reads_back_as_it_was_and_holds_nothing_unprintable() {
        let texts = [
            "spec.replicas",
            "no",
            "1.10",
            "*",
            ".",
            "",
            "a], b: [c",
            "a\nb\u{1b}\u{85}\u{202e}",
        ];
        let yaml = list(texts);
        assert!(!yaml.contains(text::is_unprintable), "{yaml}");
        let documents = crate::base::yaml::parse(&yaml).unwrap();
        assert_eq!(documents[0].to_value(), json!(texts));
    }
}
