//! Looking for words in what a program has printed.

/// Whether `text` holds each of `words`, in any letter case.
pub fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(&word.to_lowercase()))
}
