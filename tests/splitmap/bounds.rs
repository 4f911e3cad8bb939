//! What one caller, or many, can make the tracking port spend.
