//! Answers that are coded as two numbers, neither of them 0. As amounts, they make everyone a converter.

use roaring::RoaringBitmap;

use super::{MetricOf, TELLING_AMOUNTS};
use crate::ingest::sheet::Sheet;
use crate::model::Invalid;
use crate::model::definition::Metric;

/// Surveys and statistics programs write no and yes so, either way round.
const CODES: [[f64; 2]; 2] = [[1.0, 2.0], [-1.0, 1.0]];

/// Finds the KPI columns that may hold codes, of those that no metric has declared to be amounts.
pub fn find_codes(sheet: &mut Sheet, metric_of: &MetricOf) {
    for kpi in &mut sheet.kpis {
        let is_open =
            !kpi.is_only_in_ratio && matches!(metric_of(&kpi.name), None | Some(Metric::Rate));
        let values = &kpi.values;
        if is_open
            && kpi.contents.amounts
            && kpi.contents.zeros == 0
            && values.len() >= TELLING_AMOUNTS
        {
            kpi.codes = CODES.into_iter().find(|codes| {
                values.iter().all(|value| codes.contains(value))
                    && codes.iter().all(|code| values.contains(code))
            });
        }
    }
}

impl Sheet {
    /// Refuses possible codes that most participants have. Where few do, they are more likely the sizes of
    /// orders, and get a note. `others` is how many participants the experiment has, for a file that assigns none.
    pub fn settle_codes(&mut self, others: u64) -> Result<(), Invalid> {
        let mut notes = Vec::new();
        for kpi in &self.kpis {
            let Some([low, high]) = kpi.codes else {
                continue;
            };
            let name = &kpi.name;
            let metric = if kpi.keeps_zeros {
                "value_per_conversion"
            } else {
                "value"
            };
            let client = |&row: &u32| self.client(row as usize);
            let clients: RoaringBitmap = kpi.rows.iter().map(client).collect();
            if 2 * clients.len() > others + self.assigned_clients().len() {
                return Err(Invalid::new(
                    "yes",
                    format!(
                        "\"{name}\" holds only {low} and {high}, so everyone who has a cell would convert; \
                         if they stand for no and yes, name the code for yes, as in --yes {name}={high}; \
                         if they are amounts, add --metric {name}={metric}"
                    ),
                ));
            }
            notes.push(format!(
                "\"{name}\" holds only {low} and {high}, which count as amounts. If they stand for no and \
                 yes, name the code for yes, as in --yes {name}={high}."
            ));
        }
        self.notes.extend(notes);
        Ok(())
    }
}
