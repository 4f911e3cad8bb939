//! OpenFeature's remote evaluation protocol.

use actix_web::web::ServiceConfig;

pub fn routes(_config: &mut ServiceConfig) {}
