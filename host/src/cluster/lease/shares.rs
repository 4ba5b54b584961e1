//! Which replica should run what.
//!
//! A pipeline weighs as much as the objects that it caches. One that nobody holds goes to the lightest
//! replica that can run it. When a replica is a fifth off the average, those above the average free
//! pipelines until they are near it, but only those whose receiver ends up lighter than they were.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::Offer;

/// What a pipeline weighs besides its objects, so that empty ones spread too.
const OWN_WEIGHT: usize = 10;

/// One replica, and the weight of all that it holds.
#[derive(Clone)]
pub struct Share<'a> {
    pub replica: &'a str,
    pub offer: &'a Offer,
    pub load: usize,
}

pub fn weight(objects: usize) -> usize {
    // The number comes from an annotation, and sums of it must not overflow.
    OWN_WEIGHT + objects.min(u32::MAX as usize)
}

/// The index of the lightest replica that can run `pipeline`.
fn lightest(shares: &[Share<'_>], pipeline: &str) -> Option<usize> {
    let able = (0..shares.len()).filter(|index| shares[*index].offer.get(pipeline).is_some());
    able.min_by_key(|index| (shares[*index].load, shares[*index].replica))
}

/// The replica for each of the `free` pipelines that any can run. They come with their weights.
pub(super) fn place<'a>(
    mut free: Vec<(&'a str, usize)>,
    mut shares: Vec<Share<'a>>,
) -> BTreeMap<&'a str, &'a str> {
    free.sort_unstable_by_key(|(pipeline, weight)| (Reverse(*weight), *pipeline));
    let mut placed = BTreeMap::new();
    for (pipeline, weight) in free {
        if let Some(index) = lightest(&shares, pipeline) {
            shares[index].load += weight;
            placed.insert(pipeline, shares[index].replica);
        }
    }
    placed
}

/// Which of its `movable` pipelines a replica with this `load` should free.
pub(super) fn surplus<'a>(
    mut load: usize,
    mut movable: Vec<(&'a str, usize)>,
    mut others: Vec<Share<'_>>,
) -> Vec<&'a str> {
    let total = load + others.iter().map(|share| share.load).sum::<usize>();
    let average = total / (others.len() + 1);
    let (low, high) = (average - average / 5, average + average / 5);
    let was_high = load > high;
    // In an order that has nothing to do with their weights, so that no replica keeps all the small ones.
    movable.sort_by_cached_key(|(pipeline, _)| xxh3_64(pipeline.as_bytes()));
    let mut freed = Vec::new();
    while load > average {
        let moves = movable.iter().enumerate().filter_map(|(index, it)| {
            let (pipeline, weight) = *it;
            let receiver = lightest(&others, pipeline)?;
            let theirs = others[receiver].load;
            // The extra tenth keeps a pipeline from coming back when the counts waver.
            let is_gain = theirs + weight + weight / 10 <= load;
            let overshoot = weight.saturating_sub(load - average);
            let comes_nearer = overshoot < load - average;
            let is_needed = load > high || (comes_nearer && (was_high || theirs < low));
            (is_gain && is_needed).then_some((overshoot, index, receiver))
        });
        // None is better than the first with no overshoot, which saves looking at them all for each move.
        let exact = moves.clone().find(|(overshoot, ..)| *overshoot == 0);
        let Some((_, index, receiver)) = exact.or_else(|| moves.min()) else {
            break;
        };
        let (pipeline, weight) = movable.remove(index);
        load -= weight;
        others[receiver].load += weight;
        freed.push(pipeline);
    }
    freed
}
