//! Which page comes next, and whether the last has been read.

use std::collections::HashSet;

use rowlift_formats::Envelope;
use rowlift_model::names::{counted, grouped};
use rowlift_model::{Error, Result};
use rowlift_script::source::{SourceScript, Variables};
use xxhash_rust::xxh3::xxh3_128;

use super::config::{ByCursor, ByOffset, ByPage, Paging, RestSource, Step};
use super::page::{self, Contents, is_true};
use super::signs::{HAS_MORE, TOTAL};
use crate::http::{Reply, Request, UNSURE_END};

pub const NEXT_PAGE: &str = "getNextPage";
const MOST_EMPTY_PAGES: u64 = 1000;

/// Those of the first request, but for what the watermark and a script make of them.
pub fn first_variables(source: &RestSource) -> Variables {
    let text = |number: Option<u64>| number.map(|number| number.to_string()).unwrap_or_default();
    let mut own = match &source.paging {
        Some(Paging::Offset(by)) => vec![("limit", text(Some(by.limit))), ("offset", text(Some(by.start)))],
        Some(Paging::Page(by)) => vec![("limit", text(by.limit)), ("page", text(Some(by.start)))],
        Some(Paging::Cursor(by)) => vec![("limit", text(by.limit)), ("cursor", String::new())],
        _ => Vec::new(),
    };
    own.extend(source.since.iter().map(|_| ("since", source.since_start.clone().unwrap_or_default())));
    let inputs = source.inputs.iter().map(|(name, value)| (name.as_str(), value.clone().unwrap_or_default()));
    let variables = source.variables.iter().map(|(name, variable)| (name.as_str(), variable.initial.clone()));
    inputs.chain(variables).chain(own).map(|(name, value)| (name.to_owned(), value)).collect()
}

pub struct Pager<'a> {
    source: &'a RestSource,
    pub variables: Variables,
    script: Option<SourceScript>,
    link: Option<String>,
    /// That have been read.
    pub pages: u64,
    rows: u64,
    empty_pages: u64,
    /// The paths of the values around the first page's rows.
    shape: HashSet<String>,
    /// What the first page with rows said of how the request went.
    verdicts: Option<Variables>,
    /// Digests of the pages so far, and of what asked for them.
    seen: HashSet<u128>,
    /// The last that was stated, and whether an earlier one was greater.
    total: Option<u64>,
    has_shrunk: bool,
    doubt: Option<String>,
}

/// A page with what it says of the others.
struct Turn<'a> {
    reply: &'a Reply,
    contents: &'a Contents,
    /// Only one that can be relied on.
    total: Option<u64>,
    more: Option<bool>,
}

impl<'a> Pager<'a> {
    pub fn new(source: &'a RestSource, variables: Variables, script: Option<SourceScript>) -> Self {
        let (link, shape, seen, total) = Default::default();
        Self {
            source,
            variables,
            script,
            link,
            pages: 0,
            rows: 0,
            empty_pages: 0,
            shape,
            seen,
            total,
            has_shrunk: false,
            verdicts: None,
            doubt: None,
        }
    }

    pub fn request(&mut self) -> Result<Request> {
        if !self.seen.insert(xxh3_128(format!("{:?}", (&self.link, &self.variables)).as_bytes())) {
            return Err(Error::input(
                "the page leads to one that was asked for before, so the paging would never end",
            )
            .help("check `paging` against the API's documentation"));
        }
        super::request::build(self.source, &self.variables, self.link.as_deref())
    }

    /// Moves on to the next page. False if this was the last.
    pub fn turn(&mut self, reply: &Reply, contents: &Contents) -> Result<bool> {
        self.check_lack(contents)?;
        self.check_verdicts(contents)?;
        if contents.is_open_ended && !reply.has_sure_end() {
            self.doubt = Some(UNSURE_END.into());
        }
        (self.pages, self.rows) = (self.pages + 1, self.rows + contents.rows);
        self.empty_pages = if contents.rows == 0 { self.empty_pages + 1 } else { 0 };
        if contents.rows > 0 && contents.digest.is_some_and(|digest| !self.seen.insert(digest)) {
            return Err(Error::input("the page repeats an earlier one, so the server does not page as it is asked to")
                .help("check the names of the parameters under `paging`; if it repeats its last page, give `total` or `more`"));
        }
        if self.empty_pages > MOST_EMPTY_PAGES {
            return Err(Error::input(format!("over {} pages on end were empty", grouped(MOST_EMPTY_PAGES)))
                .help("check `paging` and `row_path`"));
        }
        let turn =
            Turn { reply, contents, total: self.note_total(reply, contents)?, more: self.more(contents)? };
        let goes_on = match &self.source.paging {
            Some(Paging::None) => Ok(false),
            Some(Paging::Script(_)) => self.by_variables(&turn),
            None if !self.source.variables.is_empty() => self.by_variables(&turn),
            Some(_) if turn.more == Some(false) => Ok(false),
            Some(Paging::Offset(by)) => Ok(self.by_offset(by, &turn)),
            Some(Paging::Page(by)) => self.by_page(by, &turn),
            Some(Paging::Cursor(by)) => self.by_cursor(by, &turn),
            Some(Paging::Link(by)) => self.by_link(by.path.as_deref(), &turn),
            None => self.by_link(None, &turn),
        }?;
        self.note_signs(contents, !goes_on);
        if !goes_on && self.pages == 1 {
            self.note_unfound(&turn);
        }
        Ok(goes_on)
    }

    /// Some servers answer 200 with no rows and a code of their own, whose meaning only they know.
    fn check_verdicts(&mut self, contents: &Contents) -> Result<()> {
        if contents.rows > 0 {
            let owned = |(path, value): (&str, &str)| (path.to_owned(), value.to_owned());
            self.verdicts.get_or_insert_with(|| contents.verdicts().map(owned).collect());
            return Ok(());
        }
        let good = self.verdicts.as_ref().filter(|_| !self.source.omits_empty);
        let differs = |(path, value): &(&str, &str)| {
            good.and_then(|good| good.get(*path)).is_some_and(|good| good != value)
        };
        let Some((path, value)) = contents.verdicts().find(differs) else { return Ok(()) };
        let said = page::message(&contents.envelope).map(|said| format!(": {said}")).unwrap_or_default();
        Err(Error::input(format!(
            "the page has no rows, and its `{path}` is `{}`, unlike that of the first{said}",
            page::excerpt(value)
        ))
        .help("run again; if that is how the server ends its pages, set `omits_empty: true`"))
    }

    /// Many servers leave out a list that is empty. Only a page that is otherwise like the first is taken for that.
    fn check_lack(&mut self, contents: &Contents) -> Result<()> {
        let paths: Vec<&str> = contents.envelope.values().map(|(path, _)| path).collect();
        let is_alike = !paths.is_empty() && paths.iter().all(|path| self.shape.contains(*path));
        if self.pages == 0 {
            self.shape = paths.into_iter().map(str::to_owned).collect();
        }
        let Some(lack) = contents.lack.clone().filter(|_| !is_alike && !self.source.omits_empty) else {
            return Ok(());
        };
        let help = lack.help.as_ref().map_or_default(|help| format!("{help}\n"));
        Err(lack.help(help + "if the server leaves out a list that is empty, set `omits_empty: true`"))
    }

    /// A value that the source names must be on the first page that has rows, or a typing mistake would end the read.
    fn stated<'c>(&self, key: &str, path: &str, contents: &'c Contents) -> Result<Option<&'c str>> {
        match contents.envelope.get(path) {
            None if self.pages == 1 && contents.rows > 0 => {
                Err(Error::input(format!("the reply has no `{path}`, which `{key}` names"))
                    .help("check the path")
                    .suggest(path, contents.envelope.values().map(|(path, _)| path)))
            }
            value => Ok(value),
        }
    }

    fn stated_number(&self, key: &str, path: &str, contents: &Contents) -> Result<Option<u64>> {
        let number =
            self.stated(key, path, contents)?.filter(|text| !text.is_empty()).map(str::parse).transpose();
        number.map_err(|_| Error::input(format!("`{path}`, which `{key}` names, is not a whole number")))
    }

    fn more(&self, contents: &Contents) -> Result<Option<bool>> {
        Ok(match &self.source.more {
            Some(path) => self.stated("more", path, contents)?.map(is_true),
            None => contents.only(&HAS_MORE).and_then(|value| value.parse().ok()),
        })
    }

    /// A total that is only guessed from its name can raise a doubt, but never ends the read.
    fn note_total(&mut self, reply: &Reply, contents: &Contents) -> Result<Option<u64>> {
        let total = match self.source.total.as_deref() {
            Some("none") => return Ok(None),
            Some(path) => self.stated_number("total", path, contents)?,
            None => {
                let of_range = || reply.header("content-range")?.rsplit('/').next();
                reply.header("x-total-count").or_else(of_range).and_then(|total| total.trim().parse().ok())
            }
        };
        let guess = |names| contents.only(names)?.parse().ok().filter(|&guess| guess > contents.rows);
        let guessed = || guess(&TOTAL[..]).or_else(|| guess(&["count"]));
        // Some servers count nothing once the offset is past the end.
        if let Some(stated) = total.or_else(guessed).filter(|_| contents.rows > 0 || self.total.is_none()) {
            self.has_shrunk |= self.total.replace(stated).is_some_and(|earlier| earlier > stated);
        }
        // A server that does not count may state 0.
        Ok(total.filter(|&total| total >= contents.rows))
    }

    fn advance(&mut self, name: &str, step: u64) -> u64 {
        let value = self.variables.entry(name.to_owned()).or_default();
        let next = value.parse::<u64>().unwrap_or_default().saturating_add(step);
        *value = next.to_string();
        next
    }

    /// Only an empty page is the end, and not even that while the server says that there is more.
    fn by_offset(&mut self, by: &ByOffset, turn: &Turn<'_>) -> bool {
        let rows = turn.contents.rows;
        // A script may make several rows of what the server counts as one.
        let received = if self.source.parse_script.is_some() { rows.min(by.limit) } else { rows };
        let offset =
            self.advance("offset", if by.step == Step::Limit || rows == 0 { by.limit } else { received });
        // An offset that starts at 1 counts from there.
        let is_short_of = |total| offset - u64::from(by.start == 1) < total;
        turn.more.or(turn.total.map(is_short_of)).unwrap_or(rows > 0)
    }

    fn by_page(&mut self, by: &ByPage, turn: &Turn<'_>) -> Result<bool> {
        let pages = by
            .pages
            .as_ref()
            .map(|path| self.stated_number("pages", path, turn.contents))
            .transpose()?
            .flatten();
        self.advance("page", 1);
        if by.start == 1 && self.pages > 1 && pages == Some(self.pages) && turn.contents.rows == 0 {
            self.doubt =
                Some("the last of the stated pages was empty (if they count from 0, set `start: 0`)".into());
        }
        let is_within = |total| by.limit.is_some_and(|limit| self.pages.saturating_mul(limit) < total);
        let by_total =
            turn.total.map(|total| self.rows < total && (turn.contents.rows > 0 || is_within(total)));
        Ok(turn.more.or(pages.map(|pages| self.pages < pages)).or(by_total).unwrap_or(turn.contents.rows > 0))
    }

    fn by_cursor(&mut self, by: &ByCursor, turn: &Turn<'_>) -> Result<bool> {
        let Contents { envelope, last_row, rows, .. } = turn.contents;
        let cursor = match (&by.path, &by.header, &by.last_row) {
            (Some(path), ..) => envelope.get(path).map(str::to_owned),
            (_, Some(header), _) => turn.reply.header(header).map(str::to_owned),
            (.., Some(path)) if *rows > 0 => {
                let key = Envelope::of(last_row)?.get(path).filter(|key| !key.is_empty()).map(str::to_owned);
                Some(key.ok_or_else(|| {
                    Error::input(format!("the last row has no `{path}`, which `last_row` names"))
                })?)
            }
            _ => None,
        };
        match cursor.filter(|cursor| !matches!(cursor.as_str(), "" | "false")) {
            // A feed that has nothing new gives back the cursor that it was given.
            Some(cursor)
                if *rows == 0 && turn.more.is_none() && self.variables.get("cursor") == Some(&cursor) =>
            {
                Ok(false)
            }
            Some(cursor) => {
                self.variables.insert("cursor".into(), cursor);
                Ok(true)
            }
            None => self.end(turn, by.path.as_deref()),
        }
    }

    fn by_link(&mut self, path: Option<&str>, turn: &Turn<'_>) -> Result<bool> {
        let of_header = header_link(turn.reply);
        let link = path.map_or(of_header.as_deref(), |path| turn.contents.envelope.get(path));
        let Some(link) = link.filter(|link| is_true(link)) else { return self.end(turn, path) };
        let url = turn.reply.url.join(link).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        self.link =
            Some(url.ok_or_else(|| Error::input("the link to the next page is not a web address"))?.into());
        Ok(true)
    }

    fn by_variables(&mut self, turn: &Turn<'_>) -> Result<bool> {
        let before = self.variables.clone();
        self.variables.insert(NEXT_PAGE.into(), String::new());
        for (name, path) in
            self.source.variables.iter().filter_map(|(name, it)| Some((name, it.next.as_ref()?)))
        {
            let value = turn.contents.envelope.get(path).unwrap_or_default();
            let value = if name == NEXT_PAGE { is_true(value).to_string() } else { value.to_owned() };
            self.variables.insert(name.clone(), value);
        }
        if let Some(script) = &self.script {
            self.variables = script
                .paginate(&self.variables, &page::answer(turn.reply, self.source.encoding.as_deref())?)?;
        }
        if !self.variables.remove(NEXT_PAGE).is_some_and(|wanted| is_true(&wanted)) {
            return if self.script.is_some() { Ok(false) } else { self.end(turn, None) };
        }
        // A script that only counts relies on an empty page to end it, but a server's token outranks one.
        let is_token = |(name, value): (&String, &String)| {
            let is_stated = || turn.contents.envelope.values().any(|(_, stated)| stated == value);
            before.get(name) != Some(value) && (value.parse::<u64>().is_err() || is_stated())
        };
        Ok(turn.contents.rows > 0 || turn.more == Some(true) || self.variables.iter().any(is_token))
    }

    /// Nothing leads on. That must not be because the source looks in the wrong place, which may be `path`.
    fn end(&self, turn: &Turn<'_>, path: Option<&str>) -> Result<bool> {
        let lacking = path.filter(|path| turn.contents.envelope.get(path).is_none());
        let sign = turn.contents.way_on(lacking).or_else(|| header_link(turn.reply).map(|_| "Link"));
        let help = "give the `paging` that the API uses, or `paging: none` to read just this page";
        match (turn.more, sign.filter(|_| self.pages == 1)) {
            (Some(true), _) => {
                Err(Error::input("the reply says that there are more rows, but nothing leads to them")
                    .help(help))
            }
            (None, Some(path)) => {
                Err(Error::input(format!("the reply's `{path}` points to more rows, but is not followed"))
                    .help(help))
            }
            _ => Ok(false),
        }
    }

    /// A mistyped path finds nothing, just as the right one may on a last page, so only a second page proves it.
    fn note_unfound(&mut self, turn: &Turn<'_>) {
        let (source, Contents { envelope, rows, .. }) = (self.source, turn.contents);
        let is_lacking = |path: &&String| envelope.get(path).is_none();
        let (unfound, is_full) = match &source.paging {
            Some(Paging::Cursor(by)) => {
                let header = by.header.as_ref().filter(|name| turn.reply.header(name).is_none());
                (by.path.as_ref().filter(is_lacking).or(header), by.limit == Some(*rows))
            }
            Some(Paging::Link(by)) => (by.path.as_ref().filter(is_lacking), false),
            Some(Paging::Script(_)) | None => {
                // If the reply has the path of `getNextPage`, the server itself has said that this is the end.
                let flag = source.variables.get(NEXT_PAGE).and_then(|it| it.next.as_ref());
                let mut paths = source.variables.values().filter_map(|it| it.next.as_ref());
                (flag.map_or_else(|| paths.find(is_lacking), |flag| Some(flag).filter(is_lacking)), false)
            }
            Some(Paging::Offset(_) | Paging::Page(_) | Paging::None) => return,
        };
        let is_whole = turn.more == Some(false) || turn.total == Some(*rows);
        let Some(place) = unfound.filter(|_| !is_whole) else { return };
        if is_full {
            self.doubt = Some(format!("the only page is full, and has no `{place}` (check `paging`)"));
        } else if !source.omits_next {
            self.doubt.get_or_insert(format!(
                "the only page has no `{place}`, so there may be more rows (check that name; if the server leaves it out of its last page, give `total` or `more`, or set `omits_next: true`)"
            ));
        }
    }

    /// A guess from names never fails a read, but keeps it from counting as complete.
    fn note_signs(&mut self, contents: &Contents, is_last: bool) {
        let paging = &self.source.paging;
        // These end on better evidence than a number of pages, and may not start at the first.
        let pages = (!matches!(paging, Some(Paging::Offset(_) | Paging::Page(_)))).then_some(self.pages);
        let sequel = || contents.sequel(pages).filter(|_| is_last);
        let is_unfollowed = matches!(paging, Some(Paging::None));
        let said = contents.shortfall().or_else(sequel).map(|(path, value)| format!("`{path}` is {value}"));
        let said = said.or_else(|| {
            contents.way_on(None).filter(|_| is_unfollowed).map(|path| format!("`{path}` is set"))
        });
        if let Some(said) = said.filter(|_| self.source.total.as_deref() != Some("none")) {
            self.doubt.get_or_insert(format!(
                "the reply's {said}, so there may be more rows (check `paging`; if that is not what it means, set `total: none`)"
            ));
        }
    }

    /// Why some rows may not have been read, once the last page has.
    pub fn doubt(&self) -> Option<String> {
        let skipped = if let Some(Paging::Offset(by)) = &self.source.paging { by.start } else { 0 };
        let is_by_position =
            matches!(self.source.paging, Some(Paging::Offset(_) | Paging::Page(_) | Paging::Script(_)));
        match self.total {
            Some(total) if self.rows + if skipped > 1 { skipped } else { 0 } < total => Some(format!(
                "the server stated a total of {}, but sent {} (if that is no count of rows, set `total: none`)",
                grouped(total),
                counted(self.rows, "row")
            )),
            _ if self.has_shrunk && is_by_position => {
                Some("the server's total fell during the read, so rows may have slipped between pages".into())
            }
            _ => self.doubt.clone(),
        }
    }
}

pub fn header_link(reply: &Reply) -> Option<String> {
    next_link(&page::header_texts(&reply.headers).remove("link")?).map(str::to_owned)
}

/// Of a `Link` header: `<a>; rel="prev", <b>; rel="next"`. An address may hold commas, but no angle bracket.
pub fn next_link(header: &str) -> Option<&str> {
    header.split('<').filter_map(|link| link.split_once('>')).find_map(|(address, parameters)| {
        let mut relations = parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
        let (_, relations) = relations.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        relations
            .split(['"', ' '])
            .any(|relation| relation.eq_ignore_ascii_case("next"))
            .then_some(address.trim())
    })
}
