//! What holds for any input.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const KINDS: [Kind; 13] = {
    use Kind::*;
    [Integer, Decimal, Float, Boolean, Date, DateTime, Time, Duration, Reference, List, Json, Uuid, Binary]
};
const NUMBER_LIKE: &str =
    "[-+(=$−]?[0-9]{0,4}([., '][0-9]{3}){0,2}([.,][0-9]{0,4})?([eE][-+]?[0-9]{1,3})?[-)%€]?";
const DATE_LIKE: &str = "(20[0-9]{2}|[0-3]?[0-9])[-/. ](0?[1-9]|1[0-4]|Mar|mär)[-/. ](20[0-9]{2}|[0-3]?[0-9])\
                         ([T ][0-2][0-9]:[0-6][0-9](:[0-5][0-9](\\.[0-9]{1,8})?)?( PM|Z|[-+]0[0-9]:30| CET)?)?";

fn value() -> impl Strategy<Value = String> {
    prop_oneof![NUMBER_LIKE, DATE_LIKE, "[-0-9:., PTdhms\\[\\]\"é]{1,12}", "\\PC{1,12}"]
}

fn borrowed(values: &[String]) -> Vec<&str> {
    values.iter().map(String::as_str).collect()
}

/// A re-saved column gives the clean one's values, or else a stop or a doubt.
fn check_resaved(kind: Kind, clean: &[String], resaved: &[String]) {
    if let Ok((_, results)) = import(kind, &borrowed(resaved), None, true) {
        assert_eq!(results, clean, "{resaved:?}");
    }
    let (verdict, results) = profile(&borrowed(resaved), None, None);
    assert!(verdict.doubt.is_some() || results == clean, "{resaved:?} gave {results:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn canonical_text_converts_to_itself(values in prop::collection::vec(value(), 8)) {
        for kind in KINDS {
            let converter = Converter::new(&column(kind), &Style::default()).unwrap();
            for canonical in values.iter().map(|value| result(&converter, value)) {
                if !canonical.is_empty() && !canonical.starts_with('!') {
                    prop_assert_eq!(result(&converter, &canonical), canonical);
                }
            }
        }
    }

    #[test]
    fn no_format_panics(format in "[yMdHhmsSaEz'#0., /é$]{0,12}|excel|unix|unix_ms", value in value()) {
        for converter in KINDS.iter().filter_map(|&kind| Converter::new(&column(kind), &formatted(&format)).ok()) {
            result(&converter, &value);
        }
    }

    #[test]
    fn a_verdict_takes_every_value(
        values in prop_oneof![prop::collection::vec(NUMBER_LIKE, 1..4), prop::collection::vec(DATE_LIKE, 1..4)],
        date_format in select(&[None, None, Some("dd/MM/yyyy"), Some("yyyy-dd-MM"), Some("yy.MM.dd")][..]),
        number_format in select(&[None, None, Some("1.234,56"), Some("$1,234.56"), Some("12%")][..]),
    ) {
        profile(&borrowed(&values), date_format, number_format);
    }

    #[test]
    fn resaved_dates_keep_their_values(
        days in prop::collection::vec((1950..2050_i16, 1..=12_i8, 1..=28_i8), 1..6),
        form in select(&["%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%-d %b %Y", "%A, %B %-d, %Y"][..]),
    ) {
        let written = |form: &str| -> Vec<String> {
            days.iter().map(|&(year, month, day)| jiff::civil::date(year, month, day).strftime(form).to_string()).collect()
        };
        check_resaved(Kind::Date, &written("%Y-%m-%d"), &written(form));
    }

    #[test]
    fn resaved_numbers_keep_their_values(
        clean in prop::collection::vec("-?[1-9][0-9]{0,7}\\.[0-9]{1,4}", 1..6),
        (thousands, point) in select(&[(",", "."), (".", ","), ("", ","), ("\u{a0}", ","), ("'", ".")][..]),
    ) {
        let resave = |number: &String| {
            let (whole, fraction) = number.split_once('.').unwrap();
            let grouped = rowlift_model::names::grouped(whole.parse::<i64>().unwrap().unsigned_abs());
            let sign = if whole.starts_with('-') { "−" } else { "" };
            format!("{sign}{}{point}{fraction}", grouped.replace(',', thousands))
        };
        check_resaved(Kind::Decimal, &clean, &clean.iter().map(resave).collect::<Vec<_>>());
    }
}
