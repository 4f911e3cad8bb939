//! The team's keys: listing, making and revoking them.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Data, ServiceConfig, resource};
use askama::Template;

use super::confirm::Confirm;
use super::failure::{Failure, PageResult};
use super::frame::{Frame, show};
use crate::model::Invalid;
use crate::model::scope::Scope;
use crate::model::secret::Secret;
use crate::service::error::Result;
use crate::service::keys::NamedKey;
use crate::web::Site;
use crate::web::access::{Access, Admin, Allowed};
use crate::web::query::{self, Query};
use crate::web::team::key_in_path;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(resource("/keys").get(page).post(create))
        .service(resource("/keys/{key_name}/revoke").get(ask).post(revoke));
}

#[derive(Template)]
#[template(path = "team/keys.html")]
struct Keys {
    frame: Frame,
    keys: Arc<[NamedKey]>,
    /// The dashboard needs no password.
    is_open: bool,
    /// What the form holds.
    form: Query,
    error: Option<String>,
    /// The name and text of the key that was just made.
    created: Option<(String, String)>,
    /// What the form makes its key from.
    seed: String,
}

impl Keys {
    async fn new(frame: Frame, allowed: &Allowed<Admin>, access: &Access) -> Result<Self> {
        Ok(Self {
            frame,
            keys: allowed.keys().all().await?,
            is_open: access.is_open(),
            form: Query::new(b"scope=read"),
            error: None,
            created: None,
            seed: Secret::random().into(),
        })
    }

    fn is_chosen(&self, scope: &Scope) -> bool {
        self.form.texts("scope").any(|word| word == scope.word())
    }
}

fn meaning(scope: &Scope) -> &'static str {
    match scope {
        Scope::Read => "See definitions and results.",
        Scope::Export => "Also see client ids, export events and make backups.",
        Scope::Write => "Also create, change, reset and delete experiments, and erase clients.",
        Scope::Track => "Send tracking requests as a trusted caller. Never put it in a web page.",
        Scope::Admin => "Everything on the dashboard, with keys and the audit log.",
    }
}

fn list_url(frame: &Frame) -> String {
    format!("{}/keys", frame.site.base)
}

fn revoke_url(frame: &Frame, name: &str) -> String {
    format!("{}/{}/revoke", list_url(frame), Site::escape(name))
}

async fn page(frame: Frame, allowed: Allowed<Admin>, access: Data<Access>) -> PageResult {
    show(StatusCode::OK, &Keys::new(frame, &allowed, &access).await?)
}

async fn create(
    frame: Frame,
    allowed: Allowed<Admin>,
    access: Data<Access>,
    body: Bytes,
) -> PageResult {
    let form = Query::new(&body);
    let mut page = Keys::new(frame, &allowed, &access).await?;
    let status = match make(&allowed, &form).await {
        Ok((key, text)) => {
            page.keys = allowed.keys().recent();
            page.created = Some((key.name.to_string(), text));
            StatusCode::CREATED
        }
        Err(error) => {
            let Failure { status, message } = error.into();
            page.form = form;
            page.error = Some(message);
            status
        }
    };
    show(status, &page)
}

async fn make(allowed: &Allowed<Admin>, form: &Query) -> Result<(NamedKey, String)> {
    let name = query::parse("Name", form.text("name").unwrap_or_default().trim())?;
    let is_chosen = |scope: &Scope| form.texts("scope").any(|word| word == scope.word());
    let scopes: Vec<_> = Scope::ALL.into_iter().filter(is_chosen).collect();
    if scopes.is_empty() {
        return Err(Invalid::new("Scopes", "choose at least one").into());
    }
    let seed = form
        .text("seed")
        .and_then(|seed| seed.to_owned().try_into().ok());
    let seed = seed.unwrap_or_else(Secret::random);
    allowed
        .keys()
        .create(allowed.actor(), name, scopes, &seed)
        .await
}

async fn ask(frame: Frame, _: Allowed<Admin>, request: HttpRequest) -> PageResult {
    let name = key_in_path(&request)?;
    let confirm = Confirm {
        question: format!("Revoke the key “{name}”?"),
        consequence: "Within a second it stops working, and whoever logged in with it is logged out. Tracking \
                      requests that carry it then count as public.",
        verb: "Revoke",
        action: revoke_url(&frame, &name),
        back: list_url(&frame),
        frame,
    };
    show(StatusCode::OK, &confirm)
}

async fn revoke(frame: Frame, allowed: Allowed<Admin>, request: HttpRequest) -> PageResult {
    let name = key_in_path(&request)?;
    allowed.keys().revoke(allowed.actor(), &name).await?;
    Ok(frame.done(list_url(&frame), &format!("The key “{name}” is revoked.")))
}
