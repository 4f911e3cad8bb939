//! Keys, and the audit log.

use actix_web::web::{Json, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, web};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::Body;
use super::problem::Result;
use crate::model::name::KeyName;
use crate::model::scope::Scope;
use crate::model::secret::Secret;
use crate::model::time::Timestamp;
use crate::service::PageSize;
use crate::service::audit::AuditPage;
use crate::service::keys::NamedKey;
use crate::web::access::{Admin, Allowed};
use crate::web::query::Query;
use crate::web::team::{audit_query, key_in_path};

#[derive(utoipa::OpenApi)]
#[openapi(paths(list_keys, create_key, revoke_key, read_audit_log))]
pub struct Doc;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/keys").get(list_keys).post(create_key))
        .service(web::resource("/keys/{key_name}").delete(revoke_key))
        .service(web::resource("/audit").get(read_audit_log));
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewKey {
    name: KeyName,
    #[schema(min_items = 1)]
    scopes: Vec<Scope>,
}

#[derive(Serialize, ToSchema)]
struct ListedKey {
    name: KeyName,
    scopes: Vec<Scope>,
    created_at: Timestamp,
    created_by: String,
}

#[derive(Serialize, ToSchema)]
struct CreatedKey {
    #[serde(flatten)]
    listed: ListedKey,
    /// The bearer token. It is never shown again.
    key: String,
}

#[derive(Serialize, ToSchema)]
struct KeyList {
    /// In order of name.
    keys: Vec<ListedKey>,
}

impl From<&NamedKey> for ListedKey {
    fn from(key: &NamedKey) -> Self {
        Self {
            name: key.name.clone(),
            scopes: key.scopes.clone(),
            created_at: key.created_at,
            created_by: key.created_by.clone(),
        }
    }
}

/// List the keys
#[utoipa::path(
    get,
    path = "/keys",
    responses((status = 200, description = "Their names and scopes.", body = KeyList))
)]
async fn list_keys(allowed: Allowed<Admin>) -> Result<Json<KeyList>> {
    let keys = allowed.keys().all().await?;
    Ok(Json(KeyList {
        keys: keys.iter().map(ListedKey::from).collect(),
    }))
}

/// Create a key
#[utoipa::path(
    post,
    path = "/keys",
    request_body = NewKey,
    responses((status = 201, description = "Created. A name that is taken gets 409.", body = CreatedKey))
)]
async fn create_key(allowed: Allowed<Admin>, Body(new): Body<NewKey>) -> Result<HttpResponse> {
    let keys = allowed.keys();
    let seed = Secret::random();
    let (created, key) = keys
        .create(allowed.actor(), new.name, new.scopes, &seed)
        .await?;
    let listed = ListedKey::from(&created);
    Ok(HttpResponse::Created().json(CreatedKey { listed, key }))
}

/// Revoke a key
#[utoipa::path(
    delete,
    path = "/keys/{key_name}",
    params(("key_name" = String, Path, description = "The key's name.")),
    responses((status = 204, description = "Within a second, no node takes the key or its logins."))
)]
async fn revoke_key(allowed: Allowed<Admin>, request: HttpRequest) -> Result<HttpResponse> {
    let name = key_in_path(&request)?;
    allowed.keys().revoke(allowed.actor(), &name).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Read the audit log
#[utoipa::path(
    get,
    path = "/audit",
    params(
        ("experiment" = Option<String>, Query, nullable = false, description = "It may have been deleted."),
        ("actor" = Option<String>, Query, nullable = false),
        ("cursor" = Option<String>, Query, nullable = false, description = "The `next` of the page before."),
        ("limit" = Option<u32>, Query, nullable = false, minimum = 1, maximum = 1000, description = "100 unless given."),
    ),
    responses((status = 200, description = "One page.", body = AuditPage))
)]
async fn read_audit_log(allowed: Allowed<Admin>, query: Query) -> Result<Json<AuditPage>> {
    let (filter, cursor) = audit_query(&query)?;
    let limit = PageSize::new(query.one("limit")?)?;
    Ok(Json(allowed.audit().page(&filter, cursor, limit).await?))
}
