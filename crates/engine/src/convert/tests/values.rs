//! One value at a time.

use rowlift_model::Choice;

use super::*;

#[track_caller]
fn check_kind(kind: Kind, table: &str) {
    check(&column(kind), &Style::default(), table);
}

#[test]
fn integers() {
    check_kind(
        Kind::Integer,
        "-12 → -12
        12.0 → 12
        +007 → 7
        -0 → 0
        1.2E+03 → 1200
        1 234 567 → 1234567
        (5) → -5
        5- → -5
        −5 → -5
        =1.000 → 1
        1.000 → !decimals or thousands
        12.7 → !not a whole number
        12,7 → !not a whole number
        12 kg → !text beside
        --5 → !
        (5 → !not a number
        3-4 → !not a number
        12 34 → !not a number
        9223372036854775807 → 9223372036854775807
        9223372036854775808 → !range
        1e999999999999999999999 → !exponent",
    );
    let unsigned = Column { range: Some((0, u64::MAX.into())), ..column(Kind::Integer) };
    check(&unsigned, &Style::default(), "18446744073709551615 → 18446744073709551615\n -1 → !0 to 1844");
    let inferred = Column { inferred: true, ..column(Kind::Integer) };
    check(
        &inferred,
        &Style::default(),
        "007 → !lose\n +15551234567 → !lose\n 12E3 → !lose\n =12E3 → 12000\n 0 → 0",
    );
}

#[test]
fn decimals_keep_every_digit() {
    check_kind(
        Kind::Decimal,
        "12345678901234567890123456789012345678.10 → 12345678901234567890123456789012345678.10
        1.234 → 1.234
        .5 → 0.5
        -0.00 → 0.00
        1.50E+01 → 15.0
        -1.5e-3 → -0.0015
        1'234.50 → 1234.50
        1,234 → !decimals or thousands
        13,75 → !separators
        $5 → !currency
        12% → !percentage
        NaN → !not a number
        1e-999999999 → !exponent",
    );
    let money = Column { precision: Some(5), scale: Some(2), ..column(Kind::Decimal) };
    check(
        &money,
        &Style::default(),
        "999.9 → 999.9\n 1.2300 → 1.23\n 1.235 → !2 decimal places\n 1000 → !5 digits",
    );
    let small = Column { precision: Some(2), scale: Some(4), ..column(Kind::Decimal) };
    check(&small, &Style::default(), "0.0099 → 0.0099\n 0.01 → !too large\n 0 → 0");
}

#[test]
fn number_formats_are_samples() {
    for (format, table) in [
        (
            "1.234,56",
            "1.234 → 1234\n 1.234,50 → 1234.50\n 1 234,5 → 1234.5\n =1.234 → 1.234\n 2.5 → !1.234,56",
        ),
        ("#,##0.00", "1,234 → 1234\n 12,34,567.5 → 1234567.5\n (1,234.50) → -1234.50\n 1,23 → !separators"),
        ("$1,234.56", "$1,234.50 → 1234.50\n -$5 → -5\n $-5 → -5\n ($5.00) → -5.00\n 5 → 5\n €5 → !currency"),
        ("12,5 %", "7,25% → 7.25"),
        ("1234 kg", "12 kg → 12\n 12 lb → !text beside"),
    ] {
        check(&column(Kind::Decimal), &formatted(format), table);
    }
}

#[test]
fn floats_are_shortest_and_never_rounded() {
    check_kind(
        Kind::Float,
        "1.50 → 1.5
        100.0 → 100
        0.10000000000000001 → 0.1
        0.30000000000000004 → 0.30000000000000004
        1E300 → 1e300
        0.00000012 → 1.2e-7
        9007199254740993 → !more digits
        1e400 → !range
        1e-400 → !range
        inf → !not a number",
    );
    let single = Column { precision: Some(24), ..column(Kind::Float) };
    check(
        &single,
        &Style::default(),
        "0.1 → 0.1\n 16777216 → 16777216\n 16777217 → !more digits\n 1e39 → !range",
    );
}

#[test]
fn dates() {
    check_kind(
        Kind::Date,
        "2024-02-29 → 2024-02-29
        2024/3/1 → 2024-03-01
        20240301 → 2024-03-01
        1 Mar 2024 → 2024-03-01
        Mar 1, 2024 → 2024-03-01
        Friday, March 1st, 2024 → 2024-03-01
        1. MÄRZ 2024 → 2024-03-01
        1er août 2024 → 2024-08-01
        mar. 5 de marzo de 2024 → 2024-03-05
        01-MAR-68 → 2068-03-01
        01-Mar-69 → 1969-03-01
        03/03/2024 → 2024-03-03
        2024-03-01 00:00:00.000 → 2024-03-01
        2024-03-01T00:00:00+02:00 → 2024-03-01
        0000-00-00 →
        2024-03-01 13:45 → !time of day
        Monday, 1 March 2024 → !weekday
        2023-02-29 → !no such day
        0000-01-01 → !no such day
        31/02/2024 → !no such day
        03/04/2024 → !not settled
        1 jui 2024 → !not a date
        March 2024 → !not a date
        soon → !not a date
        =45352 → !`excel`",
    );
    check(
        &column(Kind::Date),
        &zoned("Europe/Berlin"),
        "2024-03-01 → 2024-03-01\n 2024-02-29T23:00:00Z → 2024-03-01",
    );
}

#[test]
fn datetimes() {
    check_kind(
        Kind::DateTime,
        "2024-03-01T13:45:00Z → 2024-03-01 13:45:00
        2024-03-01T13:45:00.1200Z → 2024-03-01 13:45:00.12
        2024-03-01 13:45:00.000 → 2024-03-01 13:45:00
        2024-03-01 → 2024-03-01 00:00:00
        2024-03-01T10:00:00+02:00 → 2024-03-01 08:00:00
        2024-03-01 10:00:00.1200000-0530 → 2024-03-01 15:30:00.12
        2024-03-01 10:00:00+02 → 2024-03-01 08:00:00
        2024-03-01T10:00+01:00[Europe/Berlin] → 2024-03-01 09:00:00
        2024-07-01 10:00 Europe/Berlin → 2024-07-01 08:00:00
        Fri, 01 Mar 2024 13:45:00 GMT → 2024-03-01 13:45:00
        March 1, 2024 at 12:05 AM PST → 2024-03-01 08:05:00
        1 Mar 2024 12:05pm → 2024-03-01 12:05:00
        20240301134500.0Z → 2024-03-01 13:45:00
        2024-03-01 24:00 → 2024-03-02 00:00:00
        9999-12-31 23:59:59+00:00 → 9999-12-31 23:59:59
        9999-12-31 23:59:59-01:00 → !9999
        2024-03-01 13:45 AM → !no such time
        2024-03-01 23:59:60 → !no such time
        2024-03-01 09:00-17:00 → !not a date
        2024-03-01 10:00 IST → !ambiguous zone
        2024-03-01 10:00:00.1234567 → !6 decimal places",
    );
    let whole_seconds = Column { scale: Some(0), ..column(Kind::DateTime) };
    check(&whole_seconds, &Style::default(), "2024-03-01 10:00:00.5 → !0 decimal places");
}

#[test]
fn zones() {
    for (zone, table) in [
        (
            "Europe/Berlin",
            "2024-10-27 02:30 → 2024-10-27 00:30:00\n 2024-10-27 02:30 CET → 2024-10-27 01:30:00",
        ),
        ("Europe/Berlin", "2024-03-31 02:30 → !never happens\n 9999-12-31 23:59:59 → 9999-12-31 22:59:59"),
        ("Asia/Shanghai", "2024-03-01 10:00 CST → 2024-03-01 02:00:00"),
        ("America/Santiago", "2024-09-08 → 2024-09-08 04:00:00"),
        ("+05:30", "2024-03-01 10:00:00 → 2024-03-01 04:30:00\n 2024-03-01 10:00:00Z → 2024-03-01 10:00:00"),
    ] {
        check(&column(Kind::DateTime), &zoned(zone), table);
    }
    let zoneless = Column { zoneless: true, ..column(Kind::DateTime) };
    let table = "2024-03-31 02:30:00 → 2024-03-31 02:30:00\n 2024-07-01 10:00:00Z → 2024-07-01 12:00:00";
    check(&zoneless, &zoned("Europe/Berlin"), table);
}

#[test]
fn date_formats() {
    for (format, table) in [
        ("dd/MM/yyyy", "3/4/2024 → 2024-04-03 00:00:00\n 03/04/2024 1:05 PM → 2024-04-03 13:05:00"),
        (
            "dd/MM/yyyy",
            "2024-03-04 → 2024-03-04 00:00:00\n 12/25/2024 → !dd/MM/yyyy\n 03.04.2024 → !dd/MM/yyyy",
        ),
        (
            "MM-dd-yyyy hh:mm:ss",
            "03-01-2024 12:10:00 → 2024-03-01 12:10:00\n 03-01-2024 15:10:00 → 2024-03-01 15:10:00",
        ),
        ("yyyy-dd-MM", "2024-03-04 → 2024-04-03 00:00:00\n 2024-03-25 → !form\n 2024-03-04 10:00:00 → !form"),
        ("yy-MMM-dd", "24-Mar-01 → 2024-03-01 00:00:00\n 24 Mar 01 → !form"),
        ("ddMMyyHHmm", "0103241345 → 2024-03-01 13:45:00\n 103241345 → !form"),
        ("EEE MMM d HH:mm:ss z yyyy", "Fri Mar  1 13:45:00 CET 2024 → 2024-03-01 12:45:00"),
        ("yyyy年M月d日 h.mm a", "2024年3月1日 12.05 am → 2024-03-01 00:05:00"),
        (
            "excel",
            "45352.416666666664 → 2024-03-01 10:00:00\n =59 → 1900-02-28 00:00:00\n 60 → !serial\n 0 → !serial",
        ),
        (
            "unix",
            "1709300700.250 → 2024-03-01 13:45:00.25\n -1.5 → 1969-12-31 23:59:58.5\n 1709300700000 → !9999",
        ),
        ("unix_ms", "1709300700250.0 → 2024-03-01 13:45:00.25\n 2024-03-01 → 2024-03-01 00:00:00"),
    ] {
        check(&column(Kind::DateTime), &formatted(format), table);
    }
    let quoted_z =
        Style { timezone: Some("Europe/Berlin".into()), ..formatted("yyyy-MM-dd'T'HH:mm:ss.SSS'Z'") };
    check(&column(Kind::DateTime), &quoted_z, "2024-03-01T10:00:00.500Z → 2024-03-01 10:00:00.5");
}

#[test]
fn senseless_settings_are_refused() {
    for (kind, style, reason) in [
        (Kind::Date, formatted("dd/mm/yyyy"), "no month"),
        (Kind::Date, formatted("MM/yyyy"), "no day"),
        (Kind::DateTime, formatted("yyyy-MM-dd HH:MM"), "month twice"),
        (Kind::Date, formatted("%d/%m/%Y"), "strftime"),
        (Kind::Date, formatted("yyyy-MM-dd 'at"), "never closed"),
        (Kind::Time, formatted("yyyy HH:mm"), "has a year"),
        (Kind::Decimal, formatted("1,234"), "which mark"),
        (Kind::Integer, formatted("dd/MM/yyyy"), "not a number"),
        (Kind::Text, formatted("1,234.56"), "means nothing"),
        (Kind::DateTime, zoned("Europe/Berlinn"), "unknown time zone"),
    ] {
        let error = Converter::new(&column(kind), &style).unwrap_err();
        assert!(error.kind == ErrorKind::Usage && error.message.contains(reason), "{error}");
    }
}

#[test]
fn what_the_user_should_know_is_remarked_on() {
    for (kind, text, remark) in [
        (Kind::DateTime, "2024-10-27 02:30", "twice"),
        (Kind::DateTime, "0000-00-00 00:00:00", "zero date"),
        (Kind::Date, "1 Mar 24", "two-digit year"),
        (Kind::Integer, "1.23457E+15", "spreadsheet"),
    ] {
        let converter = Converter::new(&column(kind), &zoned("Europe/Berlin")).unwrap();
        assert!(converter.convert(cell(text), &mut String::new()).unwrap().remark.unwrap().contains(remark));
    }
}

#[test]
fn times_and_durations() {
    check_kind(
        Kind::Time,
        "9:05 → 09:05:00\n 12:05 AM → 00:05:00\n 13:45:00.50 → 13:45:00.5\n 838:59:59 → !\n 24:00 → !\n 10:00+02:00 → !",
    );
    check(&column(Kind::Time), &formatted("HHmm"), "1345 → 13:45:00");
    check_kind(
        Kind::Duration,
        "1500 → 1500
        1500.0 → 1500
        838:59:59 → 3020399000
        -00:00:01.5 → -1500
        1 02:00:00 → 93600000
        3 days 04:00:00 → 273600000
        1 Day 2 Hours → 93600000
        1.5h → 5400000
        P1DT30M → 88200000
        1970-01-02 03:00:00 → 97200000
        1.5 → !whole milliseconds
        1:30 → !hours or minutes
        1:75:00 → !not a duration
        1,500s → !not a duration
        1M → !not a duration
        P1M → !no fixed length
        0.0001s → !finer",
    );
    check(&column(Kind::Duration), &formatted("HH:mm"), "1:30 → 5400000");
    check(&column(Kind::Duration), &formatted("mm:ss"), "90:30 → 5430000");
}

#[test]
fn text_is_kept_as_written() {
    let short =
        Converter::new(&Column { max_length: Some(4), ..column(Kind::Text) }, &Style::default()).unwrap();
    for (text, expected) in [(" NA ", " NA "), ("éééé", "éééé"), ("00420", "!4 characters"), ("a\0", "!NUL")]
    {
        assert!(agrees(&result(&short, text), expected), "{text}");
    }
}

#[test]
fn booleans_ids_and_binary() {
    check_kind(
        Kind::Boolean,
        "TRUE → true\n Yes → true\n =1 → true\n NEIN → false\n n → false\n maybe → !\n 2 → !",
    );
    check_kind(
        Kind::Reference,
        "0123456789ABCDEF0123456789abcdef → 0123456789abcdef0123456789abcdef\n Oslo → !sys_id",
    );
    check_kind(
        Kind::Uuid,
        "{03020100-0504-0706-0809-0A0B0C0D0E0F} → 03020100-0504-0706-0809-0a0b0c0d0e0f
        030201000504070608090a0b0c0d0e0f → 03020100-0504-0706-0809-0a0b0c0d0e0f
        0302010-00504-0706-0809-0a0b0c0d0e0f → !UUID",
    );
    let bytes = Column { max_length: Some(3), ..column(Kind::Binary) };
    check(
        &bytes,
        &Style::default(),
        "YW Jj → YWJj\n YQ → YQ==\n -_8 → +/8=\n YWJjZA== → !3 bytes\n 0xAB → !hex\n a? → !base64",
    );
}

#[test]
fn choices() {
    let choices = [
        ("in_use", "In Use"),
        ("1", "Élevé"),
        ("2", "1"),
        ("mb", "Millibit"),
        ("MB", "Megabyte"),
        ("A+", ""),
    ];
    let choices = choices.map(|(value, label)| Choice { value: value.into(), label: label.into() }).to_vec();
    let column = Column { choices, ..column(Kind::Choice) };
    let table = "IN  USE → in_use\n e\u{301}levé → 1\n 1 → 1\n MB → MB\n Mb → !several\n a+ → A+\n A- → !unknown choice";
    check(&column, &Style::default(), table);
    check(&column, &Style { any_choice: true, ..Style::default() }, "In Use → in_use\n Lost → Lost");
}

#[test]
fn lists_and_json() {
    check_kind(
        Kind::List,
        r#"a, b,,c → ["a","b","c"]
        [ "a,b", 1.10, true, null ] → ["a,b","1.10","true"]
        [] →
        , →
        [["a"]] → !arrays or objects
        [a, b] → !bracket
        "Doe, J",x → !inside quotes
        ["\u0000"] → !NUL"#,
    );
    check(
        &column(Kind::List),
        &Style { delimiter: Some(";".into()), ..Style::default() },
        r#"a,b; c → ["a,b","c"]"#,
    );
    assert_eq!(list_items(&list_text(["a\"b", "é,"])), ["a\"b", "é,"]);
    check_kind(
        Kind::Json,
        r#"{ "a b": [1.10, 9007199254740993], "c": "\" \\" } → {"a b":[1.10,9007199254740993],"c":"\" \\"}
        "\\u0000" → "\\u0000"
        "\u0000" → !NUL
        {a:1} → !not valid JSON"#,
    );
}
