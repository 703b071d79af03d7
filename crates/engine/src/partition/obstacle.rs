//! What can be told of splitting a flow from its maps alone.

use rowlift_model::{Kind, Missing};
use rowlift_script::glide::Mentions;

use crate::plan::{Field, Input, Lookup, Plan};
use crate::shape::{Operation, Shape};
use crate::spelling;

impl Plan {
    pub(super) fn writes(&self, table: &str) -> bool {
        self.written_tables().any(|written| written.name.eq_ignore_ascii_case(table))
    }

    pub(super) fn creates_choices(&self, field: &Field) -> bool {
        field.lookup.is_none()
            && field.missing == Missing::Create
            && self.table.columns[field.column].kind == Kind::Choice
    }

    /// The fields in which two keys' rows may compete for a value.
    pub(super) fn contested_fields(&self) -> impl Iterator<Item = &Field> {
        let distinct = self.distinct_fields();
        let is_of_the_id = |field: &Field| self.table.identity.contains(&field.column);
        // Then rows with the same id have the same key.
        let is_keyed_by_id = self.keys().all(is_of_the_id);
        let is_contested = move |&(at, field): &(usize, &Field)| {
            distinct.contains(&at) || (is_of_the_id(field) && !(field.is_key && is_keyed_by_id))
        };
        self.fields.iter().enumerate().filter(is_contested).map(|(_, field)| field)
    }

    /// The fields through which one key's rows may affect another's.
    fn tangling_fields(&self) -> impl Iterator<Item = &Field> {
        let is_tangling = |field: &&Field| {
            field.lookup.is_some_and(|lookup| self.writes(&self.lookups[lookup].table.name))
                || self.creates_choices(field)
                || (!field.is_key && self.lookups.iter().any(|it| it.in_set && it.by.contains(&field.column)))
        };
        self.fields.iter().filter(is_tangling).chain(self.contested_fields())
    }

    /// The tables that its `lookup` operations read.
    fn looked_up(&self) -> impl Iterator<Item = &str> {
        let operations = self.shape.iter().flat_map(|shape| &shape.steps).flat_map(|step| &step.ops);
        operations.filter_map(|op| if let Operation::Lookup(it) = op { Some(&*it.table) } else { None })
    }
}

impl Shape {
    /// Whether its value is known only once the row's scripts have run.
    fn decides(&self, input: &Input) -> bool {
        self.changes_source
            || input.is_set_by_scripts
            || self.steps.iter().any(|step| !step.is_pure && input.source() == Some(step.column))
    }
}

/// Why these maps of one database cannot be split, if they cannot. `mentions` are of their scripts.
pub fn obstacle(plans: &[Plan], mentions: &Mentions) -> Option<String> {
    const WRITES: [&str; 5] = ["insert", "update", "deleteRecord", "updateMultiple", "deleteMultiple"];
    if WRITES.iter().any(|method| mentions.calls(method)) {
        return Some("its scripts write records themselves, which other rows' scripts may read".into());
    }
    for (at, plan) in plans.iter().enumerate() {
        let others = plans.iter().enumerate().filter(|(other, _)| *other != at).map(|(_, other)| other);
        let mut used = plan.lookups.iter().map(|lookup| &lookup.table).chain([&plan.table]);
        if let Some(table) = used.find(|table| others.clone().any(|other| other.writes(&table.name))) {
            return Some(format!("`{}` uses `{}`, which another of its maps writes", plan.name, table.name));
        }
        let is_quoted =
            |name: &&str| ['\'', '"', '`'].iter().any(|q| mentions.names(&format!("{q}{name}{q}")));
        let named = plan.written_tables().map(|table| table.name.as_str()).filter(is_quoted);
        let looked_up = plan.looked_up().filter(|table| plans.iter().any(|plan| plan.writes(table)));
        if let Some(table) = named.chain(looked_up).next() {
            return Some(format!("its scripts or operations read `{table}`, which other rows write"));
        }
    }
    plans.iter().find_map(|plan| Some(format!("`{}` {}", plan.name, of_map(plan)?)))
}

fn of_map(plan: &Plan) -> Option<String> {
    let name = |field: &Field| &plan.table.columns[field.column].name;
    let is_in_set = |field: &Field| field.lookup.is_some_and(|lookup| plan.lookups[lookup].in_set);
    let refers_to_itself = plan.fields.iter().any(is_in_set);
    let is_found_otherwise = |made: &&Lookup| {
        let overlaps = |by: &[usize]| by != made.by && by.iter().any(|column| made.by.contains(column));
        made.creates && plan.lookups.iter().any(|it| it.table.name == made.table.name && overlaps(&it.by))
    };
    Some(match () {
        () if plan.identity.is_some() => "has `identity`, which weighs all rows against each other".into(),
        () if !plan.ranks.is_empty() => "writes columns that are under `ranks`".into(),
        () if plan.table.identity.is_empty() => "writes a table that has no primary key".into(),
        () if let Some(column) = plan.table.columns.iter().find(|column| column.auto_number.is_some()) => {
            format!("numbers `{}` in the order of the rows", column.name)
        }
        () if let Some(made) = plan.lookups.iter().find(is_found_otherwise) => {
            format!("creates records of `{}` that another of its references could find", made.table.name)
        }
        () if plan.keys().any(is_in_set) => "has a key that refers to its own table".into(),
        () if refers_to_itself && plan.table.own && !plan.mints_ids() => {
            "states `sys_id`, by which other rows may refer to a record".into()
        }
        () if let Some(field) = plan.contested_fields().find(|field| field.lookup.is_some()) => {
            format!("writes `{}`, a reference that must be unique", name(field))
        }
        () => {
            let shape = plan.shape.as_deref()?;
            let is_scripted = |field: &&Field| field.inputs.iter().any(|input| shape.decides(input));
            let is_set = |field: &Field| field.inputs.iter().any(|input| input.is_set_by_scripts);
            match () {
                () if shape.is_nested() => {
                    "reads the items of an array, whose keys differ within a row".into()
                }
                () if !shape.scripts.on_start.is_empty() || !shape.scripts.on_complete.is_empty() => {
                    "has `on_start` or `on_complete`, which run once for all rows".into()
                }
                () if shape.steps.iter().any(|step| step.is_decisive && !step.is_pure) => {
                    "has a key or `where` that only a script or lookup can tell".into()
                }
                () if let Some(field) = plan.tangling_fields().find(is_scripted) => {
                    format!(
                        "lets a script or lookup decide `{}`, on which other rows may depend",
                        name(field)
                    )
                }
                () if refers_to_itself && plan.fields.iter().any(is_set) => {
                    "has scripts that set `target`, and rows that may refer to each other".into()
                }
                () => return None,
            }
        }
    })
}

/// Whether its scripts could stop the run, or do what no partition may, in a way that only running them shows.
pub fn needs_trial(plan: &Plan, mentions: &Mentions) -> bool {
    let Some(shape) = plan.shape.as_deref().filter(|shape| shape.is_scripted()) else { return false };
    let is_spelled_late = |&(field, part): &(usize, usize)| shape.decides(&plan.fields[field].inputs[part]);
    let has_events = !shape.scripts.on_before.is_empty() || !shape.scripts.on_after.is_empty();
    spelling::open_inputs(plan).iter().any(is_spelled_late)
        || (has_events && mentions.names("error"))
        || ["GlideRecord", "GlideAggregate", "getRefRecord"].iter().any(|reader| mentions.names(reader))
        || (mentions.names("target") && plan.lookups.iter().any(|lookup| plan.writes(&lookup.table.name)))
}
