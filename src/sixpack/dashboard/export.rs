//! Sixpack's CSV export: three tables, a blank line apart.

use crate::ingest::text::guard;
use crate::service::reports::Tally;

pub fn csv(tally: &Tally) -> Vec<u8> {
    let definition = &tally.experiment.definition;
    let name = |arm| guard(definition.alternative(arm)).into_owned();
    let details = definition.arms().flat_map(|arm| {
        tally.series.iter().map(move |(period, counts)| {
            let counts = counts[arm.index()];
            vec![
                period.to_string(),
                name(arm),
                format!("{}.0", counts.participants),
                format!("{}.0", counts.converters),
            ]
        })
    });
    let has_winner = if definition.winner.is_some() {
        "True"
    } else {
        "False"
    };
    let total = tally.total();
    let summary = vec![
        total.participants.to_string(),
        total.converters.to_string(),
        has_winner.into(),
        guard(&definition.description).into(),
    ];
    let alternatives = definition.arms().zip(&tally.totals).map(|(arm, counts)| {
        vec![
            name(arm),
            counts.participants.to_string(),
            counts.converters.to_string(),
        ]
    });
    [
        table(
            "Alternative Details",
            &["date", "alternative", "participants", "conversions"],
            details,
        ),
        table(
            &format!("\"{}\" Summary", definition.name),
            &[
                "total participants",
                "total_conversions",
                "has_winner",
                "description",
            ],
            [summary],
        ),
        table(
            "Alternative Summary",
            &["name", "participant_count", "completed_count"],
            alternatives,
        ),
    ]
    .join(&b"\r\n"[..])
}

fn table(title: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::WriterBuilder::new()
        .flexible(true)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    let written = writer
        .write_record([&*guard(title)])
        .and(writer.write_record(header))
        .and(
            rows.into_iter()
                .try_for_each(|row| writer.write_record(row)),
        );
    written
        .ok()
        .and(writer.into_inner().ok())
        .expect("a vector takes any write")
}
