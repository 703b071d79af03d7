//! Whole columns, whose values are written here with `|` between them.

use super::*;

fn split(values: &str) -> Vec<&str> {
    values.split('|').collect()
}

#[test]
fn a_column_settles_its_spelling() {
    use Kind::*;
    for (kind, values, remembered, spelling, expected) in [
        (
            Date,
            "03/04/2024|25/12/2024|2024-01-02",
            None,
            Some("dd/MM/yyyy"),
            "2024-04-03|2024-12-25|2024-01-02",
        ),
        (Date, "3/4/2024|12/25/2024|soon|31/02/2024", None, Some("MM/dd/yyyy"), "2024-03-04|2024-12-25|!|!"),
        (Date, "3/4/24|12/25/24|31/02/24", None, Some("MM/dd/yy"), "2024-03-04|2024-12-25|!"),
        (Date, "2024-01-02|soon|31/02/2024", None, None, "2024-01-02|!|!"),
        (Date, "25.12.2024|26.12.2024|03/04/2024", None, Some("dd.MM.yyyy"), "2024-12-25|2024-12-26|!"),
        (Date, "03/04/2024", Some("MM/dd/yyyy"), Some("MM/dd/yyyy"), "2024-03-04"),
        (Date, "2024-03-04", Some("dd/MM/yyyy"), None, "2024-03-04"),
        (DateTime, "13.04.2024 13:45", None, Some("dd.MM.yyyy"), "2024-04-13 13:45:00"),
        (Decimal, "1.234|2,5|=1.234|12 kg", None, Some("1.234,56"), "1234|2.5|1.234|!"),
        (Decimal, "1,234|2.5", None, Some("1,234.56"), "1234|2.5"),
        (Decimal, "1.234|12,5 kg", None, None, "1.234|!"),
        (Decimal, "1.5|2.5|13,75", None, None, "1.5|2.5|!"),
        (Decimal, "1,5|2,5|3.5", None, Some("1.234,56"), "1.5|2.5|3.5"),
        (Decimal, "1.234", Some("1.234,56"), Some("1.234,56"), "1234"),
        (Decimal, "2.5|3", Some("1.234,56"), None, "2.5|3"),
        (Decimal, "1.234 €|2,50 €|0", None, Some("€1.234,56"), "1234|2.50|0"),
        (Decimal, "$5|$6", None, Some("$1234"), "5|6"),
        (Decimal, "$5|€6", None, None, "!currency|!currency"),
        (Decimal, "4|5|€6", None, None, "4|5|!currency"),
        (Integer, "1,234|12|5,000", None, Some("1,234.56"), "1234|12|5000"),
        (Integer, "1.234|1.234.567", None, Some("1.234,56"), "1234|1234567"),
        (Integer, "1|12,7|12.345", None, None, "1|!|!"),
    ] {
        let (settled, results) = import(kind, &split(values), remembered, true).unwrap();
        assert_eq!(settled.as_deref(), spelling, "{values}");
        assert!(
            results.iter().zip(split(expected)).all(|(found, expected)| agrees(found, expected)),
            "{values}: {results:?}"
        );
    }
}

#[test]
fn a_column_in_doubt_stops_the_run() {
    use Kind::*;
    let firsts: String = (1..=12).map(|month| format!("01/{month:02}/2024|")).collect();
    for (kind, values, remembered, evidence, format) in [
        (
            Date,
            "2024-01-01|03/04/2024|31/02/2024",
            None,
            "`03/04/2024` on line 3 can be read in two",
            "MM/dd/yyyy",
        ),
        (Date, "25/12/2024|26/12/2024|12/25/2024|03/04/2024", None, "`12/25/2024` on line 4", "dd/MM/yyyy"),
        (Date, &format!("{firsts}01/13/2024"), None, "`01/13/2024` on line 14 may be a typo", "dd/MM/yyyy"),
        (Date, "25/12/24", None, "two ways", "yy/MM/dd"),
        (Date, "99/12/01", None, "two-digit year", "yy/MM/dd"),
        (Date, "03/04/2024|12/25/2024", Some("dd/MM/yyyy"), "line 3 contradicts", "MM/dd/yyyy"),
        (
            Date,
            "25.12.2024|26.12.2024|27.12.2024|12/25/2024|03/04/2024",
            Some("dd/MM/yyyy"),
            "contradicts",
            "MM.dd.yyyy",
        ),
        (Date, "03.04.2024", Some("MM/dd/yyyy"), "two ways", "dd.MM.yyyy"),
        (Decimal, "1,234|12", None, "two ways", "1.234,56"),
        (Decimal, "1.234|2,5|2.5", None, "mixed", "1,234.56"),
        (Decimal, &format!("{}2,5", "1.234|".repeat(11)), None, "typo", "1,234.56"),
        (Decimal, "1.234|2.5", Some("1.234,56"), "contradicts", "1,234.56"),
        (Decimal, "€5", Some("$1234"), "another currency", "€1,234.56"),
        (Integer, "1.000|12", None, "two ways", "1.234,56"),
    ] {
        let error = import(kind, &split(values), remembered, true).unwrap_err();
        assert!(error.message.contains(evidence), "{values}: {error}");
        assert!(
            error.help.as_ref().unwrap().contains(&format!("`format: \"{format}\"`")),
            "{values}: {error}"
        );
    }
}

#[test]
fn a_partial_read_uses_a_spelling_but_never_settles_one() {
    assert!(import(Kind::Date, &["25/12/2024"], None, false).unwrap_err().message.contains("line 2 needs"));
    assert_eq!(import(Kind::Date, &["03/04/24"], Some("dd/MM/yyyy"), false).unwrap().1, ["2024-04-03"]);
    assert_eq!(import(Kind::Decimal, &["2,5"], Some("€1.234,56"), false).unwrap().1, ["2.5"]);
    assert_eq!(import(Kind::Decimal, &["2.5", "n/a"], None, false).unwrap().0, None);
}

#[test]
fn a_new_column_gets_a_type_only_if_no_value_changes() {
    use Kind::*;
    for (values, kind, expected) in [
        ("1| -20 ||=3", Integer, "1|-20|3"),
        ("1|2.50|1.5E+03|(4)", Decimal, "1|2.50|1500|-4"),
        ("1.234|2,5", Decimal, "1234|2.5"),
        ("=1.234|=5", Decimal, "1.234|5"),
        ("1,234,567|1,234", Integer, "1234567|1234"),
        ("TRUE|false", Boolean, "true|false"),
        ("3/4/2024|12/25/2024|1 Mar 2024", Date, "2024-03-04|2024-12-25|2024-03-01"),
        ("2024-03-01|2024-03-01T10:00:00+02:00", DateTime, "2024-03-01 00:00:00|2024-03-01 08:00:00"),
        ("20240301", Integer, "20240301"),
    ] {
        let (verdict, results) = profile(&split(values), None, None);
        assert_eq!((verdict.kind, verdict.doubt, results.join("|")), (kind, None, expected.to_owned()));
    }
    for values in [
        "",
        "1|01234",
        "+15551234567",
        "12E3|1",
        "12345678901234567890",
        "NO|SE",
        "A1|A2",
        "1234-5-6",
        "12 Oak St",
        "1|x",
        "10.0.0.1",
    ] {
        let (verdict, _) = profile(&split(values), None, None);
        assert_eq!((verdict.kind, verdict.doubt), (Text, None), "{values}");
    }
    let (verdict, _) = profile(&["éé", " ", "abc "], None, None);
    assert_eq!((verdict.filled, verdict.longest), (2, 4));
}

#[test]
fn a_doubt_names_the_flag_that_ends_it() {
    for (values, flag, format, expected) in [
        ("03/04/2024|05/06/2024", "--date-format", "dd/MM/yyyy", "2024-04-03|2024-06-05"),
        ("12/25/24", "--date-format", "MM/dd/yy", "2024-12-25"),
        ("1,234|12", "--number-format", "1,234.56", "1234|12"),
        ("1.234|12", "--number-format", "1.234,56", "1234|12"),
        ("1.234|12", "--number-format", "1,234.56", "1.234|12"),
        ("555 123 456", "--number-format", "1,234.56", "555123456"),
        ("1.23457E+15", "--number-format", "1,234.56", "1234570000000000"),
        ("$5.00|$1,200.00", "--number-format", "$1,234.56", "5.00|1200.00"),
        ("12 kg|3,5 kg", "--number-format", "1.234,56 kg", "12|3.5"),
    ] {
        let (verdict, _) = profile(&split(values), None, None);
        assert_eq!(verdict.kind, Kind::Text, "{values}");
        assert!(verdict.doubt.as_ref().unwrap().contains(&format!("{flag} '{format}'")), "{verdict:?}");
        let given = |name| (flag == name).then_some(format);
        assert_eq!(
            profile(&split(values), given("--date-format"), given("--number-format")).1.join("|"),
            expected
        );
    }
    for values in ["1|2|n/a", "2024-03-01|2024-03-02|soon", "1.5|2.5|3,5", "25.12.2024|26.12.2024|03/04/2024"]
    {
        let (verdict, _) = profile(&split(values), None, None);
        assert!(verdict.kind == Kind::Text && verdict.doubt.is_some(), "{values}");
    }
    assert!(Profile::new(Some("excel"), None).is_err());
}
