//! Where an increment starts, in a form that the instance reads as it is meant.

use rowlift_model::since::Bound;
use rowlift_model::{Error, Result, SYS_ID};
use rowlift_query::{Comparison, Condition, Query};

use super::config::Api;
use super::instance::Trouble;
use super::pages::{Listing, id_of};
use super::source::Reader;
use super::values::field;

impl Reader {
    /// The query of this run: with a watermark, for the records stamped since a little before it.
    pub(super) fn increment(&self) -> Result<Query> {
        let Some((name, start)) = self.since.as_ref().zip(self.start) else {
            return Ok(self.query.clone());
        };
        let start = match start {
            Bound::Number(number) => number.to_string(),
            Bound::Clock(time) | Bound::Instant(time) => {
                self.check_zone(name).map_err(|trouble| self.explain(&self.config.table, trouble))?;
                time.strftime("%Y-%m-%d %H:%M:%S").to_string()
            }
        };
        let unstamped = Condition::empty(name);
        Ok(self.query.clone().and_any([Condition::compares(name, Comparison::AtLeast, start), unstamped]))
    }

    /// A record must be found by its own stamp, or the instance takes our times for the account's local ones.
    fn check_zone(&self, name: &str) -> Result<(), Trouble> {
        let stamped = Query::default().and(Condition::filled(name));
        let find = |query: Query| {
            let listing =
                Listing::new(&self.instance, &self.config.table, query, vec![SYS_ID.into(), name.into()]);
            match self.config.api {
                Api::Table => listing.first(20).map(|page| page.rows),
                Api::Jsonv2 => listing.records(&listing.query, 20, false),
            }
        };
        let rows = find(stamped)?;
        // Several, since one may be edited just now.
        let mut samples =
            rows.iter().filter_map(|row| Some((id_of(row)?, field(row, name)))).take(3).peekable();
        while let Some((id, stamp)) = samples.next() {
            let own = Query::default().and(Condition::equals(SYS_ID, id)).and(Condition::equals(name, stamp));
            if !find(own)?.is_empty() {
                break;
            }
            if samples.peek().is_none() {
                let error = Error::stopped(
                    "the instance reads a query's times in the account's time zone, so an increment would miss changes",
                );
                return Err(error.help("set the account's time zone to GMT").into());
            }
        }
        Ok(())
    }
}
