//! One function for each thing that a user does: a typed request, events, and a typed report.
