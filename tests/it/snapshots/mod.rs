//! The whole text and JSON output of each command.
