#!/bin/sh
# job-sqlite3.sh CSV DB_PATH: the whole job of employees.yaml in hand-written SQL:
# checked types, a case-insensitive key, created and forward references, row outcomes, before-images.
exec sqlite3 -bail "$2" <<SQL
PRAGMA temp_store = memory; PRAGMA cache_size = -131072;
.import --csv --schema temp "$1" stage
BEGIN;
CREATE TABLE IF NOT EXISTS department (id integer PRIMARY KEY, name text COLLATE NOCASE UNIQUE);
CREATE TABLE IF NOT EXISTS location (id integer PRIMARY KEY, name text COLLATE NOCASE UNIQUE);
CREATE TABLE IF NOT EXISTS employee (id integer PRIMARY KEY, number text COLLATE NOCASE UNIQUE, user_name text,
  first_name text, last_name text, email text, phone text, title text, department int, location int, manager int,
  status text, active int, hired_on text, last_login text, salary real, notes text);
CREATE TABLE IF NOT EXISTS outcome (run int, src_row int, id int, state text, why text);
CREATE TABLE IF NOT EXISTS before_image AS SELECT *, 0 AS run FROM employee LIMIT 0;
CREATE TEMP TABLE this AS SELECT coalesce(max(run), 0) + 1 AS run, (SELECT coalesce(max(id), 0) FROM employee) AS base FROM outcome;
CREATE TEMP TABLE bad (src_row integer PRIMARY KEY, why text);
INSERT INTO bad SELECT * FROM (SELECT rowid, CASE
  WHEN number = '' THEN 'empty key'
  WHEN rowid NOT IN (SELECT max(rowid) FROM stage GROUP BY lower(number)) THEN 'key repeated by a later row'
  WHEN date(hired_on, '+0 days') IS NOT hired_on THEN 'bad hired_on: ' || hired_on
  WHEN datetime(last_login, '+0 days') IS NOT last_login THEN 'bad last_login: ' || last_login
  WHEN status NOT IN ('employed', 'on_leave', 'contractor') THEN 'bad choice: ' || status
  WHEN active NOT IN ('true', 'false') THEN 'bad boolean'
  WHEN salary GLOB '*[^0-9.]*' THEN 'bad decimal' END AS why FROM stage) WHERE why IS NOT NULL;
CREATE TEMP VIEW good AS SELECT rowid AS src_row, * FROM stage WHERE rowid NOT IN (SELECT src_row FROM bad);
INSERT OR IGNORE INTO department (name) SELECT DISTINCT department FROM good WHERE department <> '';
INSERT OR IGNORE INTO location (name) SELECT DISTINCT location FROM good WHERE location <> '';
CREATE TEMP TABLE person (number text COLLATE NOCASE PRIMARY KEY, id int) WITHOUT ROWID;
INSERT INTO person SELECT number, id FROM employee ORDER BY number;
INSERT OR IGNORE INTO person SELECT number, base + src_row FROM good, this;
CREATE TEMP TABLE plan AS SELECT *, CASE WHEN id NOT IN (SELECT id FROM employee) THEN 'inserted'
  WHEN (user_name, first_name, last_name, email, phone, title, d, l, m, status, a, hired_on, last_login, s, notes) IS
    (SELECT user_name, first_name, last_name, email, phone, title, department, location, manager, status, active,
       hired_on, last_login, salary, notes FROM employee e WHERE e.id = n.id) THEN 'unchanged' ELSE 'updated' END AS state
  FROM (SELECT src_row, p.id, g.number, user_name, first_name, last_name, email, phone, title, d.id AS d, l.id AS l, m.id AS m,
    status, active = 'true' AS a, hired_on, last_login, CAST(salary AS real) AS s, notes
    FROM good g JOIN person p ON p.number = g.number LEFT JOIN department d ON d.name = g.department
    LEFT JOIN location l ON l.name = g.location LEFT JOIN person m ON m.number = g.manager) n;
INSERT INTO outcome SELECT run, src_row, id, state, NULL FROM plan, this UNION ALL SELECT run, src_row, NULL, 'rejected', why FROM bad, this;
INSERT INTO before_image SELECT e.*, run FROM plan JOIN employee e USING (id), this WHERE state = 'updated';
REPLACE INTO employee SELECT id, number, user_name, first_name, last_name, email, phone, title, d, l, m, status, a,
  hired_on, last_login, s, notes FROM plan WHERE state <> 'unchanged';
SELECT state, count(*) FROM outcome WHERE run = (SELECT run FROM this) GROUP BY 1;
COMMIT;
SQL
