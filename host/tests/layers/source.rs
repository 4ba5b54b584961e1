//! Reading Rust source just far enough to find the paths that it names.

use std::path::{Path, PathBuf};

/// Each Rust file below `root`, with its path from there and its code.
pub fn files_in(root: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in root.read_dir().unwrap() {
        let entry = entry.unwrap();
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            let below = files_in(&path).into_iter();
            files.extend(below.map(|(file, code)| (name.join(file), code)));
        } else if path.extension().is_some_and(|it| it == "rs") {
            files.push((name, std::fs::read_to_string(path).unwrap()));
        }
    }
    files
}

/// The words and the punctuation of `code`, less its lines of comment.
pub fn tokens(code: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    for line in code
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
    {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let len = match first {
                _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                _ if rest.starts_with("::") => 2,
                _ => first.len_utf8(),
            };
            tokens.push(&rest[..len]);
            rest = rest[len..].trim_start();
        }
    }
    tokens
}

/// The paths that `tokens` start with: `a::b` and `a::c` of `a::{b, c}`.
pub fn paths_at<'a>(tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    match tokens {
        ["{", group @ ..] => paths_in_group(group),
        [name, "::", rest @ ..] => {
            let below = paths_at(rest).into_iter();
            below.map(|path| [vec![*name], path].concat()).collect()
        }
        ["}", ..] | [] => Vec::new(),
        [name, ..] => vec![vec![name]],
    }
}

/// `tokens` follow an opening brace.
fn paths_in_group<'a>(tokens: &[&'a str]) -> Vec<Vec<&'a str>> {
    let (mut paths, mut depth) = (paths_at(tokens), 0);
    for (at, token) in tokens.iter().enumerate() {
        match *token {
            "{" => depth += 1,
            "}" if depth == 0 => break,
            "}" => depth -= 1,
            "," if depth == 0 => paths.extend(paths_at(&tokens[at + 1..])),
            _ => {}
        }
    }
    paths
}
