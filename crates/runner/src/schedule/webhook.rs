//! Tells a flow's webhooks how a set has ended.

use rowlift_connectors::http::{Client, HttpConfig};
use rowlift_model::names::{counted, grouped};
use rowlift_model::{Error, ErrorKind, ImportSet, Mint, Result};
use rowlift_project::{Webhook, secrets};
use serde_json::{Value, json};

use crate::runner::{Runner, now};
use crate::transform::Report;

/// It holds counts and the error, but no rows. `text` is what chat services show.
fn message(flow: &str, set: Option<&ImportSet>, error: Option<&str>, has_failed: bool) -> Value {
    let text = match (set, error) {
        (_, Some(error)) => format!("failed: {}", error.lines().next().unwrap_or_default()),
        (Some(set), None) => format!("{}, {} failed", counted(set.rows, "row"), grouped(set.failed_rows)),
        (None, None) => String::new(),
    };
    let number = set.map(|set| set.number.to_string());
    let subject = number.as_ref().map_or(flow.to_owned(), |number| format!("{number} {flow}"));
    // An error may quote a source's value, which must not become a mention or a link.
    let text = format!("{subject}: {text}").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": text,
        "event": if has_failed { "failed" } else { "finished" },
        "flow": flow,
        "set": number,
        "state": set.map(|set| set.state),
        "rows": set.map(|set| set.rows),
        "failed_rows": set.map(|set| set.failed_rows),
        "counts": set.filter(|set| set.stands()).map(ImportSet::counts),
        "error": error,
        "time": now(),
    })
}

impl Runner {
    /// Calls the webhooks of a run that has ended. One that fails is a notice: the run stands as it is.
    pub(crate) fn announced(&self, flow: &str, ran: Result<Report>) -> Result<Report> {
        match ran {
            Ok(mut report) => {
                let error = report.error.as_ref().map(Error::to_string);
                let troubles = self.announce(flow, Some(&report.set), error.as_deref());
                report.set.notices.extend(troubles);
                Ok(report)
            }
            Err(error) if error.kind == ErrorKind::Cancelled => Err(error),
            Err(mut error) => {
                let troubles = self.announce(flow, None, Some(&error.to_string()));
                error.message.extend(troubles.iter().map(|trouble| format!("\n{trouble}")));
                Err(error)
            }
        }
    }

    /// Returns what went wrong, for each webhook that was not told.
    pub fn announce(&self, flow: &str, set: Option<&ImportSet>, error: Option<&str>) -> Vec<String> {
        let has_failed = error.is_some() || set.is_some_and(|set| set.failed_rows > 0);
        let webhooks = self.project.config.flows.get(flow).into_iter().flat_map(|flow| &flow.webhooks);
        let call = |webhook: &Webhook| {
            let body = message(flow, set, error.map(secrets::redact).as_deref(), has_failed).to_string();
            let config = match &webhook.connection {
                Some(name) => self.http_config(name)?,
                None => HttpConfig { url: webhook.url.clone().unwrap_or_default(), ..HttpConfig::default() },
            };
            let client = Client::new(&config.for_webhook(), &self.project.folder);
            client?.post_json(&body, &Mint::default().sys_id(), &self.watch)
        };
        webhooks
            .filter(|webhook| webhook.wants(has_failed))
            .filter_map(|webhook| call(webhook).err())
            .map(|error| secrets::redact(&format!("a webhook was not told: {error}")))
            .collect()
    }
}
