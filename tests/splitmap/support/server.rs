//! A running `splitmap serve`.

use std::io::{BufRead, BufReader};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::Arc;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::http::{Answer, Port, escape};
use super::{Backend, Store, eventually, splitmap};

pub struct Server {
    pub tracking: Port,
    /// Its URL ends in the base path.
    pub dashboard: Port,
    process: Child,
    pub store: Arc<Store>,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    log: NamedTempFile,
}

impl Server {
    pub fn start(backend: Backend) -> Self {
        Self::with(backend, &[], &[])
    }

    pub fn with(backend: Backend, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::on(Arc::new(Store::new(backend)), flags, variables)
    }

    /// Folds often, so that every test meets folds at odd moments. `flags` and `variables` override that.
    pub fn on(store: Arc<Store>, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = splitmap();
        command.arg("serve").args(store.flags()).args(flags);
        command.envs([
            ("SPLITMAP_LISTEN", "127.0.0.1:0"),
            ("SPLITMAP_DASHBOARD", "127.0.0.1:0"),
        ]);
        command.envs([("SPLITMAP_FOLD_MS", "250"), ("SPLITMAP_WORKERS", "2")]);
        let mut process = command
            .envs(variables.iter().copied())
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .map_while(Result::ok);
        let mut port = |label| {
            let url = lines.find_map(|line| {
                Some(
                    line.strip_prefix(label)?
                        .trim()
                        .trim_end_matches('/')
                        .to_owned(),
                )
            });
            Port::new(&url.unwrap_or_else(|| {
                panic!(
                    "the server did not start: {}",
                    std::fs::read_to_string(&log).unwrap()
                )
            }))
        };
        Self {
            tracking: port("Tracking"),
            dashboard: port("Dashboard"),
            process,
            store,
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            variables: variables
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            log,
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Sends a signal such as `STOP`.
    pub fn send_signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.pid());
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Sends a signal such as `TERM`, and waits for the end.
    pub fn signal(&mut self, signal: &str) -> ExitStatus {
        self.send_signal(signal);
        self.process.wait().unwrap()
    }

    /// Kills it if it runs, and starts it again on the same store and new ports.
    pub fn restart(&mut self) {
        self.kill();
        let flags: Vec<_> = self.flags.iter().map(String::as_str).collect();
        let variables: Vec<_> = self
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect();
        *self = Self::on(self.store.clone(), &flags, &variables);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// Enters an experiment of `a` and `b`, and gives the alternative. `more` is like `&attr.country=SE`.
    #[track_caller]
    pub fn participate(&self, experiment: &str, client: &str, more: &str) -> String {
        let path = format!(
            "/participate?experiment={}&client_id={}&alternatives=a&alternatives=b{more}",
            escape(experiment),
            escape(client)
        );
        self.tracking.get(&path).ok()["alternative"]["name"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Puts a client in the given alternative, `a` or `b`.
    #[track_caller]
    pub fn enrol(&self, experiment: &str, client: &str, alternative: &str, more: &str) {
        assert_eq!(
            self.participate(
                experiment,
                client,
                &format!("&force={alternative}&record_force=true{more}")
            ),
            alternative
        );
    }

    pub fn try_convert(&self, experiment: &str, client: &str, more: &str) -> Answer {
        self.tracking.get(&format!(
            "/convert?experiment={}&client_id={}{more}",
            escape(experiment),
            escape(client)
        ))
    }

    #[track_caller]
    pub fn convert(&self, experiment: &str, client: &str, more: &str) -> Value {
        self.try_convert(experiment, client, more).ok()
    }

    /// A call under `/api/v1` that overrides any ETag. `Value::Null` sends no body.
    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: &Value) -> Answer {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let headers = [("content-type", "application/json"), ("if-match", "*")];
        self.dashboard
            .send(method, &format!("/api/v1{path}"), &headers, body.as_bytes())
    }

    /// `query` is like `period=month&kpi=buy`.
    #[track_caller]
    pub fn report(&self, experiment: &str, query: &str) -> Value {
        self.dashboard
            .get(&format!(
                "/api/v1/experiments/{}/report?{query}",
                escape(experiment)
            ))
            .ok()
    }

    /// One of Sixpack's actions, such as `pause` or `reset/`.
    #[track_caller]
    pub fn act(&self, experiment: &str, action: &str, form: &str) {
        let answer = self.dashboard.post_form(
            &format!("/experiments/{}/{action}", escape(experiment)),
            form,
        );
        assert_eq!(answer.status, 302, "{}", answer.text());
    }

    /// A sample from `/metrics`, named with its labels and without `splitmap_`. An absent one is 0.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, prefix) = (
            self.dashboard.get("/metrics").text(),
            format!("splitmap_{name} "),
        );
        text.lines()
            .find_map(|line| line.strip_prefix(&prefix))
            .map_or(0.0, |value| value.parse().unwrap())
    }

    /// Waits until every acknowledged event has reached the e/p/c keys.
    pub fn wait_for_fold(&self) {
        let round = self.metric("fold_rounds_total");
        eventually("the journal is folded", || {
            self.metric("fold_rounds_total") >= round + 2.0 && self.metric("journal_bytes") == 0.0
        });
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// A KPI's figures in a report, summed over its alternatives.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub participants: u64,
    pub converters: u64,
    pub magnitudes: u64,
    pub sum: f64,
}

pub fn totals(report: &Value, kpi: &str) -> Totals {
    let kpi = report["kpis"]
        .as_array()
        .unwrap()
        .iter()
        .find(|listed| listed["name"] == kpi);
    let mut totals = Totals {
        participants: report["participants"].as_u64().unwrap(),
        ..Totals::default()
    };
    for alternative in kpi
        .into_iter()
        .flat_map(|kpi| kpi["alternatives"].as_array().unwrap())
    {
        totals.converters += alternative["converters"].as_u64().unwrap();
        totals.magnitudes += alternative["magnitudes"]["count"].as_u64().unwrap_or(0);
        totals.sum += alternative["magnitudes"]["sum"].as_f64().unwrap_or(0.0);
    }
    totals
}
