//! Whose turn it is.
//!
//! A key stands here once for each of its steps. Such an entry is called a turn, and is skipped if
//! its key has nothing to deliver by then. A turn names no step, so order per key holds whichever
//! of its turns comes first.

use std::collections::VecDeque;

use super::Key;

/// A lane that has had turns waiting for this many batches goes next, so none starves.
const MOST_BATCHES_PASSED_OVER: u32 = 8;
/// For how many batches after a trap the newest live changes go first.
const BATCHES_OF_NEWEST_FIRST: u32 = 64;

/// In order of priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Lane {
    #[default]
    Live,
    /// What was listed, and redeliveries of unchanged objects.
    Backlog,
    Retry,
}

const LANES: [Lane; 3] = [Lane::Live, Lane::Backlog, Lane::Retry];

#[derive(Default)]
pub(super) struct Ready {
    turns: [VecDeque<Key>; 3],
    passed_over: [u32; 3],
    /// The lane of the batch that is being taken, or was taken last.
    chosen: Lane,
    /// For how many more batches the live lane is served from its back.
    newest_first: u32,
    /// Turns that came before their step was saved.
    awaiting_save: Vec<(Lane, Key)>,
}

impl Ready {
    pub fn len(&self) -> usize {
        self.turns.iter().map(VecDeque::len).sum::<usize>() + self.awaiting_save.len()
    }

    /// Whether any turn can be taken now.
    pub fn has_turn(&self) -> bool {
        self.turns.iter().any(|lane| !lane.is_empty())
    }

    pub fn has_turn_in(&self, lane: Lane) -> bool {
        !self.turns[lane as usize].is_empty()
    }

    pub fn push(&mut self, lane: Lane, key: Key) {
        self.turns[lane as usize].push_back(key);
    }

    /// Chooses the lane that the next batch comes from. Returns false if all are empty.
    pub fn choose_lane(&mut self) -> bool {
        let waiting: Vec<_> = LANES
            .into_iter()
            .filter(|lane| self.has_turn_in(*lane))
            .collect();
        let is_starving =
            |lane: &&Lane| self.passed_over[**lane as usize] >= MOST_BATCHES_PASSED_OVER;
        let Some(&chosen) = waiting.iter().find(is_starving).or(waiting.first()) else {
            return false;
        };
        for lane in LANES {
            let passed_over = &mut self.passed_over[lane as usize];
            let is_left_waiting = lane != chosen && waiting.contains(&lane);
            *passed_over = if is_left_waiting { *passed_over + 1 } else { 0 };
        }
        self.chosen = chosen;
        self.newest_first = self.newest_first.saturating_sub(1);
        true
    }

    fn serves_from_back(&self) -> bool {
        self.chosen == Lane::Live && self.newest_first > 0
    }

    /// The next turn of the chosen lane.
    pub fn pop(&mut self) -> Option<Key> {
        if self.serves_from_back() {
            self.turns[self.chosen as usize].pop_back()
        } else {
            self.turns[self.chosen as usize].pop_front()
        }
    }

    /// Undoes a [`Ready::pop`].
    pub fn put_back(&mut self, key: Key) {
        if self.serves_from_back() {
            self.turns[self.chosen as usize].push_back(key);
        } else {
            self.turns[self.chosen as usize].push_front(key);
        }
    }

    /// A call with one key trapped. Objects that come together tend to trap together, and each trap
    /// costs a replay. So the live lane is now served from its other end, where a change that came
    /// after such a burst is waiting.
    pub fn turn_around(&mut self) {
        if self.chosen == Lane::Live {
            let is_from_front = self.newest_first == 0 && self.has_turn_in(Lane::Live);
            self.newest_first = if is_from_front {
                BATCHES_OF_NEWEST_FIRST
            } else {
                0
            };
        }
    }

    /// Sets aside a turn that was just popped, until [`Ready::saved`].
    pub fn await_save(&mut self, key: Key) {
        self.awaiting_save.push((self.chosen, key));
    }

    pub fn awaits_save(&self) -> bool {
        !self.awaiting_save.is_empty()
    }

    pub fn saved(&mut self) {
        for (lane, key) in std::mem::take(&mut self.awaiting_save).into_iter().rev() {
            self.turns[lane as usize].push_front(key);
        }
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&Key) -> bool) {
        self.awaiting_save.retain(|(_, key)| keeps(key));
        for lane in &mut self.turns {
            lane.retain(&mut keeps);
        }
    }

    /// Gives back the memory of a sync or a burst, if it has room for more than `idle_capacity`
    /// turns. Returns whether it had.
    pub fn shrink(&mut self, idle_capacity: usize) -> bool {
        self.newest_first = 0;
        let is_large = self
            .turns
            .iter()
            .any(|lane| lane.capacity() > idle_capacity);
        if is_large {
            self.turns.iter_mut().for_each(VecDeque::shrink_to_fit);
        }
        is_large
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key {
            watch: 0,
            name: name.into(),
        }
    }

    fn next(ready: &mut Ready) -> String {
        assert!(ready.choose_lane());
        ready.pop().unwrap().name.to_string()
    }

    #[test]
    fn live_changes_go_before_the_backlog_and_both_before_retries_and_none_starves() {
        let mut ready = Ready::default();
        ready.push(Lane::Retry, key("retry"));
        ready.push(Lane::Backlog, key("listed"));
        ready.push(Lane::Live, key("live"));
        assert_eq!(
            [(); 3].map(|()| next(&mut ready)),
            ["live", "listed", "retry"]
        );

        ready.push(Lane::Retry, key("retry"));
        ready.push(Lane::Backlog, key("listed"));
        for _ in 0..100 {
            ready.push(Lane::Live, key("live"));
        }
        assert_eq!(
            [(); 11].map(|()| next(&mut ready))[7..],
            ["live", "listed", "retry", "live"]
        );
    }

    #[test]
    fn a_change_behind_a_burst_that_traps_waits_for_one_trap() {
        let mut ready = Ready::default();
        for name in ["bad-1", "bad-2", "bad-3", "bad-4", "good"] {
            ready.push(Lane::Live, key(name));
        }
        assert_eq!(next(&mut ready), "bad-1");
        ready.turn_around();
        assert_eq!([(); 2].map(|()| next(&mut ready)), ["good", "bad-4"]);
        ready.turn_around();
        assert_eq!(next(&mut ready), "bad-2");
    }
}
