//! A `--where` that describes participants, but cannot remove them, as their alternative is in another table.

use foldhash::HashSet;

use crate::ingest::formats::Scan;
use crate::ingest::layout::Layout;
use crate::ingest::message::excerpt;
use crate::ingest::reading::Span;
use crate::ingest::sheet::Sheet;
use crate::model::Invalid;

/// Refuses a filter that leaves out all that a table says of someone who is still a participant. One that
/// only chooses among orders, or among a client's records, gets a note.
pub fn check_filters(sheet: &mut Sheet, layout: &Layout, spans: &[Span]) -> Result<(), Invalid> {
    for filter in &layout.filters {
        let column = filter.column;
        let is_spared = |span: &&Span| span.part.exposes && !span.part.has(column);
        let Some(spared) = spans.iter().find(is_spared) else {
            continue;
        };
        let name = &layout.wanted[column].name;
        let title = &spared.part.table.title;
        for span in spans
            .iter()
            .filter(|span| describes_clients(span, layout, column))
        {
            if let Some(id) = remaining_client(sheet, layout, spans, span, column)? {
                return Err(Invalid::new(
                    "where",
                    format!(
                        "it leaves {id} out of {}, but not out of the participants, as {title} has no \
                         column {name:?}; add the column there, or name it with --attribute and choose \
                         the participants with --segment {name}:VALUE",
                        span.part.table.title
                    ),
                ));
            }
        }
        sheet.notes.push(format!(
            "All participants of {title} stay, as it has no column {name:?} for --where."
        ));
    }
    Ok(())
}

/// Whether the table has lost rows, and the column is an attribute or stands in a table of assignments. In a table
/// of covariates or other attributes it may choose a month, or the current record.
fn describes_clients(span: &Span, layout: &Layout, column: usize) -> bool {
    let part = &span.part;
    let mut attributes = layout.attributes.iter();
    let is_attribute = attributes.any(|&(_, own)| part.place(own) == part.place(column));
    let assigns = part.exposes && !part.converts(layout);
    part.has(column) && !span.skipped.is_empty() && (is_attribute || assigns)
}

/// A participant who is in the table, though no row of theirs was taken from any that has the column.
fn remaining_client(
    sheet: &Sheet,
    layout: &Layout,
    spans: &[Span],
    span: &Span,
    column: usize,
) -> Result<Option<String>, Invalid> {
    let Some((client, ids)) = layout.client.zip(sheet.clients()) else {
        return Ok(None);
    };
    let mut unchosen = sheet.assigned_clients();
    for filtered in spans.iter().filter(|span| span.part.has(column)) {
        for row in filtered.rows.clone() {
            unchosen.remove(sheet.client(row));
        }
    }
    let unchosen: HashSet<&str> = unchosen.iter().map(|code| ids.get(code as usize)).collect();
    let scan = Scan {
        columns: &[span.part.place(client)],
        fingerprints: false,
    };
    span.part.table.find(scan, |row| {
        let id = row.cell(0).text();
        // pandas writes whole numbers so in a column that has a blank.
        let whole = id.strip_suffix(".0").unwrap_or(&id);
        (unchosen.contains(&*id) || unchosen.contains(whole)).then(|| excerpt(&id))
    })
}
