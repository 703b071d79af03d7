//! Reads every match of a query through the Table API, whatever access rules hide and whoever edits meanwhile.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rowlift_model::{Error, SYS_ID};
use rowlift_query::{Comparison, Condition, Query};
use serde_json::Value;

use super::Row;
use super::config::{PAGE_SIZE, PARALLEL};
use super::instance::{Answer, Call, Instance, Trouble};
use super::values::text;
use crate::parallel::in_order;

/// Each range costs one more request, which finds its end; and a thread holds at most one range.
const PAGES_IN_A_RANGE: usize = 5;

pub(super) type Take<'a> = &'a mut dyn FnMut(Vec<Row>) -> Result<ControlFlow<()>, Error>;

pub(super) struct Listing<'a> {
    pub instance: &'a Instance,
    pub table: &'a str,
    pub query: Query,
    /// With `sys_id`; none for all.
    pub fields: Vec<String>,
    /// Whether each value comes with its display value.
    pub is_displayed: bool,
    pub page_size: AtomicUsize,
    pub parallel: usize,
}

pub(super) struct Page {
    pub rows: Vec<Row>,
    /// All matches, hidden ones included.
    pub total: Option<u64>,
}

/// What a read could not show.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Gaps {
    /// The records that access rules hide.
    pub hidden: u64,
    /// Whether there was no count to tell them by.
    pub is_uncounted: bool,
    /// Whether the table changed between pages that were counted off, so that a record may have slipped past.
    pub has_shifted: bool,
}

/// Where a read of one range of ids stands.
#[derive(Default)]
struct Walk {
    after: Option<String>,
    until: Option<String>,
    offset: usize,
    is_done: bool,
    /// The first id that it read, which shows again if the instance drops the cursor.
    first: Option<String>,
    /// The matches when it began, and how many of them it has shown.
    total: Option<u64>,
    shown: u64,
    gaps: Gaps,
}

enum Piece {
    Rows(Vec<Row>),
    End(Result<Gaps, Trouble>),
}

pub(super) fn id_of(row: &Row) -> Option<&str> {
    text(row.get(SYS_ID)?).filter(|id| !id.is_empty())
}

impl Page {
    /// The records under `key`. At its time limit, an instance ends the list with a text.
    pub fn of(Answer { total, mut body }: Answer, key: &str) -> Result<Self, Trouble> {
        let cut = || Trouble::Cut(Error::system("the instance's reply is not a whole list of records"));
        let Some(Value::Array(items)) = body.get_mut(key).map(Value::take) else { return Err(cut()) };
        let rows =
            items.into_iter().map(|item| if let Value::Object(row) = item { Ok(row) } else { Err(cut()) });
        Ok(Self { rows: rows.collect::<Result<_, _>>()?, total })
    }

    pub fn matches(&self) -> u64 {
        self.total.unwrap_or(self.rows.len() as u64)
    }
}

impl Gaps {
    pub fn add(&mut self, other: Gaps) {
        self.hidden += other.hidden;
        self.is_uncounted |= other.is_uncounted;
        self.has_shifted |= other.has_shifted;
    }
}

impl Walk {
    /// Notes a page of `size` at the present offset. Access rules remove rows after the limit is applied, so
    /// only the count tells a short page from the last one.
    fn note(&mut self, page: &Page, size: usize) {
        self.total = self.total.or(page.total);
        let left = page.total.map(|total| total.saturating_sub(self.offset as u64));
        self.is_done = left.map_or(page.rows.is_empty(), |left| left <= size as u64);
        self.gaps.is_uncounted |= left.is_none();
        if left.is_some_and(|left| (page.rows.len() as u64) < left.min(size as u64)) {
            self.gaps.hidden = 1;
        }
    }

    fn gaps(&self) -> Gaps {
        let unseen = self.total.unwrap_or(0).saturating_sub(self.shown);
        Gaps { hidden: if self.gaps.hidden > 0 { unseen.max(1) } else { 0 }, ..self.gaps }
    }
}

impl<'a> Listing<'a> {
    pub fn new(instance: &'a Instance, table: &'a str, query: Query, fields: Vec<String>) -> Self {
        let page_size = PAGE_SIZE.into();
        Self { instance, table, query, fields, is_displayed: false, page_size, parallel: PARALLEL }
    }

    /// The same rows, with these fields alone.
    pub fn narrowed(&self, query: Query, fields: &[&str]) -> Self {
        Self::new(self.instance, self.table, query, fields.iter().map(|&field| field.to_owned()).collect())
    }

    pub fn call(&self, query: &Query, limit: usize, offset: usize) -> Result<Call, Error> {
        let parameters = [
            ("sysparm_query", &*query.encode()?),
            ("sysparm_fields", &self.fields.join(",")),
            ("sysparm_limit", &limit.to_string()),
            ("sysparm_offset", &if offset > 0 { offset.to_string() } else { String::new() }),
            ("sysparm_display_value", if self.is_displayed { "all" } else { "" }),
            ("sysparm_exclude_reference_link", "true"),
            // The links would repeat the query four times, which an instance refuses for a long one.
            ("sysparm_suppress_pagination_header", "true"),
        ];
        Ok(Call::get(&format!("/api/now/table/{}", self.table), &parameters))
    }

    /// The first matches, in no order unless the query has one.
    pub fn first(&self, limit: usize) -> Result<Page, Trouble> {
        self.page(&self.query, limit, 0)
    }

    fn page(&self, query: &Query, limit: usize, offset: usize) -> Result<Page, Trouble> {
        let call = self.call(query, limit, offset)?;
        let mut tries = 0..self.instance.config.retries.unwrap_or(3);
        loop {
            match self.instance.call(&call).and_then(|answer| Page::of(answer, "result")) {
                Err(Trouble::Cut(_)) if tries.next().is_some() => {}
                page => return page,
            }
        }
    }

    /// What `ask` gives for the largest page that the instance can finish, with that size.
    pub fn halving<T>(
        &self,
        mut ask: impl FnMut(usize) -> Result<T, Trouble>,
    ) -> Result<(T, usize), Trouble> {
        loop {
            let size = self.page_size.load(Relaxed);
            match ask(size) {
                Err(Trouble::Cut(_)) if size > 1 => _ = self.page_size.fetch_min(size / 2, Relaxed),
                Err(Trouble::Cut(error)) => {
                    let error = error.help(
                        "even one record takes it too long: name fewer `fields`, or simplify the query",
                    );
                    return Err(error.into());
                }
                page => return Ok((page?, size)),
            }
        }
    }

    fn full_page(&self, query: &Query, offset: usize) -> Result<(Page, usize), Trouble> {
        self.halving(|size| Page::of(self.instance.call(&self.call(query, size, offset)?)?, "result"))
    }

    fn between(&self, after: Option<&str>, until: Option<&str>) -> Query {
        let bounds = [(Comparison::Greater, after), (Comparison::AtMost, until)];
        let bounds = bounds
            .into_iter()
            .filter_map(|(comparison, id)| Some(Condition::compares(SYS_ID, comparison, id?)));
        bounds.fold(self.query.clone(), Query::and).order_by(SYS_ID)
    }

    /// All matches at once, which must be few.
    pub fn all(&self) -> Result<(Vec<Row>, Gaps), Trouble> {
        let mut all = Vec::new();
        let gaps = self.each(&mut |rows| {
            all.extend(rows);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok((all, gaps))
    }

    /// In the query's order, or else by `sys_id`, however many threads read. If `take` ends it early, no gaps are told.
    pub fn each(&self, take: Take<'_>) -> Result<Gaps, Trouble> {
        if !self.query.order.is_empty() {
            return self.by_offset(&Walk::default(), take);
        }
        let mut walk = Walk::default();
        while walk.after.is_none() {
            if take(self.step(&mut walk)?)?.is_break() {
                return Ok(Gaps::default());
            }
            if walk.is_done {
                return Ok(walk.gaps());
            }
        }
        let Some(left) = self.beyond_cursor(&walk)? else { return self.by_offset(&walk, take) };
        // What the ranges will count is not this walk's to miss.
        walk.shown += left;
        let mut gaps = walk.gaps();
        let work = |range: Result<Walk, Trouble>, emit: &mut dyn FnMut(Piece) -> bool| {
            let read = range.and_then(|mut walk| {
                while !walk.is_done && emit(Piece::Rows(self.step(&mut walk)?)) {}
                Ok(walk.gaps())
            });
            emit(Piece::End(read));
        };
        let ended = in_order((self.parallel, PAGES_IN_A_RANGE + 1), self.ranges(walk, left), work, |piece| {
            let flow = match piece {
                Piece::Rows(rows) => take(rows).map_err(Trouble::from),
                Piece::End(read) => read.map(|more| gaps.add(more)).map(ControlFlow::Continue),
            };
            flow.map_or_else(|trouble| ControlFlow::Break(Some(trouble)), |flow| flow.map_break(|()| None))
        });
        ended.break_value().map_or(Ok(gaps), |trouble| trouble.map_or(Ok(Gaps::default()), Err))
    }

    /// The next page of a range. Rows after the last id are left for the page after, which starts there.
    fn step(&self, walk: &mut Walk) -> Result<Vec<Row>, Trouble> {
        let query = self.between(walk.after.as_deref(), walk.until.as_deref());
        let (mut page, size) = self.full_page(&query, walk.offset)?;
        let is_repeat = |id: &str| [&walk.after, &walk.first].into_iter().flatten().any(|seen| seen == id);
        if page.rows.iter().filter_map(id_of).any(is_repeat) {
            let error = Error::system(format!(
                "the instance does not go on from one page of `{}` to the next",
                self.table
            ));
            return Err(error
                .help("add `ORDERBYsys_id` to the query, so that pages are counted off instead")
                .into());
        }
        walk.note(&page, size);
        match page.rows.iter().rposition(|row| id_of(row).is_some()).filter(|_| !walk.is_done) {
            Some(last) => {
                page.rows.truncate(last + 1);
                walk.first = walk.first.take().or(page.rows.iter().find_map(id_of).map(str::to_owned));
                (walk.after, walk.offset) = (id_of(&page.rows[last]).map(str::to_owned), 0);
            }
            None => walk.offset += size,
        }
        walk.shown += page.rows.len() as u64;
        Ok(page.rows)
    }

    /// The matches after a walk's cursor. None if the account may not compare ids, which shows as a refusal, as
    /// no rows or as all of them.
    fn beyond_cursor(&self, walk: &Walk) -> Result<Option<u64>, Trouble> {
        match self.narrowed(self.between(walk.after.as_deref(), None), &[SYS_ID]).first(1) {
            Err(Trouble::Refused { status: 403, .. }) => Ok(None),
            Err(trouble) => Err(trouble),
            Ok(page) => {
                let is_repeat =
                    page.rows.iter().filter_map(id_of).any(|id| Some(id) == walk.first.as_deref());
                let is_all = page.total.is_some() && page.total == walk.total;
                Ok(Some(page.matches()).filter(|&left| left > 0 && !is_repeat && !is_all))
            }
        }
    }

    /// Cuts what is left into ranges. Ids are not spread evenly, so each end is asked for.
    fn ranges(&self, start: Walk, mut left: u64) -> impl Iterator<Item = Result<Walk, Trouble>> + Send {
        /// In case the row at the end is hidden.
        const CANDIDATES: usize = 20;
        let mut next = start.after;
        std::iter::from_fn(move || {
            let after = next.take()?;
            let length = PAGES_IN_A_RANGE * self.page_size.load(Relaxed);
            if self.parallel > 1 && left > length as u64 {
                let (ids, query) =
                    (self.narrowed(Query::default(), &[SYS_ID]), self.between(Some(&after), None));
                let page = match ids.page(&query, CANDIDATES, length - 1) {
                    Ok(page) => page,
                    Err(trouble) => return Some(Err(trouble)),
                };
                left = page.matches().saturating_sub(length as u64);
                next = page.rows.iter().find_map(id_of).map(str::to_owned);
            }
            Some(Ok(Walk {
                after: Some(after),
                until: next.clone(),
                first: start.first.clone(),
                ..Walk::default()
            }))
        })
    }

    /// Counts pages off, from the start again if a walk has `begun`. Rows that move between pages are shown once.
    fn by_offset(&self, begun: &Walk, take: Take<'_>) -> Result<Gaps, Trouble> {
        let is_ordered = self.query.order.iter().any(|order| order.field == SYS_ID);
        let query = if is_ordered { self.query.clone() } else { self.between(None, None) };
        let (mut walk, mut seen, mut overlap) = (Walk::default(), HashSet::new(), 0);
        let mut shown_until = begun.after.as_deref();
        while !walk.is_done {
            let (mut page, size) = self.full_page(&query, walk.offset)?;
            walk.gaps.has_shifted |= walk.total.is_some() && walk.total != page.total;
            walk.note(&page, size);
            let is_whole = walk.gaps.hidden == 0 && page.rows.iter().all(|row| id_of(row).is_some());
            let sent = page.rows.len();
            page.rows.retain(|row| {
                id_of(row).is_none_or(|id| seen.insert(xxhash_rust::xxh3::xxh3_128(id.as_bytes())))
            });
            if page.rows.is_empty() && sent > 1 && page.total.is_none() {
                return Err(Error::system(format!(
                    "the instance sends the same page of `{}` again",
                    self.table
                ))
                .into());
            }
            let repeats = sent - page.rows.len();
            walk.gaps.has_shifted |= repeats > overlap || (repeats < overlap.min(sent) && is_whole);
            // Each page starts with the last row of the one before, unless rows have moved.
            overlap = usize::from(size > 1);
            walk.offset += size - overlap;
            walk.shown += page.rows.len() as u64;
            if let Some(last) = shown_until.map(str::to_lowercase) {
                let beyond =
                    page.rows.iter().position(|row| id_of(row).is_some_and(|id| id.to_lowercase() > last));
                page.rows.drain(..beyond.unwrap_or(page.rows.len()));
                shown_until = shown_until.filter(|_| beyond.is_none());
            }
            if take(page.rows)?.is_break() {
                return Ok(Gaps::default());
            }
        }
        Ok(walk.gaps())
    }
}
