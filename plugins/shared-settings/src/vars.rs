//! Finds a misspelt name of the setting `vars`.

use informlet_sdk::prelude::*;

/// The names that `code` reads as `vars.NAME`. One that is called is a method, and `spec.vars.NAME` is
/// a field of something else.
fn names_read(code: &str) -> impl Iterator<Item = &str> {
    code.match_indices("vars.").filter_map(|(at, prefix)| {
        let is_of_name = |c: char| c.is_alphanumeric() || c == '_';
        if code[..at].ends_with(|c| is_of_name(c) || c == '.') {
            return None;
        }
        let rest = &code[at + prefix.len()..];
        let after = rest.trim_start_matches(is_of_name);
        let name = rest.strip_suffix(after)?;
        (!name.is_empty() && !after.starts_with('(')).then_some(name)
    })
}

/// To read a name that is not set may be meant, with a default. It is refused only beside a name
/// that is set and that none of `codes` has.
pub fn check_vars(vars: &serde_json::Map<String, Value>, codes: &[&str]) -> Result<()> {
    let read = Vec::from_iter(codes.iter().flat_map(|code| names_read(code)));
    let unset = read.iter().find(|name| !vars.contains_key(**name));
    let is_quoted = |name: &str| {
        let mut parts = codes.iter().flat_map(|code| code.split(['"', '\'']));
        parts.any(|part| part == name)
    };
    let mut names = vars.keys().map(String::as_str);
    let unread = names.find(|name| !read.contains(name) && !is_quoted(name));
    if let (Some(unset), Some(unread)) = (unset, unread) {
        return Err(Error::reject(format!(
            "`vars.{unset}` is read and is not set, while `vars.{unread}` is set and is not read; correct the name, or remove `{unread}`"
        )));
    }
    Ok(())
}
