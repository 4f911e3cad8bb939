//! Statistics: numbers in, numbers out.

pub mod moments;
