//! Files whose rows are totals: so many participants, of whom so many converted.

use foldhash::HashSet;

use super::alternatives::{arm_of, arm_of_table, control_first, sounds_like_total};
use super::batch::Row;
use super::checks::{note_on_names, notes_on_times, refuse_sums};
use super::columns::Columns;
use super::filter::Selector;
use super::formats::InputFile;
use super::layout::{Alternatives, Layout};
use super::message::{BadCell, too_many_rows, unreadable};
use super::notation::{Currencies, Notation};
use super::parts::{self, Part};
use super::reading::{refusal, takes};
use super::settings::{FileKpis, unknown_kpi};
use crate::analysis::population::Daily;
use crate::analysis::totals::{KpiTotals, Totals};
use crate::model::definition::Definition;
use crate::model::fact::Arm;
use crate::model::name::{AlternativeName, KpiName};
use crate::model::time::{Moment, Zone};
use crate::model::{Invalid, require};
use crate::stats::moments::Moments;

/// Counts that rise on so many days in a row, in every alternative, have been added up already.
const RISING_DAYS: usize = 6;

/// The flags of `analyze` for a file of totals.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Totals", about = None, long_about = None)]
pub struct TotalsColumns {
    /// Each row is a total of this many participants. A --kpi column then counts those who converted
    #[arg(long, value_name = "COL")]
    pub participants: Option<String>,
    /// The mean of a KPI's value over a row's participants
    #[arg(long, value_name = "KPI=COL", requires = "participants")]
    pub mean: Vec<String>,
    /// The sample variance that goes with a --mean
    #[arg(long, value_name = "KPI=COL", requires = "mean")]
    pub variance: Vec<String>,
    /// Its standard deviation, in place of --variance
    #[arg(long, value_name = "KPI=COL", requires = "mean")]
    pub stddev: Vec<String>,
}

/// A file's totals by day. An [`Arm`] here is a place in `alternatives`.
#[derive(Default)]
pub struct FileTotals {
    alternatives: Vec<AlternativeName>,
    participants: Daily<u64>,
    kpis: Vec<KpiTotals>,
    /// What was read without fault, but may not be what the file's author meant.
    pub notes: Vec<String>,
}

/// The wanted columns of one KPI.
struct KpiColumns {
    name: KpiName,
    converters: Option<usize>,
    value: Option<ValueColumns>,
}

#[derive(Clone, Copy)]
struct ValueColumns {
    mean: usize,
    spread: usize,
    /// The spread is a standard deviation, and no variance.
    is_stddev: bool,
}

/// Refuses the options that need a row for each participant.
fn check_options(columns: &Columns) -> Result<(), Invalid> {
    let given = [
        ("client", columns.client.is_some()),
        ("event", columns.event.is_some()),
        ("ratio", !columns.ratio.is_empty()),
        ("present", !columns.present.is_empty()),
        ("empty", !columns.empty.is_empty()),
        ("attribute", !columns.attribute.is_empty()),
        ("pre", !columns.pre.is_empty()),
        ("quantile", !columns.quantile.is_empty()),
        ("cap", !columns.cap.is_empty()),
        ("max_value", !columns.max_value.is_empty()),
        ("window", !columns.window.is_empty()),
    ];
    let detail = "needs a row for each participant, and --participants says that rows are totals";
    given
        .into_iter()
        .try_for_each(|(option, is_given)| require(!is_given, option, detail))
}

fn kpi_columns(layout: &mut Layout, own: &TotalsColumns) -> Result<Vec<KpiColumns>, Invalid> {
    let counted = layout.kpis.drain(..).map(|kpi| KpiColumns {
        name: kpi.name,
        converters: Some(kpi.column),
        value: None,
    });
    let mut kpis: Vec<_> = counted.collect();
    let means: Vec<(KpiName, usize)> = layout.want_named("mean", &own.mean)?;
    let mut spreads = Vec::new();
    for (option, given) in [("variance", &own.variance), ("stddev", &own.stddev)] {
        for (name, column) in layout.want_named::<KpiName>(option, given)? {
            let names: Vec<_> = means.iter().map(|(name, _)| name.clone()).collect();
            if !names.contains(&name) {
                return Err(unknown_kpi(option, &name, &names));
            }
            spreads.push((name, column, option == "stddev"));
        }
    }
    for (name, mean) in means {
        let mut own = spreads.iter().filter(|(other, ..)| *other == name);
        let (Some(&(_, spread, is_stddev)), None) = (own.next(), own.next()) else {
            return Err(Invalid::new(
                "mean",
                format!("\"{name}\" needs either --variance {name}=COL or --stddev {name}=COL"),
            ));
        };
        layout.numeric.extend([mean, spread]);
        let value = Some(ValueColumns {
            mean,
            spread,
            is_stddev,
        });
        match kpis.iter_mut().find(|kpi| kpi.name == name) {
            Some(kpi) => kpi.value = value,
            None => kpis.push(KpiColumns {
                name,
                converters: None,
                value,
            }),
        }
    }
    Ok(kpis)
}

/// Reads the files as one, where `participants` names the column that counts each row's.
pub fn read_totals(
    files: &[InputFile],
    columns: &Columns,
    participants: &str,
    own: &TotalsColumns,
    zone: &Zone,
) -> Result<FileTotals, Invalid> {
    check_options(columns)?;
    let mut layout = Layout::new(columns)?;
    let participants = layout.want("participants", participants);
    layout.numeric.push(participants);
    let kpis = kpi_columns(&mut layout, own)?;
    let mut reader = TotalsReader::new(&layout, participants, &kpis);
    let mut selector = Selector::new(&layout, columns);
    let mut currencies = Currencies::default();
    let looks_for_copies = columns.duplicates.is_none();
    let mut seen = HashSet::default();
    for mut part in parts::open(files, columns, &layout)? {
        let label = part.also_scan(0);
        let own_arm = arm_of_table(&mut reader.totals.alternatives, &part)?;
        let mut notation = Notation::new(&part, &layout, columns, zone, &mut currencies);
        part.table.read(part.scan(true), |batch| {
            for row in batch.rows() {
                if !takes(&mut selector, &part, &layout, row)? {
                    continue;
                }
                let fault = |detail| Err(part.table.fault(row, &part.table.names()[0], detail));
                if sounds_like_total(&row.cell(label).text()) {
                    return fault("this row adds up others; remove it");
                }
                if looks_for_copies && !seen.insert((own_arm, row.fingerprint())) {
                    return fault(
                        "this row is an exact copy of an earlier one; add --duplicates drop or --duplicates keep",
                    );
                }
                reader
                    .take(&part, own_arm, &mut notation, row)
                    .map_err(|bad| refusal(&part, &layout, row, bad))?;
            }
            if reader.arms.len() > super::limits::ROWS {
                return Err(too_many_rows());
            }
            Ok(())
        })?;
        notation.finish()?;
    }
    let notes = selector.finish(reader.arms.len())?;
    reader.finish(notes)
}

struct TotalsReader<'a> {
    layout: &'a Layout,
    participants: usize,
    kpis: &'a [KpiColumns],
    totals: FileTotals,
    /// By row.
    arms: Vec<Option<u8>>,
    moments: Vec<Moment>,
    /// For each KPI, the participants of the rows where it is empty.
    unmeasured: Vec<u64>,
    unassigned: u64,
}

fn count(notation: &mut Notation, row: Row, column: usize) -> Result<Option<u64>, BadCell> {
    match notation.number(row, column)? {
        Some(number) if number < 0.0 || number.fract() != 0.0 => Err(BadCell(
            column,
            "is no count of participants; an amount or a rate needs --mean with --variance or --stddev"
                .into(),
        )),
        number => Ok(number.map(|number| number as u64)),
    }
}

/// So many that they cannot be people, and few enough to add up without overflow.
const MOST_PARTICIPANTS: u64 = 100_000_000_000;

impl KpiColumns {
    /// `None` if the KPI is empty in this row.
    fn read(
        &self,
        notation: &mut Notation,
        row: Row,
        participants: u64,
    ) -> Result<Option<Totals>, BadCell> {
        let mut totals = Totals {
            participants,
            ..Totals::default()
        };
        if let Some(column) = self.converters {
            totals.converters = count(notation, row, column)?;
            match totals.converters {
                None => return Ok(None),
                Some(converters) if converters > participants => {
                    return Err(BadCell(
                        column,
                        format!(
                            "is more than the row's {participants} participants, so it counts no converters; \
                             an amount needs --mean with --variance or --stddev"
                        ),
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(columns) = self.value {
            let Some(mean) = notation.number(row, columns.mean)? else {
                return Ok(None);
            };
            // One participant has no variance.
            let spread = notation
                .number(row, columns.spread)?
                .or((participants <= 1).then_some(0.0))
                .filter(|&spread| spread >= 0.0)
                .ok_or_else(|| BadCell(columns.spread, "must be 0 or more beside a mean".into()))?;
            let variance = if columns.is_stddev {
                spread * spread
            } else {
                spread
            };
            totals.value = Some(Moments::from_variance(participants, mean, variance));
        }
        Ok(Some(totals))
    }
}

impl<'a> TotalsReader<'a> {
    fn new(layout: &'a Layout, participants: usize, kpis: &'a [KpiColumns]) -> Self {
        let empty = kpis.iter().map(|kpi| KpiTotals {
            name: kpi.name.clone(),
            daily: Daily::default(),
        });
        Self {
            layout,
            participants,
            kpis,
            totals: FileTotals {
                kpis: empty.collect(),
                ..FileTotals::default()
            },
            arms: Vec::new(),
            moments: Vec::new(),
            unmeasured: vec![0; kpis.len()],
            unassigned: 0,
        }
    }

    fn take(
        &mut self,
        part: &Part,
        own_arm: Option<u8>,
        notation: &mut Notation,
        row: Row,
    ) -> Result<(), BadCell> {
        let arm = match self.layout.alternative {
            Some(Alternatives::Column(column)) => {
                arm_of(&mut self.totals.alternatives, row.cell(column))
                    .map_err(|detail| BadCell(column, detail))?
            }
            _ => own_arm,
        };
        self.arms.push(arm);
        let participants = count(notation, row, self.participants)?;
        if participants > Some(MOST_PARTICIPANTS) {
            let detail = "is too many participants; is this the right column?";
            return Err(BadCell(self.participants, detail.into()));
        }
        let Some(arm) = arm else {
            self.unassigned += participants.unwrap_or(0);
            return Ok(());
        };
        let Some(participants) = participants else {
            let mut figures = self.layout.numeric.iter();
            if figures.all(|&column| row.cell(column).is_missing()) {
                return Ok(());
            }
            let detail = "gives no count, though the row has other figures";
            return Err(BadCell(self.participants, detail.into()));
        };
        let moment = match part.time {
            Some(column) => notation.moment(row, column)?,
            None => Moment::UNDATED,
        };
        if !self.layout.times.is_empty() {
            self.moments.push(moment);
        }
        let key = (moment.day(), Arm(arm));
        for (at, kpi) in self.kpis.iter().enumerate() {
            match kpi.read(notation, row, participants)? {
                Some(_) if participants == 0 => {}
                Some(own) => {
                    let daily = &mut self.totals.kpis[at].daily;
                    daily.entry(key).or_default().merge(&own);
                }
                None => self.unmeasured[at] += participants,
            }
        }
        if participants > 0 {
            *self.totals.participants.entry(key).or_default() += participants;
        }
        Ok(())
    }

    fn finish(self, mut notes: Vec<String>) -> Result<FileTotals, Invalid> {
        let mut totals = self.totals;
        if self.arms.is_empty() {
            return Err(unreadable("the file has a header, but no rows"));
        }
        refuse_sums(&totals.alternatives, &self.arms)?;
        if self.unassigned > 0 {
            notes.push(format!(
                "Participants left out for having no alternative: {}.",
                self.unassigned
            ));
        }
        for (kpi, participants) in totals.kpis.iter().zip(self.unmeasured) {
            if participants > 0 {
                notes.push(format!(
                    "Participants left out of {}, as it is empty in their rows: {participants}.",
                    kpi.name
                ));
            }
        }
        if totals.only_rise() {
            notes.push(
                "Every alternative has more participants each day than the day before. If each row includes \
                 the earlier ones, these results are wrong: keep only the last day, with --where."
                    .into(),
            );
        }
        notes.extend(notes_on_times(&self.moments));
        let names: Vec<&str> = totals.alternatives.iter().map(|name| &**name).collect();
        notes.extend(note_on_names("alternatives", &names));
        totals.notes = notes;
        Ok(totals)
    }
}

impl FileTotals {
    fn only_rise(&self) -> bool {
        let mut days: Vec<_> = self.participants.iter().collect();
        days.sort_by_key(|&(&(day, arm), _)| (arm, day));
        let mut arms = days.chunk_by(|this, next| this.0.1 == next.0.1);
        !days.is_empty()
            && arms.all(|own| own.len() >= RISING_DAYS && own.is_sorted_by(|a, b| a.1 < b.1))
    }

    pub fn control_first(&self, control: Option<&str>) -> Result<Vec<AlternativeName>, Invalid> {
        control_first(&self.alternatives, control)
    }

    pub fn file_kpis(&self) -> FileKpis {
        FileKpis {
            names: self.kpis.iter().map(|kpi| kpi.name.clone()).collect(),
            ..FileKpis::default()
        }
    }

    /// The participants and the KPIs, by the arms of a definition that has the file's alternatives.
    pub fn in_order_of(self, definition: &Definition) -> (Daily<u64>, Vec<KpiTotals>) {
        fn renumbered<T>(daily: Daily<T>, arms: &[Arm]) -> Daily<T> {
            let entries = daily.into_iter();
            entries
                .map(|((day, arm), value)| ((day, arms[arm.index()]), value))
                .collect()
        }
        let names = self.alternatives.iter();
        let arms: Vec<Arm> = names.filter_map(|name| definition.arm(name)).collect();
        let kpis = self.kpis.into_iter().map(|kpi| KpiTotals {
            name: kpi.name,
            daily: renumbered(kpi.daily, &arms),
        });
        (renumbered(self.participants, &arms), kpis.collect())
    }
}
