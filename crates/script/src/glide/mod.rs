//! The Glide API: what ServiceNow's transform and background scripts expect to find.
//!
//! The classes are written in JavaScript, under `js/`, on a few native functions that call a [`Host`].

mod aliases;
mod host;
mod memory;
mod natives;
mod records;
mod survey;
mod tokens;

use std::time::Duration;

use rowlift_model::{Cell, Error, Kind, Result, Script};
use rquickjs::function::IntoArgs;
use rquickjs::{Ctx, FromJs, Function, Object, Persistent, Value};

use crate::sandbox::{BRIEF, Guard, LONG, Sandbox, Thrown, evaluate_own};
pub use host::{Assignment, Host, Level, Platform, Row, Said};
pub use memory::memory;
pub use survey::Mentions;
pub(crate) use survey::adapted;

const API: &str = concat!(
    "(function (host) {",
    include_str!("js/elements.js"),
    include_str!("js/dates.js"),
    include_str!("js/record.js"),
    include_str!("js/aggregate.js"),
    include_str!("js/system.js"),
    include_str!("js/transform.js"),
    "})",
);

/// A script that a [`Glide`] has compiled.
#[derive(Debug, Clone, Copy)]
pub struct Compiled(u32);

/// What an event script left in its variables.
#[derive(Debug, Default)]
pub struct Verdict {
    pub ignore: bool,
    pub error: bool,
    pub status_message: Option<String>,
    pub error_message: Option<String>,
}

/// One run's scripts, which share their global variables.
pub struct Glide {
    // These must be dropped before the sandbox.
    event: Persistent<Function<'static>>,
    answer: Persistent<Function<'static>>,
    entries: Persistent<Object<'static>>,
    sandbox: Sandbox,
}

impl Glide {
    /// Runs the project's shared scripts.
    pub fn new(host: &dyn Host) -> Result<Self> {
        let sandbox = Sandbox::new(host.platform().cancelled())?;
        let (event, answer, entries) = natives::serving(host, || {
            sandbox.enter(|ctx, guard| {
                let entries = guard.call(&ctx, BRIEF, || {
                    let api: Function<'_> = evaluate_own(&ctx, API)?;
                    let entries: Object<'_> = api.call((natives::all(&ctx, guard)?,))?;
                    let keep =
                        |name| entries.get(name).map(|entry: Function<'_>| Persistent::save(&ctx, entry));
                    Ok((keep("event")?, keep("answer")?, Persistent::save(&ctx, entries.clone())))
                })?;
                let mut shared = host.platform().shared_scripts().iter();
                shared.try_for_each(|script| guard.include(&ctx, &survey::adapted(script))).map(|()| entries)
            })
        })?;
        Ok(Self { event, answer, entries, sandbox })
    }

    pub(crate) fn awaits_a_promise(&self) -> bool {
        self.sandbox.awaits_a_promise()
    }

    /// For the other parts of this crate, which add to what scripts find.
    pub(crate) fn enter<T>(&self, host: &dyn Host, work: impl for<'js> FnOnce(Ctx<'js>, &Guard) -> T) -> T {
        natives::serving(host, || self.sandbox.enter(work))
    }

    fn call<T>(
        &self,
        host: &dyn Host,
        limit: Duration,
        call: impl for<'js> FnOnce(&Ctx<'js>) -> rquickjs::Result<T>,
    ) -> Result<T, Thrown> {
        self.enter(host, |ctx, guard| guard.call(&ctx, limit, || call(&ctx)))
    }

    fn entry<'js, T: FromJs<'js>>(
        &self,
        ctx: &Ctx<'js>,
        name: &str,
        arguments: impl IntoArgs<'js>,
    ) -> rquickjs::Result<T> {
        self.entries.clone().restore(ctx)?.get::<_, Function<'js>>(name)?.call(arguments)
    }

    pub fn compile(&self, script: &Script) -> Result<Compiled> {
        self.sandbox.enter(|ctx, guard: &Guard| {
            let function = guard.compile(&ctx, &survey::adapted(script))?;
            Ok(Compiled(
                guard.call(&ctx, BRIEF, || self.entry(&ctx, "keep", (function, script.to_string())))?,
            ))
        })
    }

    /// Sets global variables. Those named `map`, `import_set` and `data_source` become records.
    pub fn define(&self, host: &dyn Host, variables: &serde_json::Value) -> Result<()> {
        Ok(self.call(host, BRIEF, |ctx| self.entry(ctx, "define", (variables.to_string(),)))?)
    }

    /// What a global variable holds now.
    pub fn variable(&self, host: &dyn Host, name: &str) -> Result<serde_json::Value> {
        let text: String = self.call(host, BRIEF, |ctx| self.entry(ctx, "variable", (name,)))?;
        serde_json::from_str(&text)
            .map_err(|error| Error::stopped(format!("`{name}` cannot be read: {error}")))
    }

    /// Runs a script of a row's event, which finds `ignore` as given.
    pub fn event(&self, host: &dyn Host, script: Compiled, ignore: bool) -> Result<Verdict, Thrown> {
        self.event_within(host, (script, ignore), BRIEF)
    }

    /// Runs a script of the whole set's event.
    pub fn once(&self, host: &dyn Host, script: Compiled) -> Result<Verdict> {
        Ok(self.event_within(host, (script, false), LONG)?)
    }

    fn event_within(
        &self,
        host: &dyn Host,
        (script, ignore): (Compiled, bool),
        limit: Duration,
    ) -> Result<Verdict, Thrown> {
        self.call(host, limit, |ctx| {
            let left: Option<Object<'_>> = self.event.clone().restore(ctx)?.call((script.0, ignore))?;
            let Some(left) = left else { return Ok(Verdict::default()) };
            Ok(Verdict {
                ignore: left.get("ignore")?,
                error: left.get("error")?,
                status_message: left.get("status")?,
                error_message: left.get("reason")?,
            })
        })
    }

    /// Runs a field script, whose `answer` is meant for a column of this kind, if that is known.
    /// None if it set `ignore`.
    pub fn answer(
        &self,
        host: &dyn Host,
        script: Compiled,
        kind: Option<Kind>,
    ) -> Result<Option<Said>, Thrown> {
        let (wants_instant, wants_json) =
            (matches!(kind, None | Some(Kind::DateTime)), matches!(kind, Some(Kind::List | Kind::Json)));
        self.call(host, BRIEF, |ctx| {
            let answer: Value<'_> =
                self.answer.clone().restore(ctx)?.call((script.0, wants_instant, wants_json))?;
            if answer.is_bool() { Ok(None) } else { Said::from_js(ctx, answer).map(Some) }
        })
    }

    /// Runs the script of an operation on a batch of one row, whose inputs have these names.
    pub fn operate(
        &self,
        host: &dyn Host,
        script: Compiled,
        inputs: &[(&str, Cell<'_>)],
        output: Option<&str>,
    ) -> Result<Said, Thrown> {
        self.call(host, BRIEF, |ctx| {
            let item = Object::new(ctx.clone())?;
            inputs.first().into_iter().try_for_each(|(_, cell)| item.set("input", cell.as_str()))?;
            inputs.iter().try_for_each(|(name, cell)| item.set(*name, cell.as_str()))?;
            self.entry(ctx, "operate", (script.0, item, output))
        })
    }

    /// Runs a background script. Returns what it `return`s, as text.
    pub fn run(&self, host: &dyn Host, script: Compiled) -> Result<Option<String>> {
        Ok(self.call(host, LONG, |ctx| self.entry(ctx, "run", (script.0,)))?)
    }
}

/// `cellOf` in `js/elements.js` leaves only undefined, null, text and numbers.
impl<'js> FromJs<'js> for Said {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> rquickjs::Result<Self> {
        Ok(match value.as_string() {
            Some(text) => Said::Text(text.to_string()?),
            None if value.is_undefined() => Said::Absent,
            None if value.is_null() => Said::Empty,
            None => Said::Number(value.get::<rquickjs::Coerced<String>>()?.0),
        })
    }
}
