//! Fuzz targets for the parsers. Splitmap is a binary without a library, so its modules are included by
//! path, in the places where they expect each other.

#![allow(dead_code, unused_imports, reason = "the targets use only the parsers of the included modules")]

extern crate self as actix_web;
extern crate self as url;

mod stand_ins;
mod targets;

pub use form_urlencoded;

pub use self::stand_ins::{HttpRequest, metrics, store};
pub use self::targets::{backup, facts, journal, request, rows};

#[path = "../../src/backup"]
mod backup {
    pub mod file;
    pub mod saved;
}
#[path = "../../src/delivery"]
mod delivery {
    pub mod file;
}
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/rollup/mod.rs"]
mod rollup;
#[path = "../../src/stats"]
mod stats {
    pub mod moments;
}
#[path = "../../src/tracking"]
mod tracking {
    mod policy;
    mod request;
    pub use self::{policy::*, request::*};
}
#[path = "../../src/web"]
mod web {
    pub mod query;
    pub mod tracking {
        use crate::stand_ins::answer;
        pub mod params;
    }
}
