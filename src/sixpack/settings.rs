//! Sixpack's YAML file and variables. `serve` falls back on them where its own flags are silent.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_norway::Value;

use crate::store::{Location, Prefix};
use crate::web::tracking::Cors;

const FILE_VARIABLE: &str = "SIXPACK_CONFIG";

pub struct SixpackSettings {
    pub enabled: bool,
    pub store: Option<Location>,
    pub prefix: Option<Prefix>,
    pub tracking_port: Option<u16>,
    pub dashboard_port: Option<u16>,
    pub robot_regex: Option<String>,
    pub cors_origins: Vec<String>,
    /// Given once `metrics` is on.
    pub statsd_url: Option<String>,
    given: Given,
}

/// The file's settings, spelled as variables would spell them.
struct Given(HashMap<String, String>);

fn variable(setting: &str) -> String {
    let upper = setting.to_uppercase();
    match setting {
        "ignored_ip_addresses" => "SIXPACK_CONFIG_IGNORE_IPS".into(),
        "statsd_url" => upper,
        "metrics" | "port" | "web_port" => format!("SIXPACK_{upper}"),
        _ if setting.starts_with("cors_") => format!("SIXPACK_{upper}"),
        _ => format!("SIXPACK_CONFIG_{upper}"),
    }
}

/// Kubernetes describes a service called `sixpack` to every pod as `SIXPACK_PORT=tcp://10.0.0.1:5000`.
/// That is no setting of ours.
fn from_environment(setting: &str) -> Option<String> {
    let text = env::var(variable(setting)).ok()?;
    let is_service_link = setting.ends_with("port") && text.contains("://");
    (!is_service_link).then_some(text)
}

fn unusable(setting: &str, cause: impl Display) -> anyhow::Error {
    anyhow!(
        "Sixpack's setting {setting} ({}) is not usable: {cause}",
        variable(setting)
    )
}

/// A list is `a,b`, and a pair within one is `host:port`.
fn spelled(value: &Value, separator: &str) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(truth) => truth.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Sequence(items) => items
            .iter()
            .map(|item| spelled(item, ":"))
            .collect::<Vec<_>>()
            .join(separator),
        Value::Tagged(tagged) => spelled(&tagged.value, separator),
        Value::Null | Value::Mapping(_) => String::new(),
    }
}

impl Given {
    fn read() -> Result<Self> {
        let Some(path) = env::var(FILE_VARIABLE).ok().filter(|path| !path.is_empty()) else {
            return Ok(Self(HashMap::new()));
        };
        let context = || format!("cannot read {path}, which {FILE_VARIABLE} names");
        let text = fs::read_to_string(&path).with_context(context)?;
        let document: Value =
            serde_norway::from_str(text.trim_start_matches('\u{feff}')).with_context(context)?;
        // Serde's own message would quote the stray text, which may be a password.
        let settings = serde_norway::from_value::<Option<HashMap<String, Value>>>(document)
            .map_err(|_| anyhow!("{}: write each setting as `name: value`", context()))?;
        Ok(Self(
            settings
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, spelled(&value, ",")))
                .collect(),
        ))
    }

    /// As in Sixpack, the file wins over a variable.
    fn text(&self, setting: &str) -> Option<String> {
        let text = self
            .0
            .get(setting)
            .cloned()
            .or_else(|| from_environment(setting));
        text.filter(|text| !text.is_empty())
    }

    fn parsed<T: FromStr<Err: Display>>(&self, setting: &str) -> Result<Option<T>> {
        self.text(setting)
            .map(|text| {
                text.trim()
                    .parse()
                    .map_err(|cause| unusable(setting, cause))
            })
            .transpose()
    }

    /// Sixpack's own words for true, and those that its YAML parser adds.
    fn flag(&self, setting: &str) -> Option<bool> {
        let in_file = self.0.contains_key(setting);
        self.text(setting)
            .map(|text| match text.trim().to_lowercase().as_str() {
                "true" | "y" | "yes" => true,
                "on" | "1" => in_file,
                _ => false,
            })
    }

    fn list(&self, setting: &str) -> Vec<String> {
        let text = self.text(setting).unwrap_or_default();
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(String::from)
            .collect()
    }

    /// Any one of Sixpack's Redis settings selects Redis, with Sixpack's defaults for the rest.
    fn redis_url(&self) -> Result<Option<String>> {
        let settings = [
            "redis_host",
            "redis_port",
            "redis_db",
            "redis_password",
            "redis_sentinels",
        ];
        if settings.iter().all(|setting| self.text(setting).is_none()) {
            return Ok(None);
        }
        let encoded = |text: String| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
        let login = self
            .text("redis_password")
            .map(|password| format!(":{}@", encoded(password)))
            .unwrap_or_default();
        let database: u32 = self.parsed("redis_db")?.unwrap_or(15);
        let sentinels = self.list("redis_sentinels").join(",");
        if sentinels.is_empty() {
            let host = self
                .text("redis_host")
                .unwrap_or_else(|| "localhost".into());
            let host = if host.contains(':') {
                format!("[{host}]")
            } else {
                host
            };
            let port: u16 = self.parsed("redis_port")?.unwrap_or(6379);
            return Ok(Some(format!("redis://{login}{host}:{port}/{database}")));
        }
        let service = self.text("redis_sentinel_service_name");
        let service = service
            .context("Sixpack's setting redis_sentinels needs redis_sentinel_service_name")?;
        Ok(Some(format!(
            "redis+sentinel://{login}{sentinels}/{}/{database}",
            encoded(service)
        )))
    }
}

impl SixpackSettings {
    pub fn read() -> Result<Self> {
        let given = Given::read()?;
        let statsd_url = given
            .text("statsd_url")
            .unwrap_or_else(|| "udp://localhost:8125".into());
        // Sixpack reads this as a regular expression, which is how its users name several origins.
        let origins = given.list("cors_origin").join("|").replace(r"\.", ".");
        Ok(Self {
            enabled: given.flag("enabled").unwrap_or(true),
            store: given.redis_url()?.map(Location::Url),
            prefix: given.parsed("redis_prefix")?,
            tracking_port: given.parsed("port")?,
            dashboard_port: given.parsed("web_port")?,
            robot_regex: given.text("robot_regex"),
            cors_origins: origins.split_terminator('|').map(String::from).collect(),
            statsd_url: (given.flag("metrics") == Some(true)).then_some(statsd_url),
            given,
        })
    }

    /// The ignored addresses, as `parse` reads them.
    pub fn ignored<T>(&self, parse: fn(&str) -> Result<T, &'static str>) -> Result<Vec<T>> {
        let setting = "ignored_ip_addresses";
        let address = |text: &String| {
            parse(text).map_err(|cause| unusable(setting, format!("{text} is {cause}")))
        };
        self.given.list(setting).iter().map(address).collect()
    }

    pub fn with_headers(&self, mut cors: Cors) -> Result<Cors> {
        for (setting, header) in [
            ("cors_headers", &mut cors.headers),
            ("cors_credentials", &mut cors.credentials),
            ("cors_methods", &mut cors.methods),
            ("cors_expose_headers", &mut cors.expose_headers),
        ] {
            if let Some(value) = self.given.parsed(setting)? {
                *header = value;
            }
        }
        Ok(cors)
    }
}
