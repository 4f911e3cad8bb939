//! Filling in the planner's baselines from the events that have arrived.

use super::draft::Draft;
use super::kpi_row::KpiRow;
use super::planner::{self, Baseline};
use crate::analysis::baseline::Baseline as Measured;
use crate::model::Invalid;
use crate::model::definition::KpiSettings;
use crate::model::library::KpiLibrary;
use crate::service::error::Result;
use crate::service::library::Library;
use crate::view::words::{count, counted};
use crate::web::pages::fields::parse;

/// Measures the primary KPI and each other that has a margin, and says on whom.
pub async fn fill_in(library: &Library, draft: &mut Draft) -> Result<String> {
    let advice = "name the primary KPI above, as an event or a KPI of the library";
    planner::set_windows(draft)?;
    let trimmed = draft.trimmed();
    let among = &trimmed.planner.among;
    let row = planner::main_kpi(&trimmed).ok_or(Invalid::new("Baseline", advice))?;
    let main = measure(library, row, among).await?;
    let mut others = Vec::new();
    for other in planner::other_margins(&trimmed) {
        others.push(as_typed(&other.name, measure(library, other, among).await?));
    }
    draft.planner.main = as_typed("", main);
    draft.planner.others = others;
    draft.planner.daily = rounded(main.daily_participants);
    Ok(format!(
        "“{}” was measured over {}, on {} {}.",
        row.name,
        counted(main.days.into(), "day"),
        count(main.people),
        if main.people == 1 { "person" } else { "people" }
    ))
}

/// The KPI as the experiment will have it, with what it copies from the library.
async fn measure(library: &Library, row: &KpiRow, among: &str) -> Result<Measured> {
    let name = row.name()?;
    let mut settings = row.settings(None, &KpiSettings::default())?;
    let shared = library.find(&name).await?;
    KpiLibrary(
        shared
            .map(|entry| (entry.name, entry.kpi))
            .into_iter()
            .collect(),
    )
    .fill_in(&name, &mut settings);
    let among = parse("among", among)?;
    library.baseline(&name, &settings, among.as_ref()).await
}

fn as_typed(kpi: &str, measured: Measured) -> Baseline {
    let (unit, figure) = match measured.stddev {
        Some(_) => ("value", measured.mean),
        None => ("rate", measured.mean * 100.0),
    };
    Baseline {
        kpi: kpi.into(),
        figure: rounded(figure),
        unit: unit.into(),
        stddev: measured.stddev.map(rounded).unwrap_or_default(),
    }
}

/// To four significant digits.
fn rounded(figure: f64) -> String {
    let rounded: f64 = format!("{figure:.3e}").parse().unwrap_or(figure);
    rounded.to_string()
}
