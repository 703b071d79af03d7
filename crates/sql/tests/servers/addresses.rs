use std::path::Path;

use rowlift_sql::{Address, Server, ServerConfig, SqlSource};

use crate::support::{address, query};

#[test]
fn urls_are_read_as_their_own_clients_read_them() {
    for (url, shown, password) in [
        ("postgresql://me:p%40ss@db:5433/hr?sslmode=require", "postgres://me@db:5433/hr", "p@ss"),
        ("postgres://me:a@b/c@[::1]/hr", "postgres://me@[::1]/hr", "a@b/c"),
        (
            "jdbc:postgresql://db/hr?user=me&password=pw&reWriteBatchedInserts=true",
            "postgres://me@db/hr",
            "pw",
        ),
        ("jdbc:mysql://db:3307/hr?user=me&password=pw&useUnicode=true", "mysql://me@db:3307/hr", "pw"),
        (
            "jdbc:sqlserver://db\\HR;databaseName=hr;user=me;password={a;b}}c};encrypt=true",
            "sqlserver://me@db\\HR/hr",
            "a;b}c",
        ),
        ("mssql://me:a;b@db:1434/hr", "sqlserver://me@db:1434/hr", "a;b"),
        ("jdbc:oracle:thin:me/pw@//db:1521/hr", "oracle://me@db:1521/hr", "pw"),
        ("jdbc:oracle:thin:me/pw@db:1521:ORCL", "oracle://me@db:1521", "pw"),
        (
            "jdbc:oracle:thin:me/pw@(DESCRIPTION=(ADDRESS=(HOST=db)(PORT=2484))(CONNECT_DATA=(SERVICE_NAME=hr)))",
            "oracle://me@db:2484/hr",
            "pw",
        ),
    ] {
        let address = address(url);
        assert_eq!((address.to_string().as_str(), address.password()), (shown, Some(password)));
        assert!(!format!("{address:?}").contains(&format!("\"{password}\"")));
    }
    assert_eq!(address("jdbc:sqlite:/a.db"), address("/a.db"));
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for url in [
        "postgres://me:hunter2?x@db/hr",
        "postgres://me:hunter2/hr",
        "postgres://me:hunter2@db/hr?sslmode=maybe",
        "db2://me:hunter2@db/hr",
        "host=db password=hunter2",
        "sqlserver://db;password={hunter2",
    ] {
        let error = Address::parse(url, Path::new("/")).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn fields_and_a_url_name_the_same_database() {
    let config = r#"{"url": "postgres://db/other", "database": "hr", "username": "me", "password": "hunter2", "tls": "off"}"#;
    let config: ServerConfig = serde_json::from_str(config).unwrap();
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(
        Address::server(Server::Postgres, &config, Path::new("/")).unwrap(),
        address("postgres://me@DB:5432/hr")
    );
    assert!(Address::server(Server::MySql, &config, Path::new("/")).is_err());
}

#[test]
fn a_filter_beside_since_is_warned_of() {
    let warnings = |text| SqlSource { since: Some("at".into()), ..query(text) }.warnings().len();
    assert_eq!(warnings("SELECT * FROM person\nWHERE active"), 1);
    assert_eq!(warnings("SELECT 'where', \"where\", somewhere FROM person -- where"), 0);
    assert!(query("SELECT * FROM person WHERE active").warnings().is_empty());
    let keys: Vec<_> = SqlSource { look_back: Some("soon".into()), ..SqlSource::default() }
        .check()
        .into_iter()
        .map(|(key, _)| key)
        .collect();
    assert_eq!(keys, ["connection", "look_back", "look_back"]);
}
