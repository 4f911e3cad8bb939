//! The options that a preview's names and values suggest. They are shown to a person, and never applied unseen.

use super::alternatives::sounds_like_control;
use super::cell::Cell;
use super::header::{alike, folded};
use super::misreads::{COUNT_NAMES, IdKind, day_of, id_kind};
use super::preview::{ColumnKind, ColumnPreview, FEW_VALUES, TablePreview};
use super::totals::counts_no_people;
use crate::model::name::KpiName;
use crate::model::time::WrittenTime;

const MOST_KPIS: usize = 4;
const ALTERNATIVES: [&str; 10] = [
    "alternative",
    "variant",
    "variation",
    "arm",
    "group",
    "treatment",
    "version",
    "bucket",
    "condition",
    "cell",
];
const CONTROLS: [&str; 8] = ["a", "0", "false", "no", "old", "off", "default", "none"];
const EXPERIMENTS: [&str; 5] = [
    "experiment",
    "experimentname",
    "experimentid",
    "test",
    "testname",
];
const EVENTS: [&str; 4] = ["event", "eventname", "eventtype", "action"];
const EXPOSURES: [&str; 5] = [
    "expos",
    "assign",
    "enrol",
    "experimentview",
    "experimentstart",
];
const TIMES: [&str; 5] = ["day", "date", "time", "timestamp", "datetime"];
const VALUES: [&str; 4] = ["value", "amount", "revenue", "price"];
const OUTCOMES: [&str; 12] = [
    "conver",
    "purchas",
    "bought",
    "order",
    "revenue",
    "click",
    "sign",
    "paid",
    "spen",
    "amount",
    "retention",
    "sale",
];

/// An option, spelled as the API's parameter, and its value.
pub type Suggested = (&'static str, String);

impl ColumnPreview {
    fn is_called(&self, names: &[&str]) -> bool {
        names.iter().any(|name| alike(&self.name, name))
    }

    fn mentions(&self, words: &[&str]) -> bool {
        // A word begins after a separator or at a capital, so `conversion` does not mention `version`.
        let mut previous = ' ';
        self.name.char_indices().any(|(at, letter)| {
            let begins =
                !previous.is_alphabetic() || previous.is_lowercase() && letter.is_uppercase();
            previous = letter;
            let rest = self.name[at..].to_lowercase();
            begins && words.iter().any(|word| rest.starts_with(word))
        })
    }

    fn is_figure(&self) -> bool {
        matches!(self.kind, ColumnKind::YesNo | ColumnKind::Number) && id_kind(&self.name).is_none()
    }

    /// A column of dates with blanks is more likely something that only some did, unless its name says otherwise.
    fn is_time(&self) -> bool {
        let is_date = |value: &String| {
            let serial = value.parse().ok().and_then(WrittenTime::from_serial);
            serial.is_some() || day_of(Cell::Text(value)).is_some()
        };
        (self.kind == ColumnKind::Date && !self.has_blanks)
            || (self.is_called(&TIMES) && self.values.iter().any(is_date))
    }

    /// A name that a KPI or an attribute may have, as near to the column's as the rule for names allows.
    pub fn label(&self) -> String {
        let name = self.name.replace([':', '/', '{', '}', '='], " ");
        let name = name
            .trim_start_matches(|c: char| !c.is_alphanumeric())
            .trim();
        name.parse::<KpiName>()
            .map_or("column".into(), |name| name.to_string())
    }

    /// As `--kpi` and `--attribute` take it.
    pub fn labelled(&self) -> String {
        match self.label() {
            label if label == self.name => label,
            label => format!("{label}={}", self.name),
        }
    }
}

struct Suggester<'a> {
    /// Those that nothing has been suggested for. A name that several tables have comes once for each.
    unused: Vec<&'a ColumnPreview>,
    options: Vec<Suggested>,
}

impl<'a> Suggester<'a> {
    /// Suggests the first unused column that fits.
    fn take(
        &mut self,
        option: &'static str,
        fits: impl Fn(&ColumnPreview) -> bool,
    ) -> Option<&'a ColumnPreview> {
        let column = *self.unused.iter().find(|column| fits(column))?;
        self.unused
            .retain(|other| !alike(&other.name, &column.name));
        let value = match option {
            "kpi" => column.labelled(),
            "mean" | "variance" | "stddev" => format!("value={}", column.name),
            "where" => format!("{}={}", column.name, column.values[0]),
            _ => column.name.clone(),
        };
        self.options.push((option, value));
        Some(column)
    }

    fn alternative(&mut self, tables: &[TablePreview]) {
        let is_list = |column: &ColumnPreview| {
            column.values.len() <= FEW_VALUES
                && !matches!(column.kind, ColumnKind::Date | ColumnKind::Empty)
        };
        let has_control = |column: &ColumnPreview| {
            is_list(column) && column.values.iter().any(|value| sounds_like_control(value))
        };
        let is_named = |column: &ColumnPreview| is_list(column) && column.mentions(&ALTERNATIVES);
        let found = self
            .take("alternative", |column| {
                has_control(column) && is_named(column)
            })
            .or_else(|| self.take("alternative", has_control))
            .or_else(|| self.take("alternative", is_named))
            .or_else(|| {
                self.take("alternative", |column| {
                    is_list(column) && column.is_called(&["segment"])
                })
            });
        if found.is_none() && tables.len() > 1 && tables.iter().all(|t| has_all_of(t, &tables[0])) {
            let whole = if tables[0].title.starts_with("sheet \"") {
                "_sheet"
            } else {
                "_file"
            };
            self.options.push(("alternative", whole.into()));
            let names: Vec<_> = tables.iter().map(|table| table.own_name.clone()).collect();
            return self.control(&names);
        }
        let is_text = |column: &ColumnPreview| {
            is_list(column) && column.kind == ColumnKind::Text && column.values.len() > 1
        };
        let Some(column) = found
            .or_else(|| {
                self.take("alternative", |column| {
                    is_text(column) && column.has_repeats
                })
            })
            .or_else(|| self.take("alternative", is_text))
        else {
            return;
        };
        self.control(&column.values);
    }

    /// Suggests one of the alternatives, unless its name settles the matter.
    fn control(&mut self, names: &[String]) {
        if names.len() < 2 || names.iter().any(|name| sounds_like_control(name)) {
            return;
        }
        let is_usual = |name: &&String| {
            CONTROLS.iter().any(|usual| alike(name, usual))
                || folded(name).contains("control")
                || name.to_lowercase().starts_with("no ")
        };
        let control = names.iter().find(is_usual).or(names.iter().min());
        self.options
            .extend(control.map(|name| ("control", name.clone())));
    }

    fn totals(&mut self) {
        let is_count = |column: &ColumnPreview| {
            column.kind == ColumnKind::Number
                && (column.is_called(&COUNT_NAMES) || column.is_called(&["n"]))
        };
        if self.take("participants", is_count).is_none() {
            return;
        }
        let spreads = [
            ("variance", ["variance", "var"].as_slice()),
            ("stddev", &["stddev", "std", "sd", "stdev"]),
        ];
        for (option, names) in spreads {
            if self.unused.iter().any(|column| column.is_called(names))
                && self
                    .take("mean", |column| {
                        column.is_called(&["mean", "average", "avg"])
                    })
                    .is_some()
            {
                self.take(option, |column| column.is_called(names));
            }
        }
        // Only counts of converters are left to be KPIs.
        self.unused.retain(|column| {
            let is_whole = |value: &String| !value.contains(['.', '%']);
            column.values.iter().all(is_whole) && !counts_no_people(&column.name)
        });
    }

    fn kpis(&mut self) {
        let is_log =
            |column: &ColumnPreview| column.kind == ColumnKind::Text && column.is_called(&EVENTS);
        if let Some(events) = self.take("event", is_log) {
            let is_exposure = |event: &&String| {
                let event = folded(event);
                EXPOSURES.iter().any(|word| event.contains(word))
            };
            let exposure = events.values.iter().find(is_exposure);
            self.options
                .extend(exposure.map(|event| ("exposure", event.clone())));
            self.take("value", |column| {
                column.is_figure() && column.is_called(&VALUES)
            });
            return;
        }
        let is_outcome = |column: &ColumnPreview| column.is_figure() && column.mentions(&OUTCOMES);
        let is_answer =
            |column: &ColumnPreview| column.is_figure() && column.kind == ColumnKind::YesNo;
        // Other columns, such as an age, are suggested only where nothing likelier is there.
        let kinds: [&dyn Fn(&ColumnPreview) -> bool; 3] =
            [&is_outcome, &is_answer, &ColumnPreview::is_figure];
        let is_there =
            |fits: &&dyn Fn(&ColumnPreview) -> bool| self.unused.iter().any(|column| fits(column));
        if let Some(fits) = kinds.into_iter().find(is_there) {
            for _ in 0..MOST_KPIS {
                self.take("kpi", fits);
            }
        }
        let is_occasional =
            |column: &ColumnPreview| column.kind == ColumnKind::Date && column.has_blanks;
        if self.options.iter().all(|(option, _)| *option != "kpi")
            && let Some(column) = self.take("kpi", is_occasional)
        {
            self.options.push(("present", column.label()));
        }
    }
}

fn has(table: &TablePreview, name: &str) -> bool {
    table.columns.iter().any(|column| alike(&column.name, name))
}

fn has_all_of(table: &TablePreview, other: &TablePreview) -> bool {
    other.columns.iter().all(|column| has(table, &column.name))
}

/// `takes_participants` is false for an experiment that takes only conversions.
pub fn suggest(tables: &[TablePreview], takes_participants: bool) -> Vec<Suggested> {
    let mut suggester = Suggester {
        unused: tables.iter().flat_map(|table| &table.columns).collect(),
        options: Vec::new(),
    };
    if takes_participants {
        suggester.alternative(tables);
    }
    let is_shared = |name: &str| tables.iter().filter(|table| has(table, name)).count() > 1;
    let client = suggester
        .take("client", |column| {
            id_kind(&column.name) == Some(IdKind::Person)
        })
        .or_else(|| {
            suggester.take("client", |column| {
                id_kind(&column.name).is_some()
                    && (is_shared(&column.name) || column.is_called(&["id"]))
            })
        });
    for table in tables {
        let times = suggester
            .options
            .iter()
            .filter(|(option, _)| *option == "time");
        if times.clone().all(|(_, name)| !has(table, name)) {
            suggester.take("time", |column| {
                column.is_time() && has(table, &column.name)
            });
        }
    }
    suggester.take("where", |column| {
        column.is_called(&EXPERIMENTS) && column.values.len() > 1
    });
    if client.is_none() && takes_participants {
        suggester.totals();
    }
    suggester.kpis();
    suggester.options
}
