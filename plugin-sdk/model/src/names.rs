//! What may stand in a name or a label.

/// Whether `text` is fit for one segment of a path, as a group, version, plural or namespace.
pub fn is_dns_name(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || c == '-' || c == '.')
}

/// Whether `text` may be the value of a label, or its key after any prefix.
pub fn is_label_word(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

/// Whether `name` has a domain before it, as the name of a finalizer must: `example.com/cleanup`.
pub fn is_qualified_name(name: &str) -> bool {
    name.split_once('/')
        .is_some_and(|(domain, word)| is_dns_name(domain) && is_label_word(word))
}
