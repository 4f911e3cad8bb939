//! From one of Segment's messages to the parameters of `/track` or `/identify`. A refusal names the
//! message's own field.

use compact_str::{CompactString, ToCompactString};
use serde_json::value::RawValue;

use crate::model::fact::{InvalidMagnitude, magnitude};
use crate::model::name::{ClientId, EventId, is_placeholder};
use crate::model::time::{self, Timestamp};
use crate::model::{Invalid, limits};
use crate::web::query::{Query, parse};
use crate::web::tracking::answer::Failure;
use crate::web::tracking::events::{fields, property_parameters};
use crate::web::tracking::json::{Fields, scalar};

pub enum Call {
    Track(Query),
    Identify(Query),
    /// It holds only traits, which are never stored.
    Nothing,
}

/// What a batch may say once for all of its messages.
#[derive(Default, Clone)]
pub struct Shared {
    sent_at: Option<i64>,
    user_agent: Option<CompactString>,
    address: Option<CompactString>,
}

pub struct Message<'a> {
    fields: Fields<'a>,
    batch: Option<&'a Shared>,
}

impl<'a> Message<'a> {
    /// `parameter` is where it stands.
    pub fn new(
        parameter: &str,
        json: &'a RawValue,
        batch: Option<&'a Shared>,
    ) -> Result<Self, Invalid> {
        let fields = fields(parameter, json)?;
        Ok(Self { fields, batch })
    }

    pub fn field(&self, name: &str) -> Option<&'a RawValue> {
        self.fields.get(name)
    }

    /// An empty text is none.
    pub fn text(&self, name: &str) -> Result<Option<CompactString>, Invalid> {
        let text = self.field(name).map(|value| scalar(name, value));
        Ok(text.transpose()?.flatten().filter(|text| !text.is_empty()))
    }

    /// Its own `sentAt` and context, or else its batch's. A context that cannot be read is none, since
    /// it is only looked at for robots.
    pub fn shared(&self) -> Result<Shared, Invalid> {
        let batch = self.batch.cloned().unwrap_or_default();
        let context = self.field("context");
        let context = context.and_then(|json| Self::new("context", json, None).ok());
        let of_context = |name| context.as_ref()?.text(name).ok()?;
        Ok(Shared {
            sent_at: self.milliseconds("sentAt")?.or(batch.sent_at),
            user_agent: of_context("userAgent").or(batch.user_agent),
            address: of_context("ip").or(batch.address),
        })
    }

    pub fn call(&self, kind: &str, trusted: bool) -> Result<Call, Failure> {
        let user = self.id("userId")?;
        let anonymous = self.id(if kind == "alias" {
            "previousId"
        } else {
            "anonymousId"
        })?;
        let (client, anonymous) = match (user, anonymous) {
            (Some(_), None) if kind == "alias" => return Err(Failure::missing("previousId")),
            (Some(user), anonymous) => (user, anonymous),
            (None, Some(anonymous)) if kind != "alias" => (anonymous, None),
            (None, _) => return Err(Failure::missing("userId")),
        };
        let links = anonymous.is_some();
        let shared = self.shared()?;
        let mut query = Query::default();
        add(&mut query, "client_id", Some(client));
        add(&mut query, "anonymous_id", anonymous);
        add(&mut query, "user_agent", shared.user_agent);
        add(&mut query, "ip_address", shared.address);
        self.add_time(&mut query, shared.sent_at, trusted)?;
        match kind {
            "track" => {
                let event = self.text("event")?;
                let name = event_name(&event.ok_or_else(|| Failure::missing("event"))?);
                add(&mut query, "event", Some(name));
            }
            // A name for each page would soon use up the names.
            "page" | "screen" => {
                add(&mut query, "event", Some(kind.into()));
                add(&mut query, "prop.name", self.text("name")?);
                add(&mut query, "prop.category", self.text("category")?);
            }
            "identify" | "alias" | "group" if links => return Ok(Call::Identify(query)),
            "identify" | "group" => return Ok(Call::Nothing),
            _ => {
                let kinds = "must be track, identify, alias, page, screen or group";
                return Err(Invalid::new("type", kinds).into());
            }
        }
        self.add_details(&mut query)?;
        Ok(Call::Track(query))
    }

    /// A placeholder is no id. Nobody reads an SDK's errors, so the other id still counts.
    fn id(&self, name: &str) -> Result<Option<CompactString>, Invalid> {
        let text = self.text(name)?.filter(|text| !is_placeholder(text));
        if let Some(text) = &text {
            parse::<ClientId>(name, text)?;
        }
        Ok(text)
    }

    fn milliseconds(&self, name: &str) -> Result<Option<i64>, Invalid> {
        let read = |text: CompactString| time::milliseconds(&text);
        let time = self.text(name)?.map(read).transpose();
        time.map_err(|error| Invalid::new(name, error))
    }

    /// A public caller's clock may be wrong, or a lie, so only how long the event waited is taken from it.
    fn add_time(
        &self,
        query: &mut Query,
        sent_at: Option<i64>,
        trusted: bool,
    ) -> Result<(), Invalid> {
        // RudderStack's SDKs give only the second.
        let time = match self.milliseconds("timestamp")? {
            Some(time) => Some(time),
            None => self.milliseconds("originalTimestamp")?,
        };
        let Some(time) = time else { return Ok(()) };
        if trusted {
            let time = Timestamp::from_epoch(time.div_euclid(1000));
            add(query, "datetime", Some(time.to_compact_string()));
            return Ok(());
        }
        let sent_at = sent_at.unwrap_or(Timestamp::now().epoch() * 1000);
        // Rounded down, so that an event never moves to before an exposure that it followed.
        let age = (sent_at - time).max(0) / 1000;
        if age > limits::AGE_SECONDS.into() {
            let detail = "must be at most 7 days before sentAt, unless the write key is trusted";
            return Err(Invalid::new("timestamp", detail));
        }
        add(query, "age_seconds", Some(age.to_compact_string()));
        Ok(())
    }

    /// Adds an event's id, properties and value.
    fn add_details(&self, query: &mut Query) -> Result<(), Invalid> {
        let id = self.text("messageId")?;
        if let Some(id) = &id {
            parse::<EventId>("messageId", id)?;
        }
        add(query, "event_id", id);
        if let Some(properties) = self.field("properties") {
            let properties = property_parameters("properties", properties)?;
            query.0.extend(properties);
        }
        let value = match query.text("prop.revenue") {
            Some(revenue) => {
                let revenue = number(revenue.trim().trim_start_matches('$'));
                Some(revenue.map_err(|error| Invalid::new("properties.revenue", error))?)
            }
            // It is as often the text of a field or a button.
            None => query.text("prop.value").and_then(|text| number(text).ok()),
        };
        add(query, "value", value);
        Ok(())
    }
}

fn add(query: &mut Query, name: &'static str, value: Option<CompactString>) {
    if let Some(value) = value {
        query.0.push((CompactString::const_new(name), value));
    }
}

fn number(text: &str) -> Result<CompactString, InvalidMagnitude> {
    let text = text.trim();
    magnitude(text.parse().map_err(|_| InvalidMagnitude)?)?;
    Ok(text.into())
}

/// Segment allows any name, and a team cannot rename what its apps already send. So a name loses what
/// stands before its first letter or digit, and gets `_` for each of `: / { }`.
fn event_name(given: &str) -> CompactString {
    let name = given.trim_start_matches(|c: char| !c.is_alphanumeric());
    name.trim_end().replace([':', '/', '{', '}'], "_").into()
}
