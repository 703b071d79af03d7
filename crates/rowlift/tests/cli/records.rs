//! Single records, running numbers and attachments, below the server and on both stores.

use rowlift_model::{Cell, ErrorKind, Result};
use rowlift_project::{Project, Settings};
use rowlift_runner::{Attachment, Fields, Runner};
use std::sync::Arc;

use crate::support::{Engine, Folder, dump, open};

const PROJECT: &str = "
timezone: Europe/Oslo
tables:
  team:
    columns: { name: { type: text, unique: true } }
  ticket:
    display: number
    columns:
      number: { type: text, auto_number: INC }
      title: { type: text, required: true }
      state: { choices: { 1: New, 2: In Progress }, default: 1 }
      due: datetime
      team: { table: team }
      watchers: { type: list, table: team }
      parent: { table: ticket }
flows:
  tickets:
    source: { file: { path: in.csv, batch_size: 1 } }
    maps: [{ table: ticket, coalesce: [title] }]
";

struct Desk {
    folder: Folder,
    url: String,
}

impl Desk {
    fn new(engine: Engine) -> Self {
        let folder = Folder::new();
        let desk = Self { url: engine.scratch(&folder), folder };
        desk.folder.write("rowlift.yaml", format!("store: '{}'{PROJECT}", desk.url));
        desk.runner().declare_all().unwrap();
        desk
    }

    fn runner(&self) -> Runner {
        let settings = Settings { project: Some(self.folder.path("rowlift.yaml")), ..Settings::default() };
        let mut runner = Runner::open(Arc::new(Project::load(&settings).unwrap()), Arc::default()).unwrap();
        runner.user = "ada".into();
        runner
    }

    fn tickets(&self, columns: &str) -> Vec<String> {
        dump(&open(&self.url, true), "ticket", columns)
    }
}

/// Takes `name=value` pairs with `&` between.
fn with<T>(pairs: &str, work: impl FnOnce(Fields<'_>) -> T) -> T {
    let values = pairs.split('&').filter_map(|pair| pair.split_once('='));
    let values: Vec<_> = values.map(|(name, value)| (name, Cell::Text(value))).collect();
    work(Fields { values: &values, is_local: false, readable: &|_| true })
}

fn insert(runner: &Runner, table: &str, pairs: &str) -> Result<String> {
    with(pairs, |fields| runner.insert_record(table, fields))
}

fn writes_meet_the_checks_of_an_import(engine: Engine) {
    let desk = Desk::new(engine);
    let runner = desk.runner();
    let ops = insert(&runner, "team", "name=Ops").unwrap();
    let id = insert(&runner, "ticket", "title=Jam&team= ops&due=2031-03-09T17:05:00&watchers=Ops").unwrap();
    assert_eq!(
        desk.tickets("number state due team watchers sys_created_by sys_mod_count"),
        [format!("INC0000001|1|2031-03-09 17:05:00|{ops}|[\"{ops}\"]|ada|0")]
    );
    for (table, pairs, part) in [
        ("team", "name=OPS", "must be unique"),
        ("ticket", "", "`title` is required"),
        ("ticket", "title=x&state=9", "field `state`"),
        ("ticket", "title=x&due=03/04/2031", "field `due`"),
        ("ticket", "title=x&team=Nobody", "no record of `team`"),
        ("ticket", "title=x&titel=y", "no column `titel`"),
        ("ticket", "title=x&sys_id=7", "32 hexadecimal"),
        ("ticket", &format!("title=x&sys_id={id}"), "already"),
        ("sys_import_set", "name=x", "read-only"),
        ("rowlift_memory", "name=x", "read-only"),
    ] {
        let error = insert(&runner, table, pairs).unwrap_err();
        assert!(error.message.contains(part), "{pairs}: {error}");
    }
    let hidden = with("title=x&team=Ops", |fields| {
        runner.insert_record("ticket", Fields { readable: &|table| table == "ticket", ..fields })
    });
    assert!(hidden.unwrap_err().message.contains("not a sys_id"));

    let update = |pairs: &str| with(pairs, |fields| runner.update_record("ticket", &id, fields));
    for _ in 0..2 {
        assert_eq!(update(&format!("state=in progress&team=&sys_mod_count=9&parent={id}")), Ok(true));
    }
    assert!(update("title= ").unwrap_err().message.contains("required"));
    assert!(update(&format!("sys_id={ops}")).unwrap_err().message.contains("never changes"));
    assert_eq!(with("title=x", |fields| runner.update_record("ticket", &ops, fields)), Ok(false));
    with("due=2031-03-09 17:05:00", |fields| {
        runner.update_record("ticket", &id, Fields { is_local: true, ..fields })
    })
    .unwrap();
    assert_eq!(desk.tickets("title state team due sys_mod_count"), ["Jam|2||2031-03-09 16:05:00|2"]);

    let file = Attachment { file_name: "a.txt", content_type: "text/plain", data: b"\0abc" };
    let attachment = runner.attach("team", &ops, file).unwrap().unwrap();
    let kept = runner.delete_record("team", &ops, &|_| true).unwrap_err();
    assert!(kept.kind == ErrorKind::Refused && kept.message.contains("ticket.watchers"), "{kept}");
    assert_eq!(runner.attachment_data(&attachment).unwrap().unwrap(), file.data);
    assert_eq!(runner.delete_record("ticket", &id, &|_| true), Ok(true));
    assert_eq!(runner.delete_record("ticket", &id, &|_| true), Ok(false));
    assert_eq!(runner.delete_record("team", &ops, &|_| true), Ok(true));
    assert_eq!(runner.attachment_data(&attachment), Ok(None));
}

fn numbers_are_never_given_twice(engine: Engine) {
    let desk = Desk::new(engine);
    desk.folder.write("in.csv", "title,number\na,\nb,INC0000001\nc,\n").run("run").exits(0);
    desk.folder.write("in.csv", "title,state\na,1\nd,1\n").run("run").exits(0);
    desk.folder.run("undo 2").exits(0);
    let runner = desk.runner();
    let e = insert(&runner, "ticket", "title=e").unwrap();
    open(&desk.url, true).run("INSERT INTO ticket (title, number) VALUES ('f', 'inc0000006')").unwrap();
    insert(&runner, "ticket", "title=g").unwrap();
    assert_eq!(
        desk.tickets("title number"),
        ["a|INC0000002", "b|INC0000001", "c|INC0000003", "e|INC0000005", "f|inc0000006", "g|INC0000007"]
    );
    std::thread::scope(|scope| {
        for _ in 0..4 {
            let runner = desk.runner();
            scope.spawn(move || (0..5).for_each(|_| _ = insert(&runner, "ticket", "title=t").unwrap()));
        }
    });
    let numbers: Vec<String> = (8..28).map(|number| format!("t|INC{number:07}")).collect();
    assert_eq!(desk.tickets("title number")[6..], numbers);

    // Undo would take a record from under its attachment.
    let a = desk.tickets("title sys_id")[0].replace("a|", "");
    let file = Attachment { file_name: "a.txt", content_type: "text/plain", data: b"" };
    runner.attach("ticket", &a, file).unwrap().unwrap();
    assert_eq!(runner.attach("team", &e, file), Ok(None));
    desk.folder.run("undo 1").exits(1).says(&["sys_attachment"]);
}

#[test]
fn writes_meet_the_checks_of_an_import_on_sqlite() {
    writes_meet_the_checks_of_an_import(Engine::Sqlite);
}

#[test]
fn writes_meet_the_checks_of_an_import_on_postgres() {
    writes_meet_the_checks_of_an_import(Engine::Postgres);
}

#[test]
fn numbers_are_never_given_twice_on_sqlite() {
    numbers_are_never_given_twice(Engine::Sqlite);
}

#[test]
fn numbers_are_never_given_twice_on_postgres() {
    numbers_are_never_given_twice(Engine::Postgres);
}
