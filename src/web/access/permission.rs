//! What a route of the dashboard port needs of its caller.
//!
//! A handler reaches the services only through an [`Allowed`] argument, whose type names the permission.
//! The guard refuses to pass on the answer of one that names none, so a new route is closed until it does.

use std::future::ready;
use std::marker::PhantomData;

use actix_web::dev::Payload;
use actix_web::error::ErrorForbidden;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use futures_util::future::LocalBoxFuture;

use super::{Access, Viewer, origin, units};
use crate::model::name::ExperimentName;
use crate::model::scope::{Scope, Scopes};
use crate::service::audit::{Audit, AuditAction};
use crate::service::backups::Backups;
use crate::service::deliveries::Deliveries;
use crate::service::events::Events;
use crate::service::experiments::Experiments;
use crate::service::keys::Keys;
use crate::service::library::Library;
use crate::service::people::People;
use crate::service::reports::Reports;
use crate::service::watch::Watcher;
use crate::service::{Actor, Services};
use crate::web::api::Problem;

pub trait Permission: 'static {
    const SCOPE: Scope;
}

/// To see definitions and results.
pub struct Read;
/// To see client ids and events too.
pub struct Export;
/// To change anything, and to see the forms for that.
pub struct Write;
/// To manage keys, and to read the audit log.
pub struct Admin;

impl Permission for Read {
    const SCOPE: Scope = Scope::Read;
}

impl Permission for Export {
    const SCOPE: Scope = Scope::Export;
}

impl Permission for Write {
    const SCOPE: Scope = Scope::Write;
}

impl Permission for Admin {
    const SCOPE: Scope = Scope::Admin;
}

pub trait SeesClients {}
impl SeesClients for Export {}
impl SeesClients for Write {}

/// The services as the dashboard port holds them, where only [`Allowed`] can get at them.
pub struct Guarded(Services);

impl Guarded {
    pub fn new(services: Services) -> Self {
        Self(services)
    }
}

/// Tells the guard what came of the permission that a request's handler named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    Granted(Scope),
    Denied(Scope),
    /// The query asks about single units, and the caller may not see ids.
    DeniedUnits,
}

/// Proof that the caller holds the permission `P`, and the way to the services that it opens.
pub struct Allowed<P> {
    services: Data<Guarded>,
    actor: Actor,
    scopes: Scopes,
    permission: PhantomData<P>,
}

impl<P> Allowed<P> {
    pub fn experiments(&self) -> &Experiments {
        &self.services.0.experiments
    }

    pub fn events(&self) -> &Events {
        &self.services.0.events
    }

    pub fn library(&self) -> &Library {
        &self.services.0.library
    }

    pub fn reports(&self) -> &Reports {
        &self.services.0.reports
    }

    pub fn watcher(&self) -> &Watcher {
        &self.services.0.watcher
    }

    pub fn deliveries(&self) -> &Deliveries {
        &self.services.0.deliveries
    }

    /// A unit's id is guarded as a client's is, on every route that takes a slice or a breakdown.
    async fn guard_units(&self, request: &HttpRequest) -> actix_web::Result<()> {
        let singled_out = units::are_singled_out(request, self.experiments()).await;
        if !singled_out.map_err(Problem::from)? {
            return Ok(());
        }
        let mut extensions = request.extensions_mut();
        if !self.scopes.allow(Scope::Export) {
            extensions.insert(Ruling::DeniedUnits);
            return Err(ErrorForbidden("this is not allowed"));
        }
        extensions.insert(Ruling::Granted(Scope::Export));
        Ok(())
    }
}

impl<P: SeesClients> Allowed<P> {
    pub fn people(&self) -> &People {
        &self.services.0.people
    }

    pub fn backups(&self) -> &Backups {
        &self.services.0.backups
    }
}

impl Allowed<Export> {
    /// Notes in the audit log that client data was handed out. A command notes itself.
    pub async fn record(
        &self,
        action: AuditAction,
        experiment: Option<&ExperimentName>,
        what: &str,
    ) {
        let audit = &self.services.0.audit;
        audit.record(&self.actor, action, experiment, what).await;
    }
}

impl Allowed<Admin> {
    pub fn keys(&self) -> &Keys {
        &self.services.0.keys
    }

    pub fn audit(&self) -> &Audit {
        &self.services.0.audit
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }
}

impl Allowed<Write> {
    /// Whether the answer to a change may show the client whom it concerned.
    pub fn may_see_clients(&self) -> bool {
        self.scopes.allow(Scope::Export)
    }

    /// Every command asks for this, so no other permission can change anything.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }
}

impl<P: Permission> FromRequest for Allowed<P> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        // Only the guard identifies a caller, so a route outside it is denied too.
        let Viewer { scopes, name, .. } = Viewer::of(request);
        if !scopes.allow(P::SCOPE) {
            request.extensions_mut().insert(Ruling::Denied(P::SCOPE));
            return Box::pin(ready(Err(ErrorForbidden("this is not allowed"))));
        }
        request.extensions_mut().insert(Ruling::Granted(P::SCOPE));
        let access = request
            .app_data::<Data<Access>>()
            .expect("the dashboard's app holds its access rules");
        let services = request
            .app_data::<Data<Guarded>>()
            .expect("the dashboard's app holds its services");
        let address = origin::caller(request, &access.rules.trusted_proxies);
        let allowed = Self {
            services: services.clone(),
            actor: name.map_or(Actor::Dashboard(address), Actor::named),
            scopes,
            permission: PhantomData,
        };
        let request = request.clone();
        Box::pin(async move {
            if P::SCOPE == Scope::Read {
                allowed.guard_units(&request).await?;
            }
            Ok(allowed)
        })
    }
}
