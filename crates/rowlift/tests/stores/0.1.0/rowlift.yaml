# An HR export, imported into three tables of the embedded store:
#   rowlift run                                  the first day
#   rowlift run --file people-day2.csv --dry-run what the second day would change
tables:
  department:
    columns: { name: text }
  site:
    columns: { name: text }
  person:
    columns:
      number: text
      name: { type: text, required: true, max_length: 100 }
      email: { type: text, unique: true }
      department: { type: reference, table: department }
      site: { type: reference, table: site }
      manager: { type: reference, table: person }
      status: { type: choice, choices: { employed: Employed, on_leave: On leave, contractor: Contractor } }
      remote: boolean
      hired_on: date
      salary: decimal

flows:
  people:
    source:
      file: { path: people.csv }
    maps:
      - table: person
        coalesce: [number] # a row updates the record with its number, or makes one
        automap: true # `Hired on` goes to hired_on, and so on
        fields:
          number: Employee no
          department: { from: Department, missing: create }
          site: { from: Site, missing: create }
          manager.number: Manager # may be on a later row
