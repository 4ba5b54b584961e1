//! The outer layer of a state: a line of preamble, and then checksummed frames.
//!
//! The preamble says how long the log is. So a log that was cut short is told from one whose last
//! write was interrupted, which has bytes to spare.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const VERSION: u64 = 3;
const MAGIC: &str = "informlet state ";
/// The magic, the version, and three numbers of 16 digits, each after a space, and a line break.
pub const PREAMBLE_BYTES: usize = MAGIC.len() + 1 + 3 * 17 + 1;
/// The length of a frame's content, and its checksum.
const FRAME_HEAD_BYTES: usize = 16;

/// Why bytes are refused as a state. It reads as the end of a sentence about that state.
#[derive(Debug, PartialEq)]
pub enum Unreadable {
    Corrupt(String),
    /// With its version.
    Newer(u64),
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Corrupt(how) => write!(f, "is corrupt: {how}"),
            Self::Newer(version) => write!(
                f,
                "has version {version}, from a newer informlet; this one reads up to version {VERSION}"
            ),
        }
    }
}

/// Where a log ends. Each frame's checksum is seeded with the one before, so the last stands for all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogBuilder {
    /// The bytes of all frames.
    pub length: usize,
    checksum: u64,
}

impl LogBuilder {
    /// Returns the bytes to append for `content`. A snapshot is large, so no copy of it is made.
    pub fn add_frame(&mut self, mut content: Vec<u8>) -> Vec<u8> {
        self.checksum = xxh3_64_with_seed(&content, self.checksum);
        self.length += FRAME_HEAD_BYTES + content.len();
        let head = [content.len() as u64, self.checksum].map(u64::to_le_bytes);
        content.splice(..0, head.concat());
        content
    }

    pub fn preamble(&self) -> Vec<u8> {
        self.preamble_of_version(VERSION)
    }

    fn preamble_of_version(&self, version: u64) -> Vec<u8> {
        let line = format!(
            "{MAGIC}{version} {:016x} {:016x}",
            self.length, self.checksum
        );
        format!("{line} {:016x}\n", xxh3_64(line.as_bytes())).into_bytes()
    }

    /// The end of the log, as the preamble at the start of `bytes` gives it.
    pub fn from_preamble(bytes: &[u8]) -> Result<Self, Unreadable> {
        let damaged = || Unreadable::Corrupt("its first line is damaged or missing".to_owned());
        let line = String::from_utf8_lossy(&bytes[..bytes.len().min(PREAMBLE_BYTES)]);
        let mut words = line
            .strip_prefix(MAGIC)
            .ok_or_else(damaged)?
            .split_whitespace();
        let version = words
            .next()
            .and_then(|word| word.parse().ok())
            .ok_or_else(damaged)?;
        if version > VERSION {
            return Err(Unreadable::Newer(version));
        }
        let mut number = || u64::from_str_radix(words.next()?, 16).ok();
        let end = Self {
            length: number()
                .and_then(|length| length.try_into().ok())
                .ok_or_else(damaged)?,
            checksum: number().ok_or_else(damaged)?,
        };
        if bytes.starts_with(&end.preamble_of_version(version)) {
            Ok(end)
        } else {
            Err(damaged())
        }
    }

    /// The content of the frame at the start of `bytes`, if that is whole and follows this end.
    fn read_frame<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (checksum, rest) = rest.split_first_chunk()?;
        let content = rest.get(..u64::from_le_bytes(*length).try_into().ok()?)?;
        let checksum = u64::from_le_bytes(*checksum);
        if xxh3_64_with_seed(content, self.checksum) != checksum {
            return None;
        }
        self.checksum = checksum;
        self.length += FRAME_HEAD_BYTES + content.len();
        Some(content)
    }
}

/// A log that has been checked.
pub struct Log<'a> {
    /// The content of each frame.
    pub frames: Vec<&'a [u8]>,
    pub end: LogBuilder,
    /// How many bytes follow the last whole frame. Nothing was delivered on the strength of them.
    pub interrupted_bytes: usize,
}

impl<'a> Log<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let promised = LogBuilder::from_preamble(bytes)?;
        let bytes = &bytes[PREAMBLE_BYTES..];
        if bytes.len() < promised.length {
            let (has, had) = (bytes.len(), promised.length);
            return Err(Unreadable::Corrupt(format!(
                "it is cut short, at {has} of {had} bytes"
            )));
        }
        let mut frames = Vec::new();
        let mut end = LogBuilder::default();
        let mut has_promised_end = false;
        // The preamble is written after the frame, so whole frames may follow the end that it gives.
        while let Some(content) = end.read_frame(&bytes[end.length..]) {
            frames.push(content);
            has_promised_end |= end == promised;
        }
        if !has_promised_end {
            let part = match frames.len() {
                0 => "its snapshot".to_owned(),
                number => format!("its segment {number}"),
            };
            return Err(Unreadable::Corrupt(format!(
                "{part} does not match its checksum"
            )));
        }
        Ok(Self {
            frames,
            end,
            interrupted_bytes: bytes.len() - end.length,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_frames() -> (Vec<u8>, LogBuilder) {
        let mut end = LogBuilder::default();
        let frames = ["snapshot", "one", "two"].map(|content| end.add_frame(content.into()));
        ([end.preamble(), frames.concat()].concat(), end)
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let (bytes, _) = three_frames();
        assert_eq!(
            Log::read(&bytes).unwrap().frames,
            [&b"snapshot"[..], b"one", b"two"]
        );
        for at in 0..bytes.len() {
            assert!(Log::read(&bytes[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                assert!(Log::read(&flipped).is_err(), "bit {bit} of byte {at}");
            }
        }
    }

    #[test]
    fn a_write_that_was_interrupted_counts_only_if_its_frame_is_whole() {
        let (bytes, mut end) = three_frames();
        let frame = end.add_frame("three".into());
        for written in 0..=frame.len() {
            let bytes = [&bytes, &frame[..written]].concat();
            let log = Log::read(&bytes).unwrap();
            let expected = if written == frame.len() {
                (4, 0)
            } else {
                (3, written)
            };
            assert_eq!((log.frames.len(), log.interrupted_bytes), expected);
        }
    }
}
