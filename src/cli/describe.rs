//! What `analyze` prints for files without options: their columns, and a command to start from.

use std::path::PathBuf;

use crate::ingest::{Suggested, TablePreview, suggest};
use crate::view::terminal;

pub fn describe(paths: &[PathBuf], tables: &[TablePreview], encoding: Option<&str>) -> String {
    let mut text = String::new();
    for table in tables {
        let owner = match table.title.as_str() {
            "" => paths[0].display().to_string(),
            title => title.into(),
        };
        let header = ["Column", "Kind", "Values"].map(String::from).to_vec();
        let rows = table.columns.iter().map(|column| {
            let name = column.name.replace(char::is_control, " ");
            vec![name, column.kind.in_words().into(), column.examples()]
        });
        let rows: Vec<_> = [header].into_iter().chain(rows).collect();
        text += &format!("The columns of {owner}:\n{}\n", terminal::grid(&rows, 3));
    }
    let mut options = suggest(tables, true);
    options.extend(encoding.map(|name| ("encoding", name.into())));
    text + &command(paths, options)
}

fn command(paths: &[PathBuf], mut options: Vec<Suggested>) -> String {
    let has = |names: &[&str]| options.iter().any(|(option, _)| names.contains(option));
    let mut advice = String::new();
    if has(&["control"]) {
        advice += "The control is a guess.\n";
    }
    let lacks_kpi = !has(&["kpi", "event", "mean"]);
    if !has(&["alternative"]) {
        options.insert(0, ("alternative", "COLUMN".into()));
    }
    if lacks_kpi {
        options.push(("kpi", "COLUMN".into()));
    }
    let mut words: Vec<_> = paths
        .iter()
        .map(|path| quoted(&path.display().to_string()))
        .collect();
    for (option, value) in options {
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        words.push(format!("--{option}{separator}{}", quoted(&value)));
    }
    format!(
        "Check this command against what you know of the test, and run it:\n  splitmap analyze {}\n\
         {advice}The first KPI decides. `splitmap analyze --help` has the other options.\n",
        words.join(" ")
    )
}

/// As one word of a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./=,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let word = word.replace(char::is_control, " ");
    format!("'{}'", word.replace('\'', r"'\''"))
}
