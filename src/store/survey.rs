//! What a store tells of a few client ids in many experiments at once.

use super::Alias;
use crate::facts::journal::Sticky;
use crate::model::experiment::Experiment;
use crate::model::fact::Arm;

/// One experiment's part of a survey.
#[derive(Debug, Clone, PartialEq)]
pub struct Surveyed {
    pub latest: Latest,
    /// The ids that it knows, by their places among those that were asked about, in order.
    pub ids: Vec<(usize, Remembered)>,
}

/// An experiment's document, compared with the one that the caller has.
#[derive(Debug, Clone, PartialEq)]
pub enum Latest {
    Same,
    Changed(Box<Experiment>),
    Gone,
}

/// What an experiment has under one id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Remembered {
    /// The sticky byte of the id's own row.
    pub own: Sticky,
    pub alias: Option<Alias>,
}

impl Remembered {
    pub const NOTHING: Self = Self {
        own: Sticky::Unknown,
        alias: None,
    };

    /// The alternative that [`Store::clients`](super::Store::clients) gives for the id.
    pub fn arm(self) -> Option<Arm> {
        self.own.arm().or(self.alias.map(|alias| alias.arm))
    }

    /// The sticky byte of the row that a [`Step`](super::Step) of this client would act on.
    pub fn sticky(self, anonymous: Option<Self>) -> Sticky {
        let alias = self
            .alias
            .filter(|alias| alias.is_user || anonymous.is_none());
        let unclaimed = anonymous.filter(|anonymous| anonymous.alias.is_none());
        let arm = (self.own.arm())
            .or(alias.map(|alias| alias.arm))
            .or(unclaimed.and_then(|anonymous| anonymous.own.arm()));
        match (arm, self.own, unclaimed) {
            (Some(arm), ..) => Sticky::In(arm),
            (None, Sticky::Unknown, Some(anonymous)) => anonymous.own,
            (None, own, _) => own,
        }
    }
}
