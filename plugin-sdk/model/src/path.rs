//! How a field path is written: keys between dots, with an odd key in quotes.

/// How many levels an object may have, and so how many keys a path.
pub const MAX_DEPTH: usize = 256;

/// The keys of a path.
pub fn parse_path(path: &str) -> Result<Vec<String>, String> {
    let keys = split(path).map_err(|why| format!("the field {path:?} {why}"))?;
    check_dotted_key(path, &keys)?;
    Ok(keys)
}

/// Labels and annotations are flat, so a path that goes deeper is a key whose dots were not quoted.
fn check_dotted_key(path: &str, keys: &[String]) -> Result<(), String> {
    if let [top, map, below @ ..] = keys
        && top == "metadata"
        && (map == "labels" || map == "annotations")
        && below.len() > 1
    {
        let key = below.join(".");
        return Err(format!(
            "the field {path:?} can match nothing; quote a key with dots: metadata.{map}.{key:?}"
        ));
    }
    Ok(())
}

/// The keys of a path. An error is the end of a sentence that starts with the path.
fn split(path: &str) -> Result<Vec<String>, &'static str> {
    let mut keys = Vec::new();
    // A leading dot is the habit of jq and JSONPath.
    let mut rest = path.strip_prefix('.').unwrap_or(path);
    loop {
        let (key, after_key) = if rest.starts_with('"') {
            quoted_key(rest)?
        } else {
            plain_key(rest)?
        };
        keys.push(key);
        if keys.len() > MAX_DEPTH {
            return Err("is deeper than the limit of 256 levels");
        }
        if after_key.is_empty() {
            return Ok(keys);
        }
        rest = after_key
            .strip_prefix('.')
            .ok_or("needs a dot after a quoted key")?;
    }
}

/// The JSON string at the start of `text`, and what follows it.
fn quoted_key(text: &str) -> Result<(String, &str), &'static str> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let Some(Ok(key)) = strings.next() else {
        return Err("has a quote that is not closed");
    };
    Ok((key, &text[strings.byte_offset()..]))
}

/// The key up to the first dot of `text`, and what follows it.
fn plain_key(text: &str) -> Result<(String, &str), &'static str> {
    let (key, rest) = text.split_at(text.find('.').unwrap_or(text.len()));
    if key.is_empty() {
        return Err("has an empty key");
    }
    if key.contains(['[', ']', '*']) {
        return Err(
            "has an index or a wildcard; a path passes through arrays, as in spec.containers.image",
        );
    }
    if key.contains([',', ' ', '"']) {
        return Err(
            "has a space, comma or quote in a key; give one path per entry, and quote an odd key",
        );
    }
    Ok((key.to_owned(), rest))
}

/// The reverse of [`parse_path`].
pub fn spell_path(keys: &[String]) -> String {
    Vec::from_iter(keys.iter().map(|key| quoted_if_odd(key))).join(".")
}

pub fn quoted_if_odd(key: &str) -> String {
    if key.contains(['.', '"', '[', ']', '*', ' ']) {
        format!("{key:?}")
    } else {
        key.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_key_keeps_its_dots() {
        assert_eq!(
            split(r#"metadata.labels."app.io/name".x"#).unwrap(),
            ["metadata", "labels", "app.io/name", "x"]
        );
    }
}
