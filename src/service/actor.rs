//! Who asks for something.

use std::fmt;
use std::net::IpAddr;

use crate::model::name::Label;

/// Every command takes one, and names it in the history and the audit log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Actor {
    /// The holder of the key with this name, or the person whom a proxy has signed in. See [`Self::named`].
    Named(Label),
    /// Someone at this address who has only the shared password, or needs none.
    Dashboard(IpAddr),
    /// A `splitmap` command that opened the store itself.
    CommandLine,
    /// A tracking request, which may create an experiment.
    Traffic,
}

const DASHBOARD: &str = "dashboard@";
const COMMAND_LINE: &str = "command-line";
const TRAFFIC: &str = "tracking";
/// How much of a marked name is kept, so that it stays a [`Label`].
const MARKED_CHARS: usize = 60;

impl Actor {
    /// The holder of a key, or a person. A name that could be taken for a built-in actor's is marked, with a
    /// `:` that no key's name holds.
    pub fn named(name: Label) -> Self {
        let is_built_in = [COMMAND_LINE, TRAFFIC]
            .iter()
            .any(|own| looks_like(&name, own))
            || (name.split_once(['@', '＠'])).is_some_and(|(user, _)| looks_like(user, DASHBOARD));
        if !is_built_in {
            return Self::Named(name);
        }
        let kept: String = name.chars().take(MARKED_CHARS).collect();
        let marked = format!("named:{kept}").parse();
        Self::Named(marked.expect("it is short enough"))
    }
}

/// Whether the letters are the same, in any case. Among Latin letters, another script's may pass for any.
fn looks_like(name: &str, built_in: &str) -> bool {
    let letters = |text: &str| -> Vec<char> {
        let letters = text.chars().filter(|letter| letter.is_alphanumeric());
        letters.map(|letter| letter.to_ascii_lowercase()).collect()
    };
    let (name, built_in) = (letters(name), letters(built_in));
    let passes = |(own, other): (&char, &char)| own == other || !own.is_ascii();
    name.len() == built_in.len()
        && name.iter().any(char::is_ascii)
        && name.iter().zip(&built_in).all(passes)
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Dashboard(address) => write!(f, "{DASHBOARD}{address}"),
            Self::CommandLine => f.write_str(COMMAND_LINE),
            Self::Traffic => f.write_str(TRAFFIC),
        }
    }
}
