//! What a table holds: from the dictionary where the account may read it, and otherwise from some records.

use indexmap::{IndexMap, IndexSet};
use rowlift_model::{Choice, Column, Kind, Reference, Referrer, STAMPS, SYS_CHOICE, SYS_ID, Table};
use rowlift_query::{Condition, Operator, Query};

use super::Row;
use super::instance::{Call, Instance, Trouble};
use super::pages::{Listing, Page};
use super::terms::check_table_name;
use super::values::field;

const TABLES: &str = "sys_db_object";
const FIELDS: &str = "sys_dictionary";

fn among(field: &str, values: &[String]) -> Query {
    Query::default().and(Condition::new(field, Operator::In, values))
}

fn is(row: &Row, name: &str) -> bool {
    field(row, name) == "true"
}

fn is_live(row: &&Row) -> bool {
    !field(row, "element").is_empty() && field(row, "active") != "false"
}

fn referring(table: &str) -> Option<Reference> {
    check_table_name(table).ok().map(|()| Reference { table: table.into(), column: SYS_ID.into() })
}

fn column(row: &Row) -> Column {
    let native = field(row, "internal_type");
    let reference =
        referring(field(row, "reference")).filter(|_| matches!(native, "reference" | "glide_list"));
    let kind = match native {
        "integer" | "longint" => Kind::Integer,
        "decimal" | "currency" | "percent_complete" => Kind::Decimal,
        "float" => Kind::Float,
        "boolean" => Kind::Boolean,
        "glide_date" => Kind::Date,
        "glide_date_time" | "due_date" => Kind::DateTime,
        "glide_duration" => Kind::Duration,
        "reference" if reference.is_some() => Kind::Reference,
        "glide_list" => Kind::List,
        _ => Kind::Text,
    };
    // A longer text is kept in a column that has no such limit.
    let is_enforced = |most: &usize| native == "string" && (1..=255).contains(most);
    Column {
        reference,
        unique: is(row, "unique"),
        max_length: field(row, "max_length").parse().ok().filter(is_enforced),
        range: (native == "integer").then_some((i32::MIN.into(), i32::MAX.into())),
        scale: (kind == Kind::DateTime).then_some(0),
        // These never read back as they were written, so each run would write them again.
        generated: is(row, "virtual") || native.starts_with("journal") || native.starts_with("password"),
        native: native.into(),
        ..Column::new(field(row, "element"), kind)
    }
}

/// With `sys_id` first, and in the order in which the engine creates a choice.
pub(super) fn table(name: &str, columns: impl IntoIterator<Item = Column>, display: Option<&str>) -> Table {
    let id = Column { max_length: Some(32), ..Column::new(SYS_ID, Kind::Text) };
    let mut columns: IndexMap<String, Column> = columns.into_iter().map(|it| (it.name.clone(), it)).collect();
    let leading: &[&str] = if name == SYS_CHOICE { &["name", "element", "value", "label"] } else { &[] };
    let leading = leading.iter().map(|&name| Column::new(name, Kind::Text));
    for column in leading.rev().chain([id]) {
        columns.shift_insert(0, column.name.clone(), column);
    }
    for column in columns.values_mut() {
        column.generated |= STAMPS.contains(&column.name.as_str()) || column.name == "sys_tags";
        // Business rules may fill in anything, and a map is not expected to name most of a table's fields.
        column.has_default = true;
    }
    let display =
        display.into_iter().chain(["name", "u_name", "number"]).find(|&name| columns.contains_key(name));
    let (display, columns) = (display.map(str::to_owned), columns.into_values().collect());
    Table { name: name.into(), columns, identity: vec![0], display, remote: true, ..Table::default() }
}

impl Instance {
    /// None if the account may not see all of them.
    fn schema_rows(&self, table: &str, query: Query) -> Result<Option<Vec<Row>>, Trouble> {
        match Listing::new(self, table, query, Vec::new()).all() {
            Ok((rows, gaps)) => Ok((gaps.hidden == 0).then_some(rows)),
            Err(trouble) if trouble.is_denial() => Ok(None),
            Err(trouble) => Err(trouble),
        }
    }

    /// The table and those that it extends, itself first. Inherited fields are listed only where they are defined.
    fn lineage(&self, table: &str) -> Result<Option<Vec<String>>, Trouble> {
        let (mut names, mut key) = (IndexSet::new(), ("name", table.to_owned()));
        loop {
            let rows = self.schema_rows(TABLES, Query::default().and(Condition::equals(key.0, &key.1)))?;
            let Some(row) = rows.iter().flatten().find(|row| field(row, key.0) == key.1) else {
                return Ok(None);
            };
            if !names.insert(field(row, "name").to_owned()) || field(row, "super_class").is_empty() {
                return Ok(Some(Vec::from_iter(names)));
            }
            key = (SYS_ID, field(row, "super_class").to_owned());
        }
    }

    /// None if the account may not read the dictionary, or that has no such table.
    pub(super) fn dictionary(&self, name: &str) -> Result<Option<Table>, Trouble> {
        let Some(lineage) = self.lineage(name)? else { return Ok(None) };
        let Some(rows) = self.schema_rows(FIELDS, among("name", &lineage))? else { return Ok(None) };
        // From the root down, so that what a table says of itself comes last.
        let of_lineage = |rows: &[Row]| -> Vec<Row> {
            let of_table = |table| rows.iter().filter(move |row| field(row, "name") == table);
            lineage.iter().rev().flat_map(|table| of_table(table.as_str())).filter(is_live).cloned().collect()
        };
        let rows = of_lineage(&rows);
        if rows.is_empty() {
            return Ok(None);
        }
        // With 2, the choices are only suggestions.
        let has_choices =
            |row: &Row| field(row, "internal_type") == "choice" || matches!(field(row, "choice"), "1" | "3");
        let mut choices = match rows.iter().any(has_choices) {
            true => of_lineage(&self.schema_rows(SYS_CHOICE, among("name", &lineage))?.unwrap_or_default()),
            false => Vec::new(),
        };
        choices.retain(|choice| !is(choice, "inactive"));
        let described = |row: &Row| {
            let mut column = column(row);
            let listed =
                choices.iter().filter(|choice| has_choices(row) && field(choice, "element") == column.name);
            let owner = listed.clone().next_back().map(|choice| field(choice, "name"));
            let mut own: Vec<&Row> = listed.filter(|choice| Some(field(choice, "name")) == owner).collect();
            own.sort_by_key(|choice| field(choice, "language") == "en");
            let labels: IndexMap<&str, &str> =
                own.iter().map(|it| (field(it, "value"), field(it, "label"))).collect();
            if !labels.is_empty() && matches!(column.kind, Kind::Text | Kind::Integer) {
                let choice =
                    |(value, label): (&str, &str)| Choice { value: value.into(), label: label.into() };
                (column.kind, column.choices) = (Kind::Choice, labels.into_iter().map(choice).collect());
            }
            column
        };
        let display = rows.iter().rfind(|row| is(row, "display")).map(|row| field(row, "element"));
        Ok(Some(table(name, rows.iter().map(described), display)))
    }

    /// Text throughout, but for the references, which show by their links. `sought` are fields that matter, which
    /// are looked for further if the first records have them empty. None if no record shows.
    pub(super) fn sampled(&self, name: &str, sought: &[String]) -> Result<Option<Table>, Trouble> {
        const SAMPLE: &str = "50";
        let list = |query: &str, fields: &str, limit: &str| {
            let parameters = [("sysparm_query", query), ("sysparm_fields", fields), ("sysparm_limit", limit)];
            Call::get(&format!("/api/now/table/{name}"), &parameters)
        };
        let mut rows = Page::of(self.call(&list("", "", SAMPLE))?, "result")?.rows;
        let is_blank = |name: &&String| {
            rows.iter().any(|row| row.contains_key(*name))
                && rows.iter().all(|row| field(row, name).is_empty())
        };
        let further: Vec<Call> = sought
            .iter()
            .filter(is_blank)
            .map(|name| list(&format!("{name}ISNOTEMPTY"), name, "5"))
            .collect();
        for called in self.calls(&further) {
            rows.extend(Page::of(called?, "result")?.rows);
        }
        let mut columns = IndexMap::<&str, Column>::new();
        for (name, value) in rows.iter().flatten() {
            let column = columns.entry(name).or_insert_with(|| Column::new(name, Kind::Text));
            if let Some(to) = value["link"].as_str().and_then(|link| referring(link.rsplit('/').nth(1)?)) {
                (column.kind, column.reference) = (Kind::Reference, Some(to));
            }
        }
        Ok((!rows.is_empty()).then(|| table(name, columns.into_values(), None)))
    }

    /// Some names like this one, if the account may list tables.
    pub(super) fn table_names(&self, like: &str) -> Vec<String> {
        let part = |start: usize| like.get(start..(start + 4).min(like.len())).unwrap_or(like);
        let near = [0, like.len().saturating_sub(4)]
            .map(|start| Condition::new("name", Operator::Like, [part(start)]));
        let listing = Listing::new(self, TABLES, Query::default().and_any(near), vec!["name".into()]);
        let rows = listing.first(2000).map(|page| page.rows).unwrap_or_default();
        rows.iter().map(|row| field(row, "name").to_owned()).filter(|name| !name.is_empty()).collect()
    }

    /// The fields that refer to a table, and are filled in on some record that the account may count. Thousands
    /// may refer to one table, most of them unused.
    pub(super) fn referrers(&self, table: &str) -> Result<Vec<Referrer>, Trouble> {
        let Some(lineage) = self.lineage(table)? else { return Ok(Vec::new()) };
        let rows = self.schema_rows(FIELDS, among("reference", &lineage))?.unwrap_or_default();
        let refers = |row: &&Row| column(row).reference.is_some_and(|to| lineage.contains(&to.table));
        let pairs =
            rows.iter().filter(is_live).filter(refers).map(|row| (field(row, "name"), field(row, "element")));
        let pairs: Vec<_> = pairs.filter(|(table, _)| check_table_name(table).is_ok()).collect();
        let count = |&(table, element): &(&str, &str)| {
            let query = Query::default().and(Condition::filled(element));
            Listing::new(self, table, Query::default(), vec![SYS_ID.into()]).call(&query, 1, 0)
        };
        let mut referrers = Vec::new();
        for (&(table, element), called) in
            pairs.iter().zip(self.calls(&pairs.iter().map(count).collect::<Result<Vec<_>, _>>()?))
        {
            match called.and_then(|answer| Page::of(answer, "result")) {
                Ok(page) if page.matches() > 0 => referrers.push(referrer(table, element)),
                Err(trouble) if !trouble.is_denial() => return Err(trouble),
                _ => {}
            }
        }
        Ok(referrers)
    }
}

pub(super) fn referrer(table: &str, field: &str) -> Referrer {
    Referrer { table: table.into(), columns: vec![(field.into(), SYS_ID.into())] }
}
