//! `since`: which entries to ask for, and the next watermark.

use jiff::Timestamp;
use jiff::tz::Offset;
use rowlift_model::since::{Bound, Since};
use rowlift_model::{Cell, Error, Result};

use super::config::LdapSource;
use super::directory::{Directory, Query};
use super::values::{SECONDS_BEFORE_UNIX, Syntax, TICKS_A_SECOND};

/// Between the stamp and the name of the server that gave it.
const ON: &str = " on ";

pub struct Increment {
    config: LdapSource,
    attribute: String,
    since: Since,
    /// The least stamp to read, as the directory spells it.
    start: Option<String>,
    controller: Option<String>,
    /// From before the search. An entry may change after it was read, and before a later one with a higher stamp is.
    counter: Option<u64>,
    has_changed_server: bool,
    has_seen_stamp: bool,
}

/// Each domain controller has stamps of its own, and one host name may lead to any of them. Its database
/// gets a new id when it is restored from a backup, which takes its counter back.
fn controller(directory: &Directory) -> Result<Option<String>> {
    let Some(name) = directory.value("", "dsServiceName")? else { return Ok(None) };
    let name = String::from_utf8_lossy(&name).into_owned();
    Ok(Some(directory.value(&name, "invocationId")?.map_or(name, |id| Syntax::Guid.text(&id).into_owned())))
}

/// Where the controller's counter stands, if that is what `attribute` holds.
fn counter(directory: &Directory, attribute: &str) -> Result<Option<u64>> {
    if !["uSNChanged", "uSNCreated"].iter().any(|name| name.eq_ignore_ascii_case(attribute)) {
        return Ok(None);
    }
    Ok(directory
        .value("", "highestCommittedUSN")?
        .and_then(|text| String::from_utf8_lossy(&text).parse().ok()))
}

impl Increment {
    /// None for a source without `since`.
    pub fn new(config: &LdapSource, watermark: Option<&str>, directory: &Directory) -> Result<Option<Self>> {
        let Some(attribute) = config.since.clone() else { return Ok(None) };
        let controller = controller(directory)?;
        let earlier =
            watermark.map(|text| text.split_once(ON).map_or((text, None), |(stamp, on)| (stamp, Some(on))));
        let stamp = earlier.filter(|(_, on)| *on == controller.as_deref()).map(|(stamp, _)| stamp);
        let since = Since::new(&attribute, config.look_back.as_deref(), stamp, Timestamp::now())?;
        let start = since.start().map(|bound| match bound {
            Bound::Number(number) => number.to_string(),
            Bound::Instant(time) | Bound::Clock(time) if config.syntax(&attribute) == Syntax::FileTime => {
                let seconds =
                    Offset::UTC.to_timestamp(time).map_or(0, |time| time.as_second() + SECONDS_BEFORE_UNIX);
                (seconds * TICKS_A_SECOND).to_string()
            }
            // Active Directory insists on the fraction.
            Bound::Instant(time) | Bound::Clock(time) => time.strftime("%Y%m%d%H%M%S.0Z").to_string(),
        });
        let has_changed_server = earlier.is_some() && stamp.is_none();
        Ok(Some(Self {
            config: config.clone(),
            counter: counter(directory, &attribute)?,
            attribute,
            since,
            start,
            controller,
            has_changed_server,
            has_seen_stamp: false,
        }))
    }

    pub fn filter(&self) -> String {
        let (filter, name) = (self.config.filter(), &self.attribute);
        match &self.start {
            Some(start) => format!("(&{filter}(|({name}>={start})(!({name}=*))))"),
            None => filter,
        }
    }

    pub fn see(&mut self, stamp: Cell<'_>) -> Result<()> {
        self.has_seen_stamp |= stamp.text().is_some();
        self.since.see(stamp)
    }

    /// The next watermark, and notices. Only for a read that reached its end.
    pub fn finish(self, directory: &Directory) -> Result<(Option<String>, Vec<String>)> {
        // A server answers a comparison that it cannot make with no entries, as if nothing had changed.
        if let Some(start) = self.start.as_ref().filter(|_| !self.has_seen_stamp) {
            let (config, name) = (&self.config, &self.attribute);
            let has = |term: String| {
                let filter = format!("(&{}{term})", config.filter());
                directory.first(Query {
                    base: &config.base,
                    scope: config.scope,
                    filter: &filter,
                    attributes: &["1.1"],
                })
            };
            if has(format!("({name}<={start})"))?.is_none() && has(format!("({name}=*)"))?.is_some() {
                return Err(Error::input(format!(
                    "the server cannot tell which values of `{name}` are later"
                ))
                .help("give `since` the likes of `modifyTimestamp` or `uSNChanged`"));
            }
        }
        let (stamp, mut notices) = self.since.finish()?;
        let stamp = stamp.map(|stamp| match stamp.parse::<u64>().ok().zip(self.counter) {
            Some((highest, counter)) => highest.min(counter).to_string(),
            None => stamp,
        });
        if self.has_changed_server {
            notices.push("another domain controller answered than last time, so every entry was read".into());
        }
        let on = self.controller.map(|name| format!("{ON}{name}")).unwrap_or_default();
        Ok((stamp.map(|stamp| stamp + &on), notices))
    }
}
