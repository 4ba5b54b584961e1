//! Which Secrets hold which bytes of a log.
//!
//! In order, the log is in the *parts* of one of two *banks*, in *segments*, and in the *tail* of the *head*.
//! A save adds to the tail. A tail that has grown becomes a segment, and many segments become a part, so no
//! write repeats more than a short tail. A new snapshot goes to the other bank.

use std::ops::Range;

/// A Secret holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const TAIL_BYTES: usize = 1024;
/// Segments become a part when they have this share of the log, within the bounds that follow. A log then
/// has a few hundred Secrets at most.
const MERGED_SHARE: usize = 128;
const MERGED_BYTES: Range<usize> = 64 * 1024..256 * 1024;
pub const BANKS: [&str; 2] = ["a", "b"];

/// The names of one state's Secrets.
#[derive(Clone)]
pub struct Names {
    pub head: String,
}

impl Names {
    pub fn after(lease: &str) -> Self {
        let head = format!("{lease}-state");
        Self { head }
    }

    pub fn part(&self, bank: usize, index: usize) -> String {
        format!("{}-{}{index}", self.head, BANKS[bank])
    }

    pub fn segment(&self, index: usize) -> String {
        format!("{}-s{index}", self.head)
    }

    /// Someone's copy of one of them has its labels too.
    pub fn contains(&self, name: &str) -> bool {
        let suffix = name.strip_prefix(&self.head);
        let index = suffix.and_then(|it| it.strip_prefix('-')?.strip_prefix(['a', 'b', 's']));
        suffix == Some("") || index.is_some_and(|index| index.parse::<usize>().is_ok())
    }
}

/// What is stored, as far as it is needed to write more.
#[derive(Default)]
pub struct Layout {
    /// Empty if nothing is saved yet.
    pub preamble: Vec<u8>,
    pub bank: usize,
    pub parts: usize,
    pub bytes_in_parts: usize,
    pub segments: Vec<Vec<u8>>,
    pub tail: Vec<u8>,
}

impl Layout {
    /// The Secrets that the log is in.
    pub fn names(&self, names: &Names) -> Vec<String> {
        let parts = (0..self.parts).map(|index| names.part(self.bank, index));
        let segments = (0..self.segments.len()).map(|index| names.segment(index));
        parts.chain(segments).chain([names.head.clone()]).collect()
    }

    /// Adds `frame` to the log. Returns the Secrets to write before the head, none of which the head that is
    /// stored counts.
    pub fn add(&mut self, frame: &[u8], names: &Names) -> Vec<(String, Vec<u8>)> {
        self.tail.extend(frame);
        if self.tail.len() <= TAIL_BYTES {
            return Vec::new();
        }
        let tail = std::mem::take(&mut self.tail);
        let unmerged = tail.len() + self.segments.iter().map(Vec::len).sum::<usize>();
        let most = (self.bytes_in_parts / MERGED_SHARE).clamp(MERGED_BYTES.start, MERGED_BYTES.end);
        // With no part yet this may be a new snapshot, and the segments those of the old one.
        if self.parts > 0 && unmerged < most {
            self.segments.push(tail.clone());
            return vec![(names.segment(self.segments.len() - 1), tail)];
        }
        self.segments.push(tail);
        let mut parts = Vec::new();
        for bytes in std::mem::take(&mut self.segments)
            .concat()
            .chunks(PART_BYTES)
        {
            parts.push((names.part(self.bank, self.parts), bytes.to_owned()));
            self.parts += 1;
            self.bytes_in_parts += bytes.len();
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_byte_is_written_at_most_twice_outside_the_head_and_never_over_one_that_counts() {
        let (names, mut random) = (Names::after("a"), fastrand::Rng::with_seed(1));
        let (mut layout, mut secrets) = (Layout::default(), BTreeMap::new());
        let (mut log, mut written) = (Vec::<u8>::new(), 0);
        for number in 0..3_000 {
            let longest = if number % 500 == 0 { 1_500_000 } else { 3_000 };
            let frame = vec![random.u8(..); random.usize(..longest)];
            log.extend(&frame);
            let counted = layout.names(&names);
            for (name, bytes) in layout.add(&frame, &names) {
                assert!(names.contains(&name) && !counted.contains(&name));
                assert!(bytes.len() <= PART_BYTES);
                written += bytes.len();
                secrets.insert(name, bytes);
            }
        }
        secrets.insert(names.head.clone(), layout.tail.clone());
        let pieces = layout.names(&names).into_iter();
        assert!(pieces.flat_map(|name| &secrets[&name]).eq(&log));
        assert!(written < 2 * log.len() && secrets.len() < 200);
    }
}
