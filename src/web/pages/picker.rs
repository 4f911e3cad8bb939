//! The upload form's list of columns, each with a menu of what it can be used as.
//!
//! A choice is the parameters that it stands for, encoded as a query string.

use url::form_urlencoded::Serializer;

use crate::ingest::{ColumnPreview, InputFile, TablePreview, look_alike, suggest};
use crate::model::Invalid;
use crate::model::experiment::Experiment;
use crate::web::query::Query;

/// The name of every column's menu.
pub const FIELD: &str = "use";
const MOST_COLUMNS: usize = 200;

/// The uses that only one column can have, and their labels.
const SINGLE: [(&str, &str); 5] = [
    ("alternative", "Alternative"),
    ("client", "Client id"),
    ("event", "Event of a log"),
    ("value", "Value of a log's event"),
    ("event_id", "Event id"),
];

pub struct Picker {
    pub tables: Vec<TablePreview>,
    pub columns: Vec<PickedColumn>,
    /// What else than a column can name the alternatives, with a label.
    pub wholes: Vec<(&'static str, &'static str)>,
    /// Empty unless there is a choice.
    pub sheets: Vec<String>,
    /// Values that may be the control's name.
    pub controls: Vec<String>,
    pub file_names: String,
    takes_participants: bool,
}

pub struct PickedColumn {
    pub name: String,
    pub examples: String,
    /// Each with its label.
    pub choices: Vec<(String, String)>,
}

fn choice(parameters: &[(&str, &str)]) -> String {
    Serializer::new(String::new())
        .extend_pairs(parameters)
        .finish()
}

/// The names that the experiment has already.
#[derive(Default)]
struct Known {
    kpis: Vec<String>,
    attributes: Vec<String>,
}

impl Known {
    fn of(experiment: &Experiment) -> Self {
        let observed = &experiment.observed;
        let mut kpis = experiment.definition.declared_kpis();
        kpis.extend(observed.kpi_ids().map(|id| &observed.kpi(id).name));
        // A KPI that reads another event takes no rows of its own.
        kpis.retain(|&name| experiment.definition.feeds(name).main.event == *name);
        Self {
            kpis: kpis.into_iter().map(ToString::to_string).collect(),
            attributes: observed
                .attributes
                .iter()
                .map(ToString::to_string)
                .collect(),
        }
    }
}

/// The name among `known` that a column's own stands for, or else its own.
fn name_for(column: &ColumnPreview, known: &[String]) -> String {
    let label = column.label();
    let same = known.iter().find(|name| **name == label);
    let alike = same.or_else(|| known.iter().find(|name| look_alike(name, &label)));
    alike.cloned().unwrap_or(label)
}

impl PickedColumn {
    fn new(column: &ColumnPreview, known: &Known, takes_participants: bool) -> Self {
        let name = column.name.as_str();
        let named = |label: &str| format!("{label}={name}");
        let mut choices = vec![(String::new(), "Not used".to_owned())];
        let mut add = |parameters: &[(&str, &str)], label: String| {
            choices.push((choice(parameters), label));
        };
        let (of_people, of_logs) = SINGLE.split_at(2);
        for &(option, label) in &of_people[usize::from(!takes_participants)..] {
            add(&[(option, name)], label.into());
        }
        add(&[("time", name)], "Time".into());
        let kpi = name_for(column, &known.kpis);
        if known.kpis.contains(&kpi) {
            add(&[("kpi", &named(&kpi))], format!("KPI “{kpi}”"));
        } else {
            add(&[("kpi", &named(&kpi))], format!("New KPI “{kpi}”"));
        }
        for other in known.kpis.iter().filter(|&other| *other != kpi) {
            add(&[("kpi", &named(other))], format!("KPI “{other}”"));
        }
        add(
            &[("kpi", &named(&kpi)), ("present", &kpi)],
            format!("KPI “{kpi}”: any filled cell converts"),
        );
        if takes_participants {
            let attribute = name_for(column, &known.attributes);
            add(&[("attribute", &named(&attribute))], "Attribute".into());
        }
        for &(option, label) in of_logs {
            add(&[(option, name)], label.into());
        }
        Self {
            name: name.into(),
            examples: column.examples(),
            choices,
        }
    }

    /// Its first choice that sets all these options.
    fn choice_with(&self, options: &[&str]) -> Option<&str> {
        let mut choices = self.choices.iter().map(|(value, _)| value.as_str());
        choices.find(|value| {
            let parameters = Query::new(value.as_bytes());
            options
                .iter()
                .all(|option| parameters.text(option).is_some())
        })
    }
}

impl Picker {
    pub fn new(
        files: &[InputFile],
        tables: Vec<TablePreview>,
        experiment: Option<&Experiment>,
        takes_participants: bool,
    ) -> Self {
        let known = experiment.map(Known::of).unwrap_or_default();
        let mut columns = Vec::<PickedColumn>::new();
        for column in tables.iter().flat_map(|table| &table.columns) {
            if columns.len() < MOST_COLUMNS && columns.iter().all(|own| own.name != column.name) {
                columns.push(PickedColumn::new(column, &known, takes_participants));
            }
        }
        let mut sheets: Vec<_> = tables
            .iter()
            .filter_map(|table| table.sheet.clone())
            .collect();
        if tables.len() <= files.len() {
            sheets.clear();
        }
        let mut wholes = Vec::new();
        if takes_participants && files.len() > 1 {
            wholes.push(("_file", "Each file is one"));
        }
        if takes_participants && !sheets.is_empty() {
            wholes.push(("_sheet", "Each sheet is one"));
        }
        let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
        let mut picker = Self {
            tables,
            columns,
            wholes,
            sheets,
            controls: Vec::new(),
            file_names: names.join(", "),
            takes_participants,
        };
        picker.controls = picker.likely_alternatives();
        picker
    }

    fn likely_alternatives(&self) -> Vec<String> {
        let suggested = suggest(&self.tables, self.takes_participants);
        let found = suggested
            .iter()
            .find(|(option, _)| *option == "alternative");
        match found.map(|(_, name)| name.as_str()) {
            Some("_file" | "_sheet") => {
                let tables = self.tables.iter();
                tables.map(|table| table.own_name.clone()).collect()
            }
            name => {
                let mut columns = self.tables.iter().flat_map(|table| &table.columns);
                let column = columns.find(|column| Some(column.name.as_str()) == name);
                column
                    .map(|column| column.values.clone())
                    .unwrap_or_default()
            }
        }
    }

    /// The fields as they are before anyone has chosen. The control is never guessed, since a wrong one
    /// turns every result around.
    pub fn suggestions(&self) -> Query {
        let suggested = suggest(&self.tables, self.takes_participants);
        let counts_presence = suggested.iter().any(|(option, _)| *option == "present");
        let mut fields = Query::default();
        for (option, value) in &suggested {
            let is_meant = |column: &&PickedColumn| {
                column.name == *value || value.ends_with(&format!("={}", column.name))
            };
            let options = match *option {
                "where" | "alternative" if *option == "where" || value.starts_with('_') => {
                    fields.0.push(((*option).into(), value.as_str().into()));
                    continue;
                }
                "kpi" if counts_presence => vec!["kpi", "present"],
                "control" | "present" => continue,
                option => vec![option],
            };
            let column = self.columns.iter().find(is_meant);
            if let Some(choice) = column.and_then(|column| column.choice_with(&options)) {
                fields.0.push((FIELD.into(), choice.into()));
            }
        }
        fields
    }

    /// The suggestions include a count of participants, so the rows are totals, which no import takes.
    pub fn looks_like_totals(&self) -> bool {
        let suggested = suggest(&self.tables, self.takes_participants);
        suggested
            .iter()
            .any(|(option, _)| *option == "participants")
    }
}

/// The parameters that the menus stand for.
pub fn parameters(fields: &Query) -> Result<Query, Invalid> {
    let mut parameters = Query::default();
    for choice in fields.texts(FIELD) {
        parameters.0.extend(Query::new(choice.as_bytes()).0);
    }
    for (option, label) in SINGLE {
        if parameters.texts(option).count() > 1 {
            let detail = format!("only one column can be used as “{label}”");
            return Err(Invalid::new("columns", detail));
        }
    }
    Ok(parameters)
}
