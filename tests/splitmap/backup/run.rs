//! Commands that run to their end.

use crate::support::{Store, splitmap};

pub struct Ran {
    pub succeeded: bool,
    /// Standard output, then standard error.
    pub text: String,
}

pub fn run(arguments: &[&str]) -> Ran {
    let output = splitmap().args(arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Ran {
        succeeded: output.status.success(),
        text,
    }
}

pub fn run_on(store: &Store, arguments: &[&str]) -> Ran {
    run(&[arguments, &store.flags()].concat())
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.text);
        self.text
    }

    #[track_caller]
    pub fn fails_with(self, message: &str) -> String {
        assert!(
            !self.succeeded && self.text.contains(message),
            "no failure with `{message}` in: {}",
            self.text
        );
        self.text
    }
}
