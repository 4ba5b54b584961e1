//! Stderr, written by a thread of its own, so that a reader that stops holds nothing up.
//!
//! Lines wait in a bounded queue. When that is full, whoever logs waits for room, so a burst loses
//! nothing. If no room comes, lines are dropped and counted until the reader has caught up.

use std::collections::VecDeque;
use std::io;
use std::sync::LazyLock;
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::io::Errno;
use tracing::error;

use super::limits::MIB;

const QUEUE_BYTES: usize = MIB;
/// A full queue has room again at this size. To wait for just one line's room would hold the whole
/// host to the pace of the slowest reader.
const ROOM_AT_BYTES: usize = QUEUE_BYTES / 4 * 3;
const ROOM_WAIT: Duration = Duration::from_secs(1);
const FLUSH_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for the reader of a non-blocking stderr that is full.
const FULL_PIPE_DELAY: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Queue {
    lines: VecDeque<Vec<u8>>,
    /// The size of `lines`, and of the line that is being written.
    bytes: usize,
    /// The reader has fallen behind, and has not caught up since.
    is_dropping: bool,
    dropped: u64,
    /// How many of the dropped lines the log has told of.
    reported: u64,
    /// The thread that ends the process. No other logs any more.
    last_speaker: Option<ThreadId>,
}

static QUEUE: LazyLock<Mutex<Queue>> = LazyLock::new(Mutex::default);
static LINE_ADDED: Condvar = Condvar::new();
static ROOM_MADE: Condvar = Condvar::new();
/// Starts the writing thread at the first line.
static HAS_WRITER: LazyLock<bool> = LazyLock::new(|| {
    let writer = thread::Builder::new().name("log".to_owned());
    writer.spawn(write_queued_lines).is_ok()
});

/// Takes each write as one line, which is kept or dropped whole.
pub struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Queues `line`, which has its line break, or else counts it as dropped.
pub fn write(line: &[u8]) {
    if !*HAS_WRITER {
        // If this fails too, there is no one left to tell.
        let _ = write_whole(line);
        return;
    }
    let mut queue = QUEUE.lock();
    if queue.bytes >= QUEUE_BYTES && !queue.is_dropping && queue.last_speaker.is_none() {
        let lacks_room = |queue: &mut Queue| queue.bytes > ROOM_AT_BYTES;
        ROOM_MADE.wait_while_for(&mut queue, lacks_room, ROOM_WAIT);
        if lacks_room(&mut queue) {
            queue.is_dropping = true;
        }
    }
    match queue.last_speaker {
        Some(speaker) if speaker != thread::current().id() => {}
        None if queue.is_dropping => queue.dropped += 1,
        _ => {
            queue.bytes += line.len();
            queue.lines.push_back(line.to_vec());
            LINE_ADDED.notify_one();
        }
    }
}

/// How many lines were dropped, or could not be written.
pub fn dropped_lines() -> u64 {
    QUEUE.lock().dropped
}

/// From now on only this thread's lines are taken, and none is dropped. So what it says is last.
pub fn keep_for_last_words() {
    QUEUE.lock().last_speaker = Some(thread::current().id());
    report_dropped_lines();
}

/// Waits a while for the queue to be written, and returns whether it was.
pub fn flush() -> bool {
    let mut queue = QUEUE.lock();
    let patience = if queue.is_dropping {
        ROOM_WAIT
    } else {
        FLUSH_WAIT
    };
    ROOM_MADE.wait_while_for(&mut queue, |queue| queue.bytes > 0, patience);
    queue.bytes == 0
}

fn write_queued_lines() {
    loop {
        let line = next_line();
        let is_written = write_whole(&line).is_ok();

        let mut queue = QUEUE.lock();
        queue.bytes -= line.len();
        if !is_written {
            queue.dropped += 1;
        }
        if queue.bytes <= ROOM_AT_BYTES {
            ROOM_MADE.notify_all();
        }
        if queue.lines.is_empty() {
            queue.is_dropping = false;
            let may_report = is_written && queue.last_speaker.is_none();
            drop(queue);
            if may_report {
                report_dropped_lines();
            }
        }
    }
}

fn next_line() -> Vec<u8> {
    let mut queue = QUEUE.lock();
    loop {
        match queue.lines.pop_front() {
            Some(line) => return line,
            None => LINE_ADDED.wait(&mut queue),
        }
    }
}

fn report_dropped_lines() {
    let mut queue = QUEUE.lock();
    let lines = queue.dropped - queue.reported;
    queue.reported = queue.dropped;
    drop(queue);
    if lines > 0 {
        // As an error, so that it shows at every log level.
        error!(
            lines,
            "log lines were dropped, since stderr did not take them"
        );
    }
}

/// A line gets a write of its own, which keeps it whole in a pipe that stdout shares.
fn write_whole(mut line: &[u8]) -> Result<(), Errno> {
    while !line.is_empty() {
        match rustix::io::write(io::stderr(), line) {
            Ok(written) => line = &line[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => thread::sleep(FULL_PIPE_DELAY),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
