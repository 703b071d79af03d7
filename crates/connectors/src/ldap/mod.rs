//! LDAP and Active Directory as a source. `docs/ldap.md` has the rules.

mod attributes;
mod config;
mod directory;
mod dn;
mod entry;
mod increment;
mod rows;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use rowlift_formats::{Halt, Stage, Step};
use rowlift_model::names::listed;
use rowlift_model::{Error, Reading, Result, Sink, Source, Watch};

pub use config::{LdapConfig, LdapSource, escape};
pub use directory::Server;
pub use dn::canonical;
pub use values::Syntax;

use directory::{Directory, Found, Query};
use increment::Increment;
use rows::Columns;

const PAGE_SIZE: u32 = 1000;
/// Beside `*`, since OpenLDAP sends these only if they are named.
const USUAL: [&str; 3] = ["*", "entryUUID", "memberOf"];
/// Active Directory refers every search of a whole domain to these, which hold none of its accounts.
const PARTITIONS: [&str; 3] = ["dc=domaindnszones,", "dc=forestdnszones,", "cn=configuration,"];

impl Server {
    /// Nothing is sent until the source is read.
    pub fn source(
        self,
        config: &LdapSource,
        watermark: Option<&str>,
        watch: &Arc<Watch>,
    ) -> Box<dyn Source + Send> {
        Box::new(Search {
            server: self,
            config: config.clone(),
            watermark: watermark.map(str::to_owned),
            watch: watch.clone(),
        })
    }

    pub fn try_connection(&self, watch: &Watch) -> Result<()> {
        self.connect(watch).map(drop)
    }
}

struct Search {
    server: Server,
    config: LdapSource,
    watermark: Option<String>,
    watch: Arc<Watch>,
}

impl Source for Search {
    fn read(&mut self, batch_size: usize, sink: Sink<'_>) -> Result<Reading> {
        let directory = self.server.connect(&self.watch)?;
        let mut increment = Increment::new(&self.config, self.watermark.as_deref(), &directory)?;
        let mut stage = Stage::new(batch_size, sink);
        stage.without_header();
        let mut columns =
            Columns::new(&self.config, &attributes::vouched(&self.config, &directory)?, &mut stage)?;
        let referrals = match self.pages(&directory, increment.as_mut(), &mut columns, &mut stage) {
            Ok(referrals) => referrals,
            Err(Halt::Enough) => return Ok(stage.into_reading()),
            Err(Halt::Unreadable(error) | Halt::Sink(error)) => return Err(error),
        };
        let mut reading = stage.into_reading();
        reading.notices.extend(columns.notices());
        reading.notices.extend(columns.unseen().filter(|_| self.watermark.is_none()));
        reading.notices.extend(columns.unvouched());
        if let Some(increment) = increment {
            let (watermark, notices) = increment.finish(&directory)?;
            reading.watermark = watermark;
            reading.notices.extend(notices);
        }
        if !referrals.is_empty() && !self.config.ignore_referrals {
            reading.has_hidden_rows = true;
            reading.notices.push(format!(
                "the entries at {} were not read: the server only refers to them; if they do not belong in this flow, set `ignore_referrals: true`",
                listed(referrals)
            ));
        }
        Ok(reading)
    }
}

impl Search {
    /// Returns the places that the server referred to.
    fn pages(
        &self,
        directory: &Directory,
        mut increment: Option<&mut Increment>,
        columns: &mut Columns,
        stage: &mut Stage<'_>,
    ) -> Step<BTreeSet<String>> {
        let config = &self.config;
        let filter = increment.as_ref().map_or(config.filter(), |increment| increment.filter());
        let usual = USUAL.into_iter().filter(|_| config.attributes.is_empty());
        let named = config.attributes.iter().chain(&config.since).map(String::as_str);
        let attributes: Vec<&str> = usual.chain(named).collect();
        let query =
            Query { base: &config.base, scope: config.scope, filter: &filter, attributes: &attributes };
        let (mut referrals, mut cookie, mut last_opening) = (BTreeSet::new(), Vec::new(), None);
        loop {
            let mut opening = None;
            cookie =
                directory.page(
                    query,
                    config.page_size.unwrap_or(PAGE_SIZE),
                    cookie,
                    &mut |found| match found {
                        Found::Entry(mut entry) => {
                            opening.get_or_insert_with(|| entry.dn.clone());
                            entry.complete(directory)?;
                            columns.push(entry, stage)?;
                            Ok(increment
                                .as_mut()
                                .map_or(Ok(()), |increment| increment.see(columns.stamp()))?)
                        }
                        Found::Referral(url) => {
                            referrals.extend(Some(url).filter(|url| !is_partition(url)));
                            Ok(())
                        }
                    },
                )?;
            if opening.is_some() && opening == std::mem::replace(&mut last_opening, opening.clone()) {
                let error = Error::system(format!("{} sent the same page twice", self.server.peer));
                return Err(error.help("check any proxy in front of the directory").into());
            }
            if cookie.is_empty() {
                return stage.flush().map(|()| referrals);
            }
        }
    }
}

fn is_partition(url: &str) -> bool {
    let base = url.splitn(4, '/').nth(3).unwrap_or_default().to_lowercase();
    PARTITIONS.iter().any(|start| base.strip_prefix(start).is_some_and(|rest| rest.starts_with("dc=")))
}
