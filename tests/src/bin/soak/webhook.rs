//! When and how a catalog's webhook fails.

use std::time::{Duration, Instant};

use informlet_tests::Catalog;
use informlet_tests::catalog::Answer;

#[derive(Clone, Copy)]
enum Spell {
    Healthy,
    /// Every request gets a 503.
    Down,
    /// One request in three gets a 503.
    Flaky,
    /// One request takes effect and gets no answer, which holds its pipeline for up to 30 s.
    Silent,
}

const SPELLS: [Spell; 9] = [
    Spell::Healthy,
    Spell::Down,
    Spell::Flaky,
    Spell::Silent,
    Spell::Healthy,
    Spell::Down,
    Spell::Healthy,
    Spell::Flaky,
    Spell::Down,
];

/// Takes the webhook through [`SPELLS`], round and round. Each begins with a request, so none
/// passes unseen while no replica runs the pipeline.
pub fn fail_now_and_then(catalog: &Catalog, mut random: fastrand::Rng) {
    let mut spells = SPELLS.into_iter().cycle();
    let mut spell = Spell::Healthy;
    let mut ends = Instant::now();
    catalog.set_rule(move |request, _| {
        if request.at >= ends {
            spell = spells.next().unwrap();
            ends = match spell {
                Spell::Silent => request.at,
                _ => request.at + Duration::from_millis(random.u64(2_000..12_000)),
            };
        }
        match spell {
            Spell::Down => Answer::Refuse(503),
            Spell::Flaky if random.u32(..3) == 0 => Answer::Refuse(503),
            Spell::Silent => Answer::AcceptInSilence,
            Spell::Healthy | Spell::Flaky => Answer::Accept,
        }
    });
}
