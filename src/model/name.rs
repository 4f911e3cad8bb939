//! Names and ids, checked once so that they can go into a storage key as they are.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::Invalid;
use super::limits::{NAME_BYTES, TEXT_BYTES};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    #[error("must not be empty")]
    Empty,
    #[error("must be at most {0} bytes")]
    TooLong(usize),
    #[error("must start with a letter or digit")]
    Start,
    #[error("must not hold control characters or any of : / {{ }}")]
    Character,
    #[error("must not start with _ or a space, or hold control characters or any of : {{ }}")]
    Alternative,
}

fn sized(text: &str, most: usize) -> Result<(), InvalidName> {
    match text.len() {
        0 => Err(InvalidName::Empty),
        bytes if bytes > most => Err(InvalidName::TooLong(most)),
        _ => Ok(()),
    }
}

fn any_text(text: &str) -> Result<(), InvalidName> {
    sized(text, TEXT_BYTES)
}

fn name(text: &str) -> Result<(), InvalidName> {
    sized(text, NAME_BYTES)?;
    if !text.starts_with(char::is_alphanumeric) {
        return Err(InvalidName::Start);
    }
    if text.contains(|c: char| c.is_control() || matches!(c, ':' | '/' | '{' | '}')) {
        return Err(InvalidName::Character);
    }
    Ok(())
}

/// A file's alternatives are named already, perhaps `$5 off` or `10/20`. No key holds one before a `/`.
fn alternative_name(text: &str) -> Result<(), InvalidName> {
    sized(text, NAME_BYTES)?;
    if text.starts_with(|c: char| c == '_' || c.is_whitespace())
        || text.contains(|c: char| c.is_control() || matches!(c, ':' | '{' | '}'))
    {
        return Err(InvalidName::Alternative);
    }
    Ok(())
}

fn kpi_name(text: &str) -> Result<(), InvalidName> {
    if text == KpiName::UNNAMED {
        Ok(())
    } else {
        name(text)
    }
}

/// Whether text is how programs spell a value that they do not have. Taken for an id, it would
/// merge everyone who has none.
///
/// Requests and files are held to this where an id enters. It is no rule of [`ClientId`], since
/// stored data may hold such an id, and the team must be able to look it up and erase it.
pub fn is_placeholder(text: &str) -> bool {
    // In any letter case. The others are not, since Nan and Nil are names too.
    let words = ["undefined", "null", "(null)", "none"];
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
        || matches!(
            text,
            "00000000-0000-0000-0000-000000000000"
                | "nil"
                | "<nil>"
                | "NaN"
                | "nan"
                | "NA"
                | "N/A"
                | "n/a"
                | "#N/A"
                | "<NA>"
                | "\\N"
                | "[object Object]"
        )
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $rule:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $type(CompactString);

        impl std::ops::Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                $rule(text).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $type {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self)
            }
        }
    };
}

checked_text!(
    /// 1 to 128 bytes, first a letter or digit, without control characters or any of `: / { }`.
    ExperimentName,
    name
);
checked_text!(
    /// 1 to 128 bytes, not starting with `_` or a space, without control characters or any of `: { }`.
    AlternativeName,
    alternative_name
);
checked_text!(
    /// A name that follows the rule for an experiment's; the unnamed KPI is `_default`.
    KpiName,
    kpi_name
);
checked_text!(
    /// A name that follows the rule for an experiment's.
    AttributeName,
    name
);
checked_text!(
    /// A name that follows the rule for an experiment's.
    ProjectName,
    name
);
checked_text!(
    /// What the team calls a key, and so its holder. It follows the rule for an experiment's name.
    KeyName,
    name
);
checked_text!(
    /// A name that follows the rule for an experiment's.
    LayerName,
    name
);
checked_text!(
    /// What the user calls one part of their delivered data, such as `2026-01`.
    ChunkKey,
    name
);
checked_text!(
    /// Any text of 1 to 256 bytes.
    ClientId,
    any_text
);
checked_text!(
    /// Any text of 1 to 256 bytes.
    AttributeValue,
    any_text
);
checked_text!(
    /// An owner or a tag: any text of 1 to 256 bytes.
    Label,
    any_text
);
checked_text!(
    /// The caller's name for one conversion: any text of 1 to 256 bytes.
    EventId,
    any_text
);
checked_text!(
    /// The name of a document that belongs to no experiment: any text of 1 to 256 bytes.
    DocumentName,
    any_text
);

impl ExperimentName {
    /// A name for keys that are no experiment's. It must break the rule, so that none can take it.
    pub fn reserved(name: &'static str) -> Self {
        Self(CompactString::const_new(name))
    }
}

impl AlternativeName {
    /// Refuses a name that only a file may give: one that breaks the rule for an experiment's.
    pub fn check_tracked(&self) -> Result<(), Invalid> {
        name(self).map_err(|error| Invalid::new("alternatives", error))
    }
}

impl KpiName {
    const UNNAMED: &str = "_default";

    /// The KPI of a conversion that names none.
    pub fn unnamed() -> Self {
        Self(CompactString::const_new(Self::UNNAMED))
    }

    /// The name, unless this is the unnamed KPI.
    pub fn named(&self) -> Option<&str> {
        (self.0 != Self::UNNAMED).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_use_any_script_but_nothing_that_structures_a_key() {
        for good in ["a", "7", "knapp färg", "按钮", "a.b-c_d", &"x".repeat(128)] {
            assert!(good.parse::<ExperimentName>().is_ok(), "{good}");
        }
        for bad in [
            "",
            "_all",
            "_default",
            " a",
            "a:b",
            "a/b",
            "a{",
            "a}",
            "a\n",
            &"é".repeat(65),
        ] {
            assert!(bad.parse::<ExperimentName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_unnamed_kpi_is_spelled_default() {
        assert_eq!("_default".parse(), Ok(KpiName::unnamed()));
        assert_eq!(KpiName::unnamed().named(), None);
        assert_eq!("_other".parse::<KpiName>(), Err(InvalidName::Start));
    }
}
