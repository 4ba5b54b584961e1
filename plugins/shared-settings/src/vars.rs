//! Finds a misspelt name of the setting `vars`.

use informlet_sdk::prelude::*;

/// For each use of `vars` in `code`, the NAME of `vars.NAME`, or `None` where it is used in another way,
/// as in `vars.items()`. `spec.vars` is a field of something else.
fn uses(code: &str) -> impl Iterator<Item = Option<&str>> {
    code.match_indices("vars").filter_map(|(at, word)| {
        let is_of_name = |c: char| c.is_alphanumeric() || c == '_';
        let rest = &code[at + word.len()..];
        if code[..at].ends_with(|c| is_of_name(c) || c == '.') || rest.starts_with(is_of_name) {
            return None;
        }
        let Some(rest) = rest.strip_prefix('.') else {
            return Some(None);
        };
        let after = rest.trim_start_matches(is_of_name);
        let name = &rest[..rest.len() - after.len()];
        Some((!name.is_empty() && !after.starts_with('(')).then_some(name))
    })
}

/// To read a name that is not set may be meant, with a default. It is refused only beside a name
/// that is set and that none of `codes` can read.
pub fn check_vars(vars: &serde_json::Map<String, Value>, codes: &[&str]) -> Result<()> {
    let read: Option<Vec<&str>> = codes.iter().flat_map(|code| uses(code)).collect();
    let Some(read) = read else {
        return Ok(());
    };
    let unset = read.iter().find(|name| !vars.contains_key(**name));
    let unread = vars.keys().find(|name| !read.contains(&name.as_str()));
    if let (Some(unset), Some(unread)) = (unset, unread) {
        return Err(Error::reject(format!(
            "`vars.{unset}` is read and is not set, while `vars.{unread}` is set and is not read; correct the name, or remove `{unread}`"
        )));
    }
    Ok(())
}
