//! Reads through JSONv2: first the keys, in order, and then the records of a page of keys at a time.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use rowlift_model::{Error, SYS_ID};
use rowlift_query::{Comparison, Condition, Operator, Query};
use serde_json::{Value, json};

use super::Row;
use super::config::LARGEST_PAGE;
use super::instance::{Answer, Call, Trouble};
use super::pages::{Gaps, Listing, Page, Take, id_of};
use crate::http::Method;
use crate::parallel::in_order;

pub(super) const VARIABLES: &str = "variables";

impl Listing<'_> {
    /// The parameters go in a body, which has no limit as a URL has.
    fn ask(&self, action: &str, query: &Query, count: usize, variables: bool) -> Result<Answer, Trouble> {
        let mut body = json!({ "sysparm_action": action, "sysparm_query": query.encode()?, "sysparm_record_count": count.to_string() });
        if self.is_displayed {
            body["displayvalue"] = "all".into();
        }
        if variables {
            body["displayvariables"] = "true".into();
        }
        let call = Call::write(Method::POST, format!("/{}.do?JSONv2", self.table), Some(body));
        self.instance.call(&Call { is_read: true, ..call })
    }

    pub fn keys(&self, query: &Query, count: usize) -> Result<Vec<String>, Trouble> {
        let keys = self.ask("getKeys", query, count, false)?.body.get_mut("records").map(Value::take);
        serde_json::from_value(keys.unwrap_or_default())
            .map_err(|_| Trouble::Cut(Error::system("the instance's reply is not a whole list of keys")))
    }

    pub fn records(&self, query: &Query, count: usize, variables: bool) -> Result<Vec<Row>, Trouble> {
        let mut rows = Page::of(self.ask("getRecords", query, count, variables)?, "records")?.rows;
        for row in &mut rows {
            if let Some(error) = row.get("__error").filter(|error| !error.is_null()) {
                let message = self.instance.scrub(error["message"].as_str().unwrap_or_default());
                return Err(Error::system(format!("the instance could not read a record: {message}")).into());
            }
            row.shift_remove("__status");
        }
        Ok(rows)
    }

    /// In the order of the keys; records without one come last.
    pub fn records_of(&self, mut keys: &[String], variables: bool) -> Result<Vec<Row>, Trouble> {
        let (places, mut rows): (HashMap<&str, usize>, _) =
            (keys.iter().map(String::as_str).zip(0..).collect(), Vec::new());
        while !keys.is_empty() {
            let (some, size) = self.halving(|size| {
                let query =
                    Query::default().and(Condition::new(SYS_ID, Operator::In, keys.iter().take(size)));
                self.records(&query, size, variables)
            })?;
            rows.extend(some.into_iter().filter(|row| id_of(row).is_none_or(|id| places.contains_key(id))));
            keys = keys.get(size..).unwrap_or_default();
        }
        rows.sort_by_cached_key(|row| {
            id_of(row).and_then(|id| places.get(id)).copied().unwrap_or(usize::MAX)
        });
        Ok(rows)
    }

    /// Gives `take` the keys of all matches, some thousand at a time.
    pub fn each_keys(
        &self,
        mut take: impl FnMut(Vec<String>) -> Result<ControlFlow<()>, Trouble>,
    ) -> Result<(), Trouble> {
        let mut query = self.query.clone().order_by(SYS_ID);
        let mut last: Option<String> = None;
        loop {
            let keys = self.keys(&query, LARGEST_PAGE)?;
            let is_sorted = !self.query.order.is_empty();
            if (is_sorted && keys.len() >= LARGEST_PAGE)
                || last.as_ref().is_some_and(|last| keys.contains(last))
            {
                let error =
                    Error::system(format!("JSONv2 cannot go on past its first keys of `{}`", self.table));
                return Err(error.help("take `ORDERBY` out of the query, or use the Table API").into());
            }
            last = keys.last().cloned();
            let Some(after) = last.as_deref() else { return Ok(()) };
            query = self
                .query
                .clone()
                .and(Condition::compares(SYS_ID, Comparison::Greater, after))
                .order_by(SYS_ID);
            if take(keys)?.is_break() || is_sorted {
                return Ok(());
            }
        }
    }

    /// As [`Self::each`].
    pub fn each_by_jsonv2(&self, only_keys: bool, variables: bool, take: Take<'_>) -> Result<Gaps, Trouble> {
        // JSONv2 gives no count, so only the Table API can tell what it leaves out.
        let total = match self.narrowed(self.query.clone(), &[SYS_ID]).first(1) {
            Err(trouble) if trouble.is_denial() => None,
            page => page?.total,
        };
        let (mut listed, mut shown, mut is_cut) = (0, 0, false);
        self.each_keys(|keys| {
            listed += keys.len() as u64;
            let read = |keys: &[String]| match only_keys {
                true => Ok(keys
                    .iter()
                    .map(|key| Row::from_iter([(SYS_ID.into(), key.as_str().into())]))
                    .collect()),
                false => self.records_of(keys, variables),
            };
            let pages = keys.chunks(self.page_size.load(Relaxed));
            let ended = in_order(
                (self.parallel, 1),
                pages,
                |keys, emit| _ = emit(read(keys)),
                |rows| {
                    shown += rows.as_ref().map_or(0, Vec::len) as u64;
                    match rows.and_then(|rows| Ok(take(rows)?)) {
                        Ok(flow) => flow.map_break(Ok),
                        Err(trouble) => ControlFlow::Break(Err(trouble)),
                    }
                },
            );
            is_cut = ended.break_value().transpose()?.is_some();
            Ok(if is_cut { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let hidden = if is_cut { 0 } else { total.unwrap_or(0).max(listed).saturating_sub(shown) };
        Ok(Gaps { hidden, is_uncounted: total.is_none(), has_shifted: false })
    }
}
