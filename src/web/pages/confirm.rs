//! The question before something is removed for good.

use askama::Template;

use super::frame::Frame;

#[derive(Template)]
#[template(path = "confirm.html")]
pub struct Confirm {
    pub frame: Frame,
    pub question: String,
    pub consequence: &'static str,
    pub verb: &'static str,
    /// Where a yes is posted.
    pub action: String,
    pub back: String,
}
