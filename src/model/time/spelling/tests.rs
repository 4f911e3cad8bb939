use super::super::Zone;
use super::*;

fn read(text: &str) -> Result<String, InvalidTime> {
    let time = WrittenTime::parse(text, DateOrder::MonthFirst)?;
    Zone::default()
        .locate(time)
        .map(|moment| moment.to_string())
}

#[test]
fn the_usual_spellings_of_a_day_agree() {
    for text in [
        "2024-01-05",
        "2024/1/5",
        "20240105",
        "Jan 5 2024",
        "january 5, 2024",
        "5 Jan 2024",
        "01/05/2024",
        "1/5/24",
        "5-Jan-24",
        "Friday, January 5, 2024",
        "Fri Jan 05 2024",
    ] {
        assert_eq!(read(text).as_deref(), Ok("2024-01-05"), "{text}");
    }
}

#[test]
fn the_usual_spellings_of_an_instant_agree() {
    for text in [
        "2024-01-30T13:00:00",
        "2024-01-30 13:00",
        "2024-01-30 13:00:00.250 UTC",
        "2024-01-30T15:00:00+02:00",
        "2024-01-30T15:00:00 02:00",
        "2024-01-30 08:00:00 -0500",
        "2024-01-30 14:00:00+01",
        "20240130T130000Z",
        "Tue, 30 Jan 2024 13:00:00 GMT",
        "1/30/2024 1:00 PM",
        "1/30/2024, 1:00:00\u{202f}PM",
        "Tue Jan 30 2024 13:00:00 GMT+0000 (Coordinated Universal Time)",
        "Tue Jan 30 2024 14:00:00 GMT+0100 (Mitteleuropäische Normalzeit)",
        "Tue Jan 30 2024 18:30:00 GMT 0530 (India Standard Time)",
        "Tue Jan 30 2024 07:00:00 GMT-0600 (CST)",
        "Tue Jan 30 2024 05:00:00 GMT-0800",
        "Tue Jan 30 13:00:00 UTC 2024",
        "Tue Jan 30 14:00:00 CET 2024",
        "Tue Jan 30 08:00:00 EST 2024",
        "Tue Jan 30 16:00:00 GMT+03:00 2024",
        "Tue Jan 30 16:00:00 GMT 03:00 2024",
        "Tue Jan 30 13:00:00 2024",
        "2024-01-30T14:00+01:00[Europe/Stockholm]",
        "2024-01-30T13:00:00.123456Z[UTC]",
        "1706619600",
        "1706619600.5",
        "1706619600123",
        "1706619600123456",
        "1706619600123456789",
        "202401301300",
        "20240130130000",
    ] {
        assert_eq!(read(text).as_deref(), Ok("2024-01-30T13:00:00Z"), "{text}");
    }
}

#[test]
fn a_date_settles_the_order_only_when_one_reading_is_impossible() {
    assert_eq!(
        DateOrder::clue("31.01.2024 10:00"),
        OrderClue::Only(DateOrder::DayFirst)
    );
    assert_eq!(
        DateOrder::clue("1/31/2024"),
        OrderClue::Only(DateOrder::MonthFirst)
    );
    for text in ["01/02/2024", "24/01/05"] {
        assert_eq!(DateOrder::clue(text), OrderClue::Ambiguous, "{text}");
    }
    for text in ["02/02/2024", "2024-01-02", "5-Jan-24", "45321.5"] {
        assert_eq!(DateOrder::clue(text), OrderClue::Indifferent, "{text}");
    }
}

#[test]
fn a_spreadsheets_serial_number_is_a_day_or_a_clock_time() {
    let parse = |text| WrittenTime::parse(text, DateOrder::MonthFirst).ok();
    assert_eq!(WrittenTime::from_serial(45_321.0), parse("2024-01-30"));
    assert_eq!(
        WrittenTime::from_serial(45_321.541_666_67),
        parse("2024-01-30 13:00")
    );
    assert_eq!(WrittenTime::from_serial(12.0), None);
}

#[test]
fn nonsense_is_refused() {
    for text in [
        "",
        "garbage",
        "2024-02-30",
        "2024-01-30 25:00",
        "12",
        "2024-01-30x",
        "30/01/2024",
    ] {
        assert_eq!(read(text), Err(InvalidTime::Unreadable), "{text}");
    }
    for text in [
        "2024-01-30T14:00[Europe/Oslo]",
        "2024-01-30 14:00 (CET)",
        "Wed Jan 30 13:00:00 UTC 2024",
    ] {
        assert_eq!(read(text), Err(InvalidTime::Unreadable), "{text}");
    }
    assert_eq!(read("9999-01-01"), Err(InvalidTime::OutOfRange));
    assert_eq!(read("1960-01-01T00:00:00Z"), Err(InvalidTime::OutOfRange));
}
