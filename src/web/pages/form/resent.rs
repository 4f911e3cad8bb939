//! An edit form that is saved again after Back.
//!
//! A browser may bring the page back with what was typed, or as it first came. So a field with its first
//! value may be meant to undo the save, or may not have been touched. Only its editor can tell which.

use actix_web::HttpRequest;
use actix_web::web::Data;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::json_text;
use crate::model::name::DocumentName;
use crate::service::submissions::Submissions;
use crate::web::pages::once::TOKEN;
use crate::web::pages::settings::entries::Clash;
use crate::web::query::Query;

const QUESTION: &str = "Not saved yet. This page is from before your last save, and takes back some of it. \
    Check the settings, and save again.";

/// One page of an edit form, known by its token.
pub struct Page(Option<(Data<Submissions>, DocumentName)>);

impl Page {
    pub fn of(request: &HttpRequest, fields: &Query) -> Self {
        let submissions = request.app_data::<Data<Submissions>>().cloned();
        let token = fields.text(TOKEN).and_then(|token| token.parse().ok());
        Self(submissions.zip(token))
    }

    /// What was last saved from it. If the store fails, the save itself will tell.
    pub async fn last_saved<T: DeserializeOwned>(&self) -> Option<T> {
        let (submissions, token) = self.0.as_ref()?;
        serde_json::from_str(&submissions.saved_from(token).await.ok()??).ok()
    }

    pub async fn note_saved(&self, typed: &impl Serialize) {
        if let Some((submissions, token)) = &self.0 {
            submissions.note_saved(token, json_text(typed)).await;
        }
    }
}

/// What was typed, on top of the settings as they are now.
pub struct Merged<T> {
    pub draft: T,
    pub clashes: Vec<Clash>,
    pub question: Option<String>,
}

impl<T: PartialEq> Merged<T> {
    /// `merge` takes the settings that the editor is to have started from.
    pub fn new(began: &T, last_saved: Option<&T>, merge: impl Fn(&T) -> (T, Vec<Clash>)) -> Self {
        let (draft, clashes) = merge(began);
        match last_saved.map(merge) {
            Some((other, clashes)) if clashes.is_empty() => Self {
                question: (other != draft).then(|| QUESTION.into()),
                draft: other,
                clashes,
            },
            _ => Self {
                draft,
                clashes,
                question: None,
            },
        }
    }

    pub fn can_be_saved(&self) -> bool {
        self.clashes.is_empty() && self.question.is_none()
    }
}
