//! What the targets in `fuzz/` run, one function for each parser.
//!
//! No input may panic, and whatever a parser accepts must survive being stored and read back.

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::facts::block::{Attributes, Packer, unpack};
use crate::facts::journal::events;
use crate::facts::log;
use crate::facts::log::journal::Sorted;
use crate::facts::log::survey::Survey;
use crate::facts::manifest::{Collection, Partition};
use crate::ingest::{self, Columns, Destination, InputFile};
use crate::model::definition::Definition;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Fact, KpiId};
use crate::model::time::{DateOrder, Day, Timestamp, WrittenTime, Zone};
use crate::rollup::fold::{Delta, Rollups};
use crate::service::backups::file::Frames;
use crate::service::backups::saved::next_entry;
use crate::service::tracking::Policy;
use crate::web::query::Query;
use crate::web::tracking::params::{conversion, participation};

/// Its clocks move by half an hour.
static ZONE: LazyLock<Zone> = LazyLock::new(|| "Australia/Lord_Howe".parse().unwrap());

static EXPERIMENT: LazyLock<Experiment> = LazyLock::new(|| {
    let mut experiment = experiment(["a", "b", "c"].map(|name| name.parse().unwrap()).into());
    for name in ["one", "two"] {
        experiment.observed.add_kpi(&name.parse().unwrap()).unwrap();
        experiment
            .observed
            .add_attribute(&name.parse().unwrap())
            .unwrap();
    }
    experiment
});

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy {
    enabled: true,
    public_may_create: true,
    ignores_everyone: false,
    robots: "bot".parse().unwrap(),
    ignored: vec!["10.0.0.0/8".parse().unwrap()],
    timezone: ZONE.clone(),
    timeout: Duration::ZERO,
});

fn experiment(alternatives: Vec<crate::model::name::AlternativeName>) -> Experiment {
    let definition = Definition::new("x".parse().unwrap(), alternatives, ZONE.clone());
    Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0))
}

fn assert_storable(experiment: &Experiment, mut facts: Vec<Fact>) {
    let mut packer = Packer::default();
    for fact in &facts {
        packer.push(fact);
    }
    let mut read = Vec::new();
    for block in packer.finish() {
        unpack(
            experiment,
            block.partition,
            &block.bytes,
            Attributes::Read,
            |fact| read.push(fact.clone()),
        )
        .unwrap();
    }
    facts.sort_by_key(Partition::of);
    assert_eq!(read, facts);
}

/// A query string, and the same bytes as a date.
pub fn request(bytes: &[u8]) {
    let query = Query::new(bytes);
    drop((
        participation(&query, &POLICY, true),
        conversion(&query, true),
    ));
    drop((query.slice(), query.period()));

    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    DateOrder::clue(text);
    for order in [DateOrder::MonthFirst, DateOrder::DayFirst] {
        let locate =
            |text: &str| WrittenTime::parse(text, order).and_then(|time| ZONE.locate(time));
        if let Ok(moment) = locate(text) {
            assert_eq!(locate(&moment.to_string()), Ok(moment));
        }
    }
}

/// A file with one-letter columns, read as a table and as a log.
pub fn rows(bytes: &[u8]) {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, bytes).unwrap();
    let column = |name: &str| Some(name.to_owned());
    let table = Columns {
        alternative: column("a"),
        time: vec!["t".into()],
        kpi: vec!["v".into()],
        attribute: vec!["c".into()],
        ..Columns::default()
    };
    let log = Columns {
        client: column("c"),
        kpi: Vec::new(),
        event: column("e"),
        value: column("v"),
        exposure: column("seen"),
        event_id: column("i"),
        pre: vec!["buy=p".into()],
        ..table.clone()
    };
    let files = [InputFile::new(String::new(), saved.reopen().unwrap()).unwrap()];
    let destination = Destination {
        zone: ZONE.clone(),
        ..Destination::default()
    };
    if let Ok(tables) = ingest::preview(&files, None) {
        ingest::suggest(&tables, true);
    }
    for columns in [table, log] {
        let Ok(sheet) = ingest::read(&files, &columns, &destination, |_| {}) else {
            continue;
        };
        let Ok(alternatives) = sheet.control_first(None) else {
            continue;
        };
        let mut experiment = experiment(alternatives);
        let Ok(numbering) = sheet.number(&experiment.definition, &mut experiment.observed) else {
            continue;
        };
        let mut facts = Vec::new();
        sheet.facts(&numbering, Some, |fact| facts.push(fact.clone()));
        assert_storable(&experiment, facts);
    }
}

/// A block of each collection.
pub fn facts(bytes: &[u8]) {
    use Collection::{Conversions, Corrections, Exclusions, Participations};
    for collection in [
        Participations,
        Exclusions,
        Conversions(KpiId(1)),
        Corrections,
    ] {
        let partition = Partition {
            collection,
            day: Day::from_number(20_000),
        };
        let mut facts = Vec::new();
        let skipped = unpack(&EXPERIMENT, partition, bytes, Attributes::Skip, |_| {});
        if unpack(&EXPERIMENT, partition, bytes, Attributes::Read, |fact| {
            facts.push(fact.clone())
        })
        .is_ok()
        {
            assert_eq!(skipped, Ok(()));
            assert_storable(&EXPERIMENT, facts);
        }
    }
}

/// One entry, through a fold.
pub fn journal(bytes: &[u8]) {
    log_entry(bytes);
    let Ok(events) = events(&EXPERIMENT, &[bytes.into()]) else {
        return;
    };
    let mut delta = Delta::default();
    for event in &events {
        delta.add(event);
    }
    delta.fold(Rollups::default());
    assert_storable(&EXPERIMENT, events.into_iter().map(Fact::from).collect());
}

/// A backup, with its checksum put right so that the fuzzer gets past it.
pub fn backup(bytes: &[u8]) {
    drop(Frames::open(Cursor::new(bytes)));
    let unsealed = &bytes[..bytes.len().saturating_sub(32)];
    let Ok(mut frames) = Frames::open(Cursor::new([unsealed, &Sha256::digest(unsealed)].concat()))
    else {
        return;
    };
    while let Ok(Some(_)) = next_entry(&mut frames) {}
}

/// A journal entry of the event log, whose rows must come back from their blocks as they were listed.
fn log_entry(bytes: &[u8]) {
    let Ok(sorted) = Sorted::new(&[bytes.into()], usize::MAX) else {
        return;
    };
    for (partition, loose) in &sorted.partitions {
        let mut survey = Survey::default();
        let read = loose.pieces.iter().try_for_each(|rows| {
            let unpacked = log::block::unpack(&log::block::pack(rows));
            assert_eq!(unpacked.as_ref(), Ok(rows));
            survey.add(partition, rows)
        });
        // A fold does not read properties' values.
        assert!(read.is_err() || survey.outline == loose.outline);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    /// The contents of the files in one of the repository's folders.
    fn files_in(folder: &str) -> Vec<Vec<u8>> {
        let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let files: Vec<_> = entries
            .map(|entry| fs::read(entry.unwrap().path()).unwrap())
            .collect();
        assert!(!files.is_empty(), "{folder} is empty");
        files
    }

    #[test]
    fn every_target_accepts_or_refuses_every_seed() {
        for seed in [files_in("fuzz/seeds/request"), files_in("fuzz/seeds/rows")].concat() {
            for target in [
                super::request,
                super::rows,
                super::facts,
                super::journal,
                super::backup,
            ] {
                target(&seed);
            }
        }
    }
}
