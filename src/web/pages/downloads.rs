//! Links to what a page shows, as a file.

use super::frame::{Frame, with_query};
use super::head::Head;

/// The API's `file`, of every KPI and the participants in view.
pub fn url(frame: &Frame, head: &Head, file: &str) -> String {
    url_with(frame, head, file, "", &[] as &[&str])
}

/// The same, with a parameter that has these values.
pub fn url_with(
    frame: &Frame,
    head: &Head,
    file: &str,
    parameter: &'static str,
    values: &[impl AsRef<str>],
) -> String {
    let mut pairs = head.view.filters().pairs();
    let given = values
        .iter()
        .map(AsRef::as_ref)
        .filter(|value| !value.is_empty());
    pairs.extend(given.map(|value| (parameter, value.to_owned())));
    with_query(&frame.api(head.experiment.name(), file), pairs)
}
