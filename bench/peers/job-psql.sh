#!/bin/sh
# job-psql.sh CSV URL: the whole job of employees.yaml in hand-written SQL. A bad date fails
# the whole load here, which spares this peer PostgreSQL 15's slow way of catching cast errors.
exec psql -XqAt1 -v ON_ERROR_STOP=1 "$2" -f - <<SQL
SET client_min_messages = warning; SET work_mem = '256MB'; SET temp_buffers = '1GB';
CREATE TABLE IF NOT EXISTS department (id serial PRIMARY KEY, name text);
CREATE TABLE IF NOT EXISTS location (id serial PRIMARY KEY, name text);
CREATE SEQUENCE IF NOT EXISTS employee_id CACHE 1000;
CREATE TABLE IF NOT EXISTS employee (id bigint PRIMARY KEY, number text, user_name text, first_name text, last_name text,
  email text, phone text, title text, department int, location int, manager bigint, status text, active bool,
  hired_on date, last_login timestamp, salary numeric, notes text);
CREATE UNIQUE INDEX IF NOT EXISTS employee_key ON employee (lower(number));
CREATE TABLE IF NOT EXISTS outcome (run int, src_row bigint, id bigint, state text, why text);
CREATE TABLE IF NOT EXISTS before_image (LIKE employee, run int);
SELECT coalesce(max(run), 0) + 1 AS run FROM outcome \gset
CREATE TEMP TABLE stage (number text, user_name text, first_name text, last_name text, email text, phone text, title text,
  department text, location text, manager text, status text, active bool, hired_on date, last_login timestamp,
  salary numeric, notes text, src_row bigserial);
\copy stage (number, user_name, first_name, last_name, email, phone, title, department, location, manager, status, active, hired_on, last_login, salary, notes) FROM '$1' CSV HEADER
ANALYZE stage, employee;
CREATE TEMP TABLE person AS SELECT k.key, k.src_row, coalesce(e.id, nextval('employee_id')) AS id
  FROM (SELECT lower(number) AS key, max(src_row) AS src_row FROM stage
        WHERE number IS NOT NULL AND status IN ('employed', 'on_leave', 'contractor') GROUP BY 1) k
  LEFT JOIN employee e ON lower(e.number) = k.key;
INSERT INTO department (name) SELECT min(department) FROM stage GROUP BY lower(department)
  HAVING lower(department) <> ALL (SELECT lower(name) FROM department);
INSERT INTO location (name) SELECT min(location) FROM stage GROUP BY lower(location)
  HAVING lower(location) <> ALL (SELECT lower(name) FROM location);
ANALYZE person, department, location;
CREATE TEMP TABLE plan AS SELECT src_row, (n).id,
  CASE WHEN e.id IS NULL THEN 'inserted' WHEN n IS DISTINCT FROM e THEN 'updated' ELSE 'unchanged' END AS state,
  CASE WHEN n IS DISTINCT FROM e THEN n END AS n
  FROM (SELECT src_row, p.id, ROW(p.id, g.number, user_name, first_name, last_name, email, phone, title, d.id, l.id, m.id,
          status, active, hired_on, last_login, salary, notes)::employee AS n
    FROM stage g JOIN person p USING (src_row) LEFT JOIN department d ON lower(d.name) = lower(g.department)
    LEFT JOIN location l ON lower(l.name) = lower(g.location)
    LEFT JOIN (SELECT key, id FROM person) m ON m.key = lower(g.manager) OFFSET 0) s
  LEFT JOIN employee e USING (id);
INSERT INTO outcome SELECT :run, src_row, id, state, NULL FROM plan UNION ALL
  SELECT :run, src_row, NULL, 'rejected', 'bad key or choice' FROM stage s WHERE NOT EXISTS (SELECT FROM person p WHERE p.src_row = s.src_row);
INSERT INTO before_image SELECT e.*, :run FROM plan JOIN employee e USING (id) WHERE state = 'updated';
DELETE FROM employee WHERE id IN (SELECT id FROM plan WHERE state = 'updated');
INSERT INTO employee SELECT (n).* FROM plan WHERE state <> 'unchanged';
SELECT state, count(*) FROM outcome WHERE run = :run GROUP BY 1;
SQL
