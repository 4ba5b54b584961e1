//! Histories for `plugin test`: the changes in a sample, and other ways in which a cluster might
//! deliver them that end with the same objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;

use crate::base::text;
use crate::model::mock_cluster::{Id, id_of};
use crate::offline::input::{Input, InputEvent};

/// What ends the name and the UID of a copy that comes and goes beside an object.
pub const TWIN: &str = "-twin";
/// What ends the UID of an object that had the same name before.
pub const EARLIER: &str = "-earlier";

#[derive(Clone)]
pub enum Step {
    Event {
        event: InputEvent,
        /// The watch is down, so only a relist shows it.
        missed: bool,
        /// The plugin is behind: it sees this together with what follows.
        rushed: bool,
    },
    Relist,
    /// The plugin's instance is lost.
    Restart,
    /// Every object is delivered again.
    Resync,
}

#[derive(Clone)]
pub struct History {
    pub initial: Vec<Arc<Value>>,
    pub steps: Vec<Step>,
}

/// An event that the plugin sees at once, and on its own.
fn prompt_step(event: InputEvent) -> Step {
    Step::Event {
        event,
        missed: false,
        rushed: false,
    }
}

/// A copy of `object`, with `suffix` after the text under each of these keys of its metadata.
fn with_suffix(object: &Value, keys: &[&str], suffix: &str) -> Arc<Value> {
    let mut object = object.clone();
    let name = object["metadata"]["name"].clone();
    for key in keys {
        let value = &mut object["metadata"][key];
        let text = value.as_str().or(name.as_str()).unwrap_or_default();
        *value = format!("{text}{suffix}").into();
    }
    Arc::new(object)
}

fn one_in(random: &mut Rng, times: u8) -> bool {
    random.u8(..times) == 0
}

/// Where an event comes from in the sample.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    FirstList,
    Watch,
}

/// Builds a random variation of a sample.
struct Shaker<'a> {
    random: Rng,
    /// A twin of an owned object would count as one more of its owner's.
    owned_kinds: &'a [&'a str],
    /// The objects that the sample has put, and not deleted since.
    present: BTreeSet<Id>,
    twinned: BTreeSet<Id>,
    initial: Vec<Arc<Value>>,
    /// The events of each object, in their order.
    timelines: BTreeMap<Id, Vec<InputEvent>>,
}

impl Shaker<'_> {
    /// Adds one event of the sample, at times with others that leave the outcome as it is. As in a
    /// cluster, a UID that is gone never comes back.
    fn add(&mut self, event: InputEvent, source: Source) {
        let id = id_of(&event.object);
        let is_new = track_presence(&mut self.present, &event) == ADDED;
        let may_have_twin = !event.deleted && !self.owned_kinds.contains(&id.0.as_str());
        let timeline = self.timelines.entry(id.clone()).or_default();
        // One roll of a twelve-sided die chooses the variation.
        match self.random.u8(..12) {
            // An earlier object had this name.
            0 | 1 if is_new => {
                let earlier = with_suffix(&event.object, &["uid"], EARLIER);
                timeline.extend([
                    InputEvent::put(earlier.clone()),
                    InputEvent::delete(earlier),
                    event,
                ]);
            }
            // A twin comes and goes, so that even a sample with no delete has some.
            2 if may_have_twin && self.twinned.insert(id) => {
                let twin = with_suffix(&event.object, &["name", "uid"], TWIN);
                timeline.push(event);
                // It goes first, in case the sample has a real object of the twin's name.
                let twin_timeline = self.timelines.entry(id_of(&twin)).or_default();
                twin_timeline.splice(
                    ..0,
                    [InputEvent::put(twin.clone()), InputEvent::delete(twin)],
                );
            }
            // The event is delivered twice.
            3 => timeline.extend([event.clone(), event]),
            // Most listed objects stay in the first list, and the others arrive later.
            4.. if source == Source::FirstList
                && timeline.is_empty()
                && !one_in(&mut self.random, 4) =>
            {
                self.initial.push(event.object);
            }
            _ => timeline.push(event),
        }
    }

    /// Merges the timelines in a random order, with outages, relists and restarts among them.
    fn interleave(self) -> History {
        let Self {
            mut random,
            initial,
            timelines,
            ..
        } = self;
        let mut timelines: Vec<_> = timelines
            .into_values()
            .filter(|timeline| !timeline.is_empty())
            .map(Vec::into_iter)
            .collect();
        // A restart heals a plugin that forgets deletes, so most histories have none.
        let has_restarts = one_in(&mut random, 3);
        let mut watch_is_down = false;
        let mut steps = Vec::new();
        while !timelines.is_empty() {
            let at = random.usize(..timelines.len());
            let Some(event) = timelines[at].next() else {
                timelines.swap_remove(at);
                continue;
            };
            watch_is_down |= one_in(&mut random, 8);
            steps.push(Step::Event {
                event,
                missed: watch_is_down,
                rushed: one_in(&mut random, 4),
            });
            let relist_odds = if watch_is_down { 3 } else { 16 };
            if one_in(&mut random, relist_odds) {
                watch_is_down = false;
                steps.push(Step::Relist);
            }
            if has_restarts && one_in(&mut random, 6) {
                steps.push(Step::Restart);
            }
        }
        if watch_is_down {
            steps.push(Step::Relist);
        }
        History { initial, steps }
    }
}

impl History {
    pub fn as_given(input: &Input) -> Self {
        Self {
            initial: input.initial().collect(),
            steps: input.events().map(prompt_step).collect(),
        }
    }

    /// Gives `uids` to the initial objects, and then to those of the events. A null changes nothing.
    pub fn with_uids(mut self, uids: &[Value]) -> Self {
        let of_events = self.steps.iter_mut().filter_map(|step| match step {
            Step::Event { event, .. } => Some(&mut event.object),
            _ => None,
        });
        let objects = self.initial.iter_mut().chain(of_events);
        for (object, uid) in objects.zip(uids).filter(|(_, uid)| !uid.is_null()) {
            Arc::make_mut(object)["metadata"]["uid"] = uid.clone();
        }
        self
    }

    pub fn without_events_of(mut self, objects: &BTreeSet<Id>) -> Self {
        self.steps.retain(|step| match step {
            Step::Event { event, .. } => !objects.contains(&id_of(&event.object)),
            _ => true,
        });
        self
    }

    /// The history that starts with the objects with which this one ends.
    pub fn fresh_run(&self) -> Self {
        let mut objects: BTreeMap<_, _> = self
            .initial
            .iter()
            .map(|object| (id_of(object), object.clone()))
            .collect();
        for step in &self.steps {
            let Step::Event { event, .. } = step else {
                continue;
            };
            let name = id_of(&event.object);
            if event.deleted {
                objects.remove(&name);
            } else {
                objects.insert(name, event.object.clone());
            }
        }
        Self {
            initial: objects.into_values().collect(),
            steps: Vec::new(),
        }
    }

    /// Another history with the same outcome. Each object's own events keep their order.
    pub fn shaken(&self, seed: u64, owned_kinds: &[&str]) -> Self {
        let mut shaker = Shaker {
            random: Rng::with_seed(seed),
            owned_kinds,
            present: BTreeSet::new(),
            twinned: BTreeSet::new(),
            initial: Vec::new(),
            timelines: BTreeMap::new(),
        };
        for object in &self.initial {
            shaker.add(InputEvent::put(object.clone()), Source::FirstList);
        }
        for step in &self.steps {
            let Step::Event { event: given, .. } = step else {
                continue;
            };
            let object = given.object.clone();
            let event = if given.deleted {
                InputEvent::delete(object)
            } else {
                InputEvent::put(object)
            };
            shaker.add(event, Source::Watch);
        }
        shaker.interleave()
    }

    fn len(&self) -> usize {
        self.initial.len() + self.steps.len()
    }

    /// A copy that lacks `range`, where the initial objects are numbered first and the steps next.
    fn without(&self, range: Range<usize>) -> Self {
        let mut smaller = self.clone();
        let mut index = 0;
        let mut keeps_next = || {
            let keeps = !range.contains(&index);
            index += 1;
            keeps
        };
        smaller.initial.retain(|_| keeps_next());
        smaller.steps.retain(|_| keeps_next());
        smaller
    }

    /// A history that still `fails`, and from which nothing more can be taken.
    pub fn shrink(mut self, mut fails: impl FnMut(&History) -> bool) -> Self {
        let mut run_len = self.len().div_ceil(2).max(1);
        loop {
            let len_before = self.len();
            self.remove_runs(run_len, &mut fails);
            if run_len == 1 && self.len() == len_before {
                break;
            }
            run_len = run_len.div_ceil(2);
        }
        self.simplify_delivery(&mut fails);
        self
    }

    /// Removes each run of `run_len` objects and steps without which the history still fails.
    fn remove_runs(&mut self, run_len: usize, fails: &mut impl FnMut(&History) -> bool) {
        let mut start = 0;
        while start < self.len() {
            let smaller = self.without(start..start + run_len);
            if fails(&smaller) {
                *self = smaller;
            } else {
                start += run_len;
            }
        }
    }

    /// Delivers each event promptly, unless the failure depends on its being missed or rushed.
    fn simplify_delivery(&mut self, fails: &mut impl FnMut(&History) -> bool) {
        for at in 0..self.steps.len() {
            let Step::Event { event, .. } = &self.steps[at] else {
                continue;
            };
            let mut simpler = self.clone();
            simpler.steps[at] = prompt_step(event.clone());
            if fails(&simpler) {
                *self = simpler;
            }
        }
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut present = BTreeSet::new();
        for object in &self.initial {
            writeln!(f, "  at the start  {}", shown_name(object))?;
            present.insert(id_of(object));
        }
        for step in &self.steps {
            match step {
                Step::Event {
                    event,
                    missed,
                    rushed,
                } => {
                    let verb = track_presence(&mut present, event);
                    let how = if *missed {
                        " (while the watch is down)"
                    } else if *rushed {
                        " (while the plugin is behind)"
                    } else {
                        ""
                    };
                    writeln!(f, "  {verb:12}  {}{how}", shown_name(&event.object))?;
                }
                Step::Relist => writeln!(f, "  the watch lists again")?,
                Step::Restart => writeln!(f, "  the plugin restarts")?,
                Step::Resync => writeln!(f, "  every object is delivered again")?,
            }
        }
        Ok(())
    }
}

fn shown_name(object: &Value) -> String {
    let (kind, key) = id_of(object);
    text::message(&format!("{kind} {key}"))
}

const ADDED: &str = "added";

/// Applies `event` to the names that are `present`, and returns the word for what it did.
fn track_presence(present: &mut BTreeSet<Id>, event: &InputEvent) -> &'static str {
    let name = id_of(&event.object);
    if event.deleted {
        present.remove(&name);
        return "deleted";
    }
    let is_new = present.insert(name);
    if is_new { ADDED } else { "updated" }
}
