//! `missing: create`: makes the referenced records and choices that are lacking, when a row first needs them.

use std::collections::HashMap;

use indexmap::IndexMap;
use rowlift_model::{Batch, Cell, Kind, Missing, Refusal, Result, SYS_CHOICE, compare};

use crate::draft::Drafts;
use crate::ids::{self, Ids};
use crate::journal::Action;
use crate::records::fetch;
use crate::scribe::{Scribe, accepted};
use crate::settle::Facts;
use crate::survey::NONE;
use crate::transform::Job;

const REFUSED: u32 = u32::MAX - 1;
const ORDERED: u32 = u32::MAX - 2;

pub struct Creator<'a> {
    facts: Facts<'a>,
    job: &'a Job<'a>,
    /// By lookup and want: the creation's number.
    numbers: Vec<Vec<u32>>,
    /// By lookup: the wants to make next, each with the line that needs it.
    orders: Vec<Vec<(u32, u32)>>,
    refusals: HashMap<(usize, u32), Refusal>,
    /// By creation: what a reference to it stores.
    values: Ids,
    /// By creation: whether a row that was written has it.
    is_used: Vec<bool>,
    /// By field and folded value: the creation's number.
    choices: HashMap<(usize, String), u32>,
    pub counts: IndexMap<String, u64>,
}

impl<'a> Creator<'a> {
    pub fn new(facts: Facts<'a>, job: &'a Job<'a>) -> Self {
        let lookups = facts.plan.lookups.iter().zip(&facts.survey.wants);
        Self {
            facts,
            job,
            numbers: lookups
                .map(|(lookup, wants)| vec![NONE; if lookup.creates { wants.digests.len() } else { 0 }])
                .collect(),
            orders: vec![Vec::new(); facts.plan.lookups.len()],
            refusals: HashMap::new(),
            values: Ids::default(),
            is_used: Vec::new(),
            choices: HashMap::new(),
            counts: IndexMap::new(),
        }
    }

    /// Appends what a reference to the wanted record stores and returns the creation's number, or else orders it.
    #[inline]
    pub fn get(&mut self, lookup: usize, want: u32, line: u32, text: &mut String) -> Option<u32> {
        match self.numbers[lookup][want as usize] {
            NONE => {
                self.numbers[lookup][want as usize] = ORDERED;
                self.orders[lookup].push((want, line));
                None
            }
            ORDERED | REFUSED => None,
            number => {
                self.values.with(number, |value| text.push_str(value));
                Some(number)
            }
        }
    }

    pub fn refusal(&self, lookup: usize, want: u32) -> Option<&Refusal> {
        self.refusals.get(&(lookup, want))
    }

    pub fn make_ordered(&mut self, scribe: &mut Scribe<'_>) -> Result<()> {
        for (number, lookup) in self.facts.plan.lookups.iter().enumerate() {
            let (wants, lines): (Vec<u32>, Vec<u32>) =
                std::mem::take(&mut self.orders[number]).into_iter().unzip();
            let (Some(texts), false) = (&self.facts.survey.wants[number].texts, wants.is_empty()) else {
                continue;
            };
            let table = &lookup.table;
            let mut columns = lookup.by.clone();
            columns.extend((table.own && !columns.contains(&0)).then_some(0));
            let mut records = Batch::new(columns.len());
            for &want in &wants {
                // A part left absent would take the column's default, and the record not be found again.
                records.extend((0..columns.len()).map(|at| Cell::from(texts.get(want as usize, at).text())));
            }
            let inserted = scribe.insert(table, Action::Created, &columns, records, &lines)?;
            let values = match table.identity == [lookup.yields] {
                true => inserted.ids,
                false => fetch(self.job.target, table, &inserted.ids)?.project(&[lookup.yields]),
            };
            for (record, value) in accepted(wants.len(), &inserted.refused).zip(ids::texts(&values)) {
                self.numbers[number][wants[record] as usize] = self.add(&table.name, value);
            }
            for refusal in inserted.refused {
                self.numbers[number][wants[refusal.record] as usize] = REFUSED;
                self.refusals.insert((number, wants[refusal.record]), refusal);
            }
        }
        Ok(())
    }

    /// Adds the choices that drafts bring, in their first spelling. Gives `used` each draft with a creation that it has.
    pub fn make_choices(
        &mut self,
        drafts: &mut Drafts,
        is_live: &[bool],
        scribe: &mut Scribe<'_>,
        used: &mut Vec<(u32, u32)>,
    ) -> Result<()> {
        let plan = self.facts.plan;
        let (mut records, mut lines, mut scratch) = (Batch::new(5), Vec::new(), String::new());
        for (at, field) in plan.fields.iter().enumerate() {
            let column = &plan.table.columns[field.column];
            if column.kind != Kind::Choice || field.missing != Missing::Create {
                continue;
            }
            let known: std::collections::HashSet<&str> =
                column.choices.iter().map(|choice| choice.value.as_str()).collect();
            for draft in (0..drafts.rows.len()).filter(|&draft| is_live[draft]) {
                let Some(value) = drafts.cells.get(draft, at).text().filter(|value| !known.contains(value))
                else {
                    continue;
                };
                let key = (at, compare::key(Kind::Choice, value, false, &mut scratch).to_owned());
                let number = self.choices.get(&key).copied().unwrap_or_else(|| {
                    records.extend(
                        [Cell::Absent]
                            .into_iter()
                            .chain([plan.table.name.as_str(), &column.name, value, value].map(Cell::Text)),
                    );
                    lines.push(self.facts.survey.lines[drafts.rows[draft] as usize]);
                    self.add(SYS_CHOICE, value)
                });
                self.choices.insert(key, number);
                self.values.with(number, |value| drafts.cells.set(draft, at, Cell::Text(value)));
                used.push((draft as u32, number));
            }
        }
        if !records.is_empty() {
            scribe.insert(
                &self.job.target.describe(SYS_CHOICE)?,
                Action::Created,
                &[0, 1, 2, 3, 4],
                records,
                &lines,
            )?;
        }
        Ok(())
    }

    fn add(&mut self, table: &str, value: &str) -> u32 {
        *self.counts.entry(table.to_owned()).or_default() += 1;
        self.is_used.push(false);
        self.values.push(value)
    }

    #[inline]
    pub fn mark_used(&mut self, number: u32) {
        self.is_used[number as usize] = true;
    }

    /// Whether something was made only for rows that then failed.
    pub fn has_orphans(&self) -> bool {
        self.is_used.contains(&false)
    }
}
