//! Histories for `plugin test`: one story, told in the other ways that a cluster might tell it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::source::input::{Input, InputEvent};

/// Kind and key.
pub type Name = (String, String);

pub fn name_of(object: &Value) -> Name {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let key = format!(
        "{}/{}",
        text(&object["metadata"]["namespace"]),
        text(&object["metadata"]["name"])
    );
    (
        text(&object["kind"]),
        key.trim_start_matches('/').to_owned(),
    )
}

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
}

#[derive(Clone)]
pub struct History {
    pub initial: Vec<Arc<Value>>,
    pub steps: Vec<Step>,
}

fn plain(event: InputEvent) -> Step {
    Step::Event {
        event,
        missed: false,
        rushed: false,
    }
}

fn event(object: Arc<Value>, deleted: bool) -> InputEvent {
    InputEvent {
        object,
        deleted,
        cause: crate::cache::Cause::Live,
        at: None,
        note: None,
    }
}

fn with_metadata(object: &Value, key: &str, value: String) -> Arc<Value> {
    let mut object = object.clone();
    object["metadata"][key] = value.into();
    Arc::new(object)
}

impl History {
    pub fn as_given(input: &Input) -> Self {
        Self {
            initial: input.initial.clone(),
            steps: input.events.iter().cloned().map(plain).collect(),
        }
    }

    /// The objects that exist at the end.
    pub fn outcome(&self) -> Vec<Arc<Value>> {
        let mut objects: BTreeMap<_, _> = self
            .initial
            .iter()
            .map(|object| (name_of(object), object.clone()))
            .collect();
        for step in &self.steps {
            match step {
                Step::Event { event, .. } if event.deleted => {
                    drop(objects.remove(&name_of(&event.object)))
                }
                Step::Event { event, .. } => {
                    drop(objects.insert(name_of(&event.object), event.object.clone()))
                }
                Step::Relist | Step::Restart => {}
            }
        }
        objects.into_values().collect()
    }

    /// Another history with the same outcome. Each object's own events keep their order.
    pub fn shaken(input: &Input, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stories: BTreeMap<Name, Vec<InputEvent>> = BTreeMap::new();
        let mut initial = Vec::new();
        let given = input
            .initial
            .iter()
            .map(|object| (true, event(object.clone(), false)));
        for (listed, given) in given.chain(
            input
                .events
                .iter()
                .map(|given| (false, event(given.object.clone(), given.deleted))),
        ) {
            let story = stories.entry(name_of(&given.object)).or_default();
            let object = &given.object;
            match random.u8(..12) {
                // An earlier object had this name.
                0 | 1 if !given.deleted => {
                    let earlier =
                        with_metadata(object, "uid", format!("earlier-{:08x}", random.u32(..)));
                    story.extend([event(earlier.clone(), false), event(earlier, true), given]);
                }
                // A twin comes and goes, so that even a sample with no delete has some.
                2 if !given.deleted => {
                    let twin = with_metadata(
                        object,
                        "name",
                        format!(
                            "{}-twin",
                            object["metadata"]["name"].as_str().unwrap_or_default()
                        ),
                    );
                    story.push(given);
                    stories
                        .entry(name_of(&twin))
                        .or_default()
                        .splice(..0, [event(twin.clone(), false), event(twin, true)]);
                }
                3 => story.extend([given.clone(), given]),
                4.. if listed && story.is_empty() && random.u8(..4) > 0 => {
                    initial.push(given.object)
                }
                _ => story.push(given),
            }
        }

        let mut stories: Vec<_> = stories
            .into_values()
            .filter(|story| !story.is_empty())
            .map(Vec::into_iter)
            .collect();
        // A restart heals a plugin that forgets deletes, so most histories have none.
        let restarts = random.u8(..3) == 0;
        let (mut steps, mut missed) = (Vec::new(), false);
        while !stories.is_empty() {
            let at = random.usize(..stories.len());
            let Some(event) = stories[at].next() else {
                stories.swap_remove(at);
                continue;
            };
            missed |= random.u8(..8) == 0;
            steps.push(Step::Event {
                event,
                missed,
                rushed: random.u8(..4) == 0,
            });
            if random.u8(..if missed { 3 } else { 16 }) == 0 {
                missed = false;
                steps.push(Step::Relist);
            }
            if restarts && random.u8(..6) == 0 {
                steps.push(Step::Restart);
            }
        }
        steps.extend(missed.then_some(Step::Relist));
        Self { initial, steps }
    }

    fn len(&self) -> usize {
        self.initial.len() + self.steps.len()
    }

    fn without(&self, range: &std::ops::Range<usize>) -> Self {
        fn kept<T: Clone>(items: &[T], first: usize, range: &std::ops::Range<usize>) -> Vec<T> {
            items
                .iter()
                .zip(first..)
                .filter(|(_, at)| !range.contains(at))
                .map(|(item, _)| item.clone())
                .collect()
        }
        Self {
            initial: kept(&self.initial, 0, range),
            steps: kept(&self.steps, self.initial.len(), range),
        }
    }

    /// A history that still `fails`, and from which nothing more can be taken.
    pub fn shrink(mut self, mut fails: impl FnMut(&History) -> bool) -> Self {
        let mut size = self.len().div_ceil(2).max(1);
        loop {
            let (before, mut start) = (self.len(), 0);
            while start < self.len() {
                let smaller = self.without(&(start..start + size));
                if fails(&smaller) {
                    self = smaller
                } else {
                    start += size
                }
            }
            if size == 1 && self.len() == before {
                break;
            }
            size = size.div_ceil(2);
        }
        for at in 0..self.steps.len() {
            if let Step::Event { event, .. } = &self.steps[at] {
                let mut simpler = self.clone();
                simpler.steps[at] = plain(event.clone());
                self = if fails(&simpler) { simpler } else { self };
            }
        }
        self
    }
}

impl std::fmt::Display for History {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = |object: &Value| {
            let (kind, key) = name_of(object);
            crate::text::message(&format!("{kind} {key}"))
        };
        self.initial
            .iter()
            .try_for_each(|object| writeln!(f, "  at the start  {}", named(object)))?;
        let mut present: std::collections::BTreeSet<_> =
            self.initial.iter().map(|object| name_of(object)).collect();
        self.steps.iter().try_for_each(|step| match step {
            Step::Event {
                event,
                missed,
                rushed,
            } => {
                let was_there = present.remove(&name_of(&event.object));
                present.extend((!event.deleted).then(|| name_of(&event.object)));
                let verb = if event.deleted {
                    "deleted"
                } else if was_there {
                    "updated"
                } else {
                    "added"
                };
                let how = if *missed {
                    " (while the watch is down)"
                } else if *rushed {
                    " (while the plugin is behind)"
                } else {
                    ""
                };
                writeln!(f, "  {verb:12}  {}{how}", named(&event.object))
            }
            Step::Relist => writeln!(f, "  the watch lists again"),
            Step::Restart => writeln!(f, "  the plugin restarts"),
        })
    }
}
