//! The example shop.

use actix_web::web::ServiceConfig;

use crate::web::Site;

pub fn routes(_config: &mut ServiceConfig, _site: &Site) {}
