//! A prefix of gigabytes holds up neither the other cells nor Ctrl+C.
