//! Orders records so that each comes after those that it depends on.

use std::collections::HashMap;

use crate::draft::{Drafts, Pending};
use crate::lookup::Answer;
use crate::settle::{Facts, Settled};

/// Items that depend only on those of earlier waves.
pub struct Wave<T> {
    pub drafts: Vec<T>,
    /// Whether they lie on cycles, and so also depend on some that are yet to come.
    pub breaks_cycle: bool,
}

/// The subjects with no record yet that a pending reference means.
pub fn awaited<'a>(
    facts: Facts<'a>,
    settled: &'a Settled,
    pending: Pending,
) -> impl Iterator<Item = u32> + 'a {
    let lookup = facts.plan.fields[pending.field as usize].lookup.unwrap_or(0);
    facts.survey.asks[pending.field as usize].wants(pending.row).iter().filter_map(move |&want| match settled
        .answers[lookup][want as usize]
    {
        Answer::Subject(subject) if facts.matches.id(subject).is_none() => Some(subject),
        _ => None,
    })
}

/// The drafts, each as its batch and its place there.
pub fn order(facts: Facts<'_>, settled: &Settled, gathered: &[Drafts]) -> Vec<Wave<(usize, usize)>> {
    let places: Vec<(usize, usize)> = gathered
        .iter()
        .enumerate()
        .flat_map(|(batch, drafts)| (0..drafts.rows.len()).map(move |draft| (batch, draft)))
        .collect();
    let subject =
        |&(batch, draft): &(usize, usize)| facts.matches.subject[gathered[batch].rows[draft] as usize];
    let numbers: HashMap<u32, u32> = places.iter().map(subject).zip(0..).collect();
    let mut needs = Vec::new();
    for (number, &(batch, draft)) in places.iter().enumerate() {
        let subjects =
            gathered[batch].pending_of(draft).iter().flat_map(|&pending| awaited(facts, settled, pending));
        needs.extend(subjects.filter_map(|subject| Some((number as u32, *numbers.get(&subject)?))));
    }
    let place = |wave: Wave<u32>| Wave {
        drafts: wave.drafts.iter().map(|&number| places[number as usize]).collect(),
        breaks_cycle: wave.breaks_cycle,
    };
    sort(places.len(), needs).into_iter().map(place).collect()
}

/// Sorts the numbers below `count`, given pairs of a number and one that must come before it.
pub fn sort(count: usize, mut needs: Vec<(u32, u32)>) -> Vec<Wave<u32>> {
    needs.sort_unstable();
    let mut enables: Vec<(u32, u32)> = needs.iter().map(|&(item, needed)| (needed, item)).collect();
    enables.sort_unstable();
    let mut unmet = vec![0_u32; count];
    needs.iter().for_each(|&(item, _)| unmet[item as usize] += 1);
    let mut is_placed = vec![false; count];
    let mut ready: Vec<u32> = (0..count as u32).filter(|&item| unmet[item as usize] == 0).collect();
    let (mut waves, mut left) = (Vec::new(), (0..count as u32).collect::<Vec<_>>());
    loop {
        let breaks_cycle = ready.is_empty();
        if breaks_cycle {
            left.retain(|&item| !is_placed[item as usize]);
            if left.is_empty() {
                return waves;
            }
            ready = one_of_each_cycle(&left, |item| {
                with_first(&needs, item).find(|&needed| !is_placed[needed as usize])
            });
        }
        ready.sort_unstable();
        ready.iter().for_each(|&item| is_placed[item as usize] = true);
        let mut next = Vec::new();
        for enabled in ready.iter().flat_map(|&item| with_first(&enables, item)) {
            unmet[enabled as usize] -= 1;
            if unmet[enabled as usize] == 0 && !is_placed[enabled as usize] {
                next.push(enabled);
            }
        }
        waves.push(Wave { drafts: std::mem::replace(&mut ready, next), breaks_cycle });
    }
}

/// Every item left needs another, so each walk from one to the next ends on a cycle.
fn one_of_each_cycle(left: &[u32], needed: impl Fn(u32) -> Option<u32>) -> Vec<u32> {
    let mut walks = HashMap::new();
    let mut chosen = Vec::new();
    for &start in left {
        let mut item = start;
        while !walks.contains_key(&item) {
            walks.insert(item, start);
            item = needed(item).unwrap_or(item);
        }
        if walks.get(&item) == Some(&start) {
            chosen.push(item);
        }
    }
    chosen
}

/// The second halves of a sorted list's pairs that begin with `first`.
pub fn with_first<T: Copy>(pairs: &[(u32, T)], first: u32) -> impl Iterator<Item = T> {
    let start = pairs.partition_point(|pair| pair.0 < first);
    pairs[start..].iter().take_while(move |pair| pair.0 == first).map(|pair| pair.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_members_of_cycles_come_before_what_they_need() {
        let waves = sort(6, vec![(0, 1), (1, 2), (2, 1), (3, 3), (4, 0)]);
        let waves: Vec<_> = waves.into_iter().map(|wave| (wave.drafts, wave.breaks_cycle)).collect();
        assert_eq!(waves, [(vec![5], false), (vec![1, 3], true), (vec![0, 2], false), (vec![4], false)]);
    }
}
