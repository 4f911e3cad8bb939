//! The audit log, the latest entries first.

use actix_web::http::StatusCode;
use askama::Template;

use super::failure::PageResult;
use super::frame::{Frame, show, with_query};
use crate::service::PageSize;
use crate::service::audit::AuditEntry;
use crate::view::advice::capitalized;
use crate::web::access::{Admin, Allowed};
use crate::web::query::Query;
use crate::web::team::audit_query;

#[derive(Template)]
#[template(path = "team/audit.html")]
struct Log<'a> {
    frame: Frame,
    experiment: &'a str,
    actor: &'a str,
    entries: Vec<AuditEntry>,
    /// Why the filter was refused.
    error: Option<String>,
    older: Option<String>,
}

fn title(action: &str) -> String {
    capitalized(&action.replace('_', " ").replace("kpi", "KPI"))
}

pub async fn page(frame: Frame, allowed: Allowed<Admin>, query: Query) -> PageResult {
    let mut log = Log {
        experiment: query.text("experiment").unwrap_or_default(),
        actor: query.text("actor").unwrap_or_default(),
        entries: Vec::new(),
        error: None,
        older: None,
        frame,
    };
    let (filter, cursor) = match audit_query(&query) {
        Ok(asked) => asked,
        Err(invalid) => {
            log.error = Some(capitalized(&format!("{invalid}.")));
            return show(StatusCode::BAD_REQUEST, &log);
        }
    };
    let page = allowed
        .audit()
        .page(&filter, cursor, PageSize::new(None)?)
        .await?;
    log.entries = page.entries;
    log.older = page.next.map(|next| {
        let pairs = [
            ("experiment", log.experiment),
            ("actor", log.actor),
            ("cursor", &*next),
        ];
        let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        with_query(&format!("{}/audit", log.frame.site.base), given)
    });
    show(StatusCode::OK, &log)
}
