//! `splitmap import`: delivers files through a running server's API.

use std::io::{Cursor, Read};
use std::time::Duration;

use ureq::SendBody;
use ureq::http::Method;

use super::input::{ColumnFlags, Files, progress_bar, size};
use super::remote;
use crate::analysis::versions::{Figures, ResultShift, VersionComparison};
use crate::ingest::InputFile;
use crate::model::Invalid;
use crate::model::name::{ChunkKey, ExperimentName};
use crate::service::deliveries::Imported;
use crate::service::deliveries::upload::check_size;
use crate::view::number::{MISSING, Unit};
use crate::view::terminal;
use crate::view::words::{count, counted};
use crate::web::Site;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    splitmap import january.csv --experiment checkout --chunk 2026-01 --client user_id --time paid_at --kpi revenue")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// A file with an --alternative column creates it if it does not exist
    #[arg(long, value_name = "NAME")]
    experiment: ExperimentName,
    /// Your name for this part of the data, such as 2026-01. The same key replaces; a new one extends
    #[arg(long, value_name = "KEY")]
    chunk: ChunkKey,
    /// Keep the version without activating it, and show what it would change
    #[arg(long)]
    stage: bool,
    /// The zone in which a new experiment's days begin [default: the server's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// For a new experiment: fixed if the test is finished, as `analyze` takes it to be [default: sequential]
    #[arg(long, value_parser = ["fixed", "sequential"])]
    stopping: Option<String>,
    /// The dashboard's address. SPLITMAP_PASSWORD gives its password
    #[arg(long, env = "SPLITMAP_URL", value_name = "DASHBOARD_URL", default_value = remote::DEFAULT_URL)]
    url: String,
    #[command(flatten)]
    columns: ColumnFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let files = flags.files.open()?;
    let checked = flags.columns.0.validate().and(check_size(size(&files)));
    checked.map_err(|error| flags.files.refusal(error))?;
    let imported = flags
        .upload(&files)
        .map_err(|error| flags.reworded(error))?;
    imported
        .version
        .summary
        .notes
        .iter()
        .for_each(|note| eprintln!("Note: {note}"));
    print!("{}", summary(&flags.experiment, &imported));
    if flags.stage {
        let chunk = format!("{}/{}", flags.deliveries(), Site::escape(&flags.chunk));
        let id = imported.version.id;
        let mut answer = remote::call(
            &flags.url,
            Method::GET,
            &format!("{chunk}/versions/{id}/comparison"),
            (),
        )?;
        println!("\n{}", comparison(&answer.body_mut().read_json()?));
        let password = remote::curl_options(&flags.url);
        let url = flags.url.trim_end_matches('/');
        println!("Activate it in the dashboard, or with:");
        println!(
            "  curl -X PUT{password} --json '{{\"version\": \"{id}\"}}' {url}/api/v1{chunk}/active"
        );
    }
    Ok(())
}

impl Flags {
    fn deliveries(&self) -> String {
        format!("/experiments/{}/deliveries", Site::escape(&self.experiment))
    }

    fn upload(&self, files: &[InputFile]) -> anyhow::Result<Imported> {
        let own = [
            ("chunk", &*self.chunk),
            ("stage", if self.stage { "true" } else { "false" }),
            ("timezone", self.timezone.as_deref().unwrap_or_default()),
            ("stopping", self.stopping.as_deref().unwrap_or_default()),
        ];
        let own = serde_html_form::to_string(own)?;
        let columns = serde_html_form::to_string(&self.columns.0)?;
        let path = format!("{}?{own}&{columns}", self.deliveries());
        // A refusal that comes in the middle of an upload would show only as a broken connection.
        remote::call(&self.url, Method::POST, &format!("{path}&check=true"), ())?;
        let progress = progress_bar(files, "Importing");
        progress.enable_steady_tick(Duration::from_secs(1));
        let boundary = hex::encode(rand::random::<[u8; 16]>());
        let body = SendBody::from_owned_reader(progress.wrap_read(multipart(files, &boundary)));
        let media_type = format!("multipart/form-data; boundary={boundary}");
        let mut answer = remote::send(&self.url, Method::POST, &path, Some(&media_type), body)?;
        Ok(answer.body_mut().read_json()?)
    }

    /// The server starts a refusal with the parameter at fault.
    fn reworded(&self, error: anyhow::Error) -> anyhow::Error {
        match error.to_string().split_once(": ") {
            Some((parameter, detail))
                if parameter
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'_') =>
            {
                self.files.refusal(Invalid::new(parameter, detail))
            }
            _ => error,
        }
    }
}

/// The files as one body, which is read from them as it is sent.
fn multipart(files: &[InputFile], boundary: &str) -> Box<dyn Read + Send> {
    let mut body: Box<dyn Read + Send> = Box::new(Cursor::new(format!("--{boundary}--\r\n")));
    for file in files.iter().rev() {
        let name = file
            .name
            .replace(|c: char| c.is_control() || c == '"' || c == '\\', "_");
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n"
        );
        let part = Cursor::new(head).chain(file.read_from(0));
        body = Box::new(part.chain(b"\r\n".as_slice()).chain(body));
    }
    body
}

fn summary(
    experiment: &ExperimentName,
    Imported {
        chunk,
        replaced,
        version,
    }: &Imported,
) -> String {
    let state = match replaced {
        Some(replaced) => format!("active in place of {replaced}"),
        None if version.active => "active".into(),
        None => "staged".into(),
    };
    let mut rows = vec![
        ["Collection", "Used", "Left out"]
            .map(String::from)
            .to_vec(),
    ];
    let mut reasons = String::new();
    for collection in &version.summary.collections {
        let name = collection
            .kpi
            .as_ref()
            .map_or("participations".into(), |kpi| format!("conversions: {kpi}"));
        reasons.extend(
            collection
                .left_out
                .in_words()
                .map(|words| format!("Left out of {name}: {words}.\n")),
        );
        if collection.supersedes > 0 {
            reasons += &format!(
                "Event ids in {name} supersede {}.\n",
                counted(collection.supersedes, "earlier conversion")
            );
        }
        rows.push(vec![
            name,
            count(collection.used),
            count(collection.left_out.total()),
        ]);
    }
    let read = counted(version.summary.rows, "row");
    let grid = terminal::grid(&rows, 1);
    format!(
        "{experiment}: {read} in version {} of chunk {chunk}, {state}.\n{grid}{reasons}",
        version.id
    )
}

fn comparison(
    VersionComparison {
        participants,
        results,
    }: &VersionComparison,
) -> String {
    if participants.before == participants.after
        && results.iter().all(|result| result.before == result.after)
    {
        return "Activating it changes no result.\n".into();
    }
    let row = |ResultShift {
                   kpi,
                   metric,
                   alternative,
                   before,
                   after,
               }: &ResultShift| {
        let cell = |show: &dyn Fn(Figures) -> String| {
            let [before, after] =
                [before, after].map(|figures| figures.map_or(MISSING.into(), show));
            shift(before, after)
        };
        vec![
            kpi.to_string(),
            alternative.to_string(),
            cell(&|figures| count(figures.converters)),
            cell(&|figures| Unit::of(*metric).show(figures.estimate)),
            cell(&|figures| Unit::Lift.show(figures.lift)),
            cell(&|figures| figures.verdict.map_or(MISSING, terminal::verdict).into()),
        ]
    };
    let header = [
        "KPI",
        "Alternative",
        "Converters",
        "Estimate",
        "Lift",
        "Verdict",
    ]
    .map(String::from)
    .to_vec();
    let rows: Vec<_> = [header]
        .into_iter()
        .chain(results.iter().map(row))
        .collect();
    let participants = shift(count(participants.before), count(participants.after));
    format!(
        "If it is activated (participants: {participants}):\n{}",
        terminal::grid(&rows, 2)
    )
}

fn shift(before: String, after: String) -> String {
    if before == after {
        after
    } else {
        format!("{before} → {after}")
    }
}
