//! Weighs a column's evidence for rival readings, such as day first and month first.

use std::cmp::Reverse;
use std::fmt;

/// What one value says. Readings are numbered, and plain numbers are read by reading 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vote {
    /// One bit for each reading that the value fits.
    pub readings: u8,
    /// Whether those readings disagree on it.
    pub two_ways: bool,
    /// Whether it can do without a spelling.
    pub plain: bool,
}

impl Vote {
    pub fn fits(self, reading: usize) -> bool {
        self.readings >> reading & 1 == 1
    }
}

/// A value to show the user.
#[derive(Debug, Clone, Default)]
pub struct Witness {
    /// 0 where lines are not known.
    line: u32,
    value: String,
}

impl Witness {
    pub fn new(value: &str, line: u32) -> Self {
        const SHOWN: usize = 40;
        let cut = value.chars().nth(SHOWN).map(|_| '…');
        Self { line, value: value.chars().take(SHOWN).chain(cut).collect() }
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.value.replace(char::is_control, " "))?;
        if self.line > 0 { write!(f, " on line {}", self.line) } else { Ok(()) }
    }
}

/// Why no reading can be chosen.
#[derive(Debug, Clone)]
pub struct Dispute {
    pub message: String,
    /// The readings to choose from.
    pub readings: Vec<usize>,
}

/// For each distinct vote, how often it was cast and by which value first.
#[derive(Debug, Clone, Default)]
pub struct Tally(Vec<(Vote, u64, Witness)>);

impl Tally {
    #[inline]
    pub fn add(&mut self, vote: Vote, value: &str, line: u32) {
        match self.0.iter_mut().find(|(known, ..)| *known == vote) {
            Some((_, count, _)) => *count += 1,
            None => self.0.push((vote, 1, Witness::new(value, line))),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn count(&self, such: impl Fn(Vote) -> bool) -> u64 {
        self.0.iter().filter(|(vote, ..)| such(*vote)).map(|(_, count, _)| count).sum()
    }

    pub fn total(&self) -> u64 {
        self.count(|_| true)
    }

    pub fn witness(&self, such: impl Fn(Vote) -> bool) -> Witness {
        let first = self.0.iter().filter(|(vote, ..)| such(*vote)).min_by_key(|(.., witness)| witness.line);
        first.map(|(.., witness)| witness.clone()).unwrap_or_default()
    }

    /// The reading that the column needs, out of so many, or `None` if it needs none.
    pub fn decide(&self, readings: usize, remembered: Option<usize>) -> Result<Option<usize>, Dispute> {
        if remembered.is_none() && self.count(|vote| !vote.plain) == 0 {
            return Ok(None);
        }
        let likeliest =
            || (0..readings).min_by_key(|&reading| Reverse(self.count(|vote| vote.fits(reading))));
        let best = remembered.or_else(likeliest).unwrap_or(0);
        let needs = |vote: Vote| vote.fits(best) && (!vote.plain || (vote.two_ways && best != 0));
        let mut objections = (0..readings)
            .filter(|&rival| rival != best)
            .filter_map(|rival| Some((rival, self.objection(best, rival, remembered.is_some(), needs)?)));
        match objections.next() {
            Some((rival, message)) => {
                let readings = [best, rival].into_iter().chain(objections.map(|(rival, _)| rival)).collect();
                Err(Dispute { message, readings })
            }
            None => Ok((self.count(needs) > 0).then_some(best)),
        }
    }

    fn objection(
        &self,
        best: usize,
        rival: usize,
        remembered: bool,
        needs: impl Fn(Vote) -> bool,
    ) -> Option<String> {
        let supports = |vote: Vote| vote.fits(best) && !vote.fits(rival);
        let opposes = |vote: Vote| vote.fits(rival) && !vote.fits(best);
        let is_open = |vote: Vote| vote.two_ways && vote.fits(best) && vote.fits(rival);
        let (support, opposition, open) = (self.count(supports), self.count(opposes), self.count(is_open));
        // The values that would silently come out wrong if the choice were wrong.
        let at_stake = self.count(|vote| is_open(vote) && needs(vote));
        if opposition > 0 {
            let all_plain = support == 0 && self.count(|vote| opposes(vote) && !vote.plain) == 0;
            let harmless = match open {
                0 => all_plain || support >= 2 * opposition,
                _ => at_stake == 0 && support >= reach(opposition),
            };
            let (against, with) = (self.witness(opposes), self.witness(supports));
            return (!harmless).then(|| match remembered {
                true => format!("{against} contradicts the spelling of earlier imports"),
                false => format!("spellings are mixed: {with} and {against} cannot be read the same way"),
            });
        }
        let doubtful = self.witness(|vote| is_open(vote) && needs(vote));
        match support {
            _ if remembered || at_stake == 0 => None,
            0 => Some(format!("{doubtful} can be read in two ways, and no other value tells which")),
            _ if at_stake > reach(support) => Some(format!(
                "{doubtful} can be read in two ways, and too few values tell which: {} may be a typo",
                self.witness(supports)
            )),
            _ => None,
        }
    }
}

/// How many values so many witnesses may speak for. In a true column a good share of the values are
/// witnesses, so one among hundreds is as likely a typo.
fn reach(witnesses: u64) -> u64 {
    10_u64.saturating_pow(u32::try_from(witnesses).unwrap_or(u32::MAX))
}
