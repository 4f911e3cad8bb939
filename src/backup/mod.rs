//! Backups, restoring them, and checking rollups against facts.
