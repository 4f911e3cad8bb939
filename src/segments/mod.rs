//! Questions about parts of an experiment, and about single clients.
