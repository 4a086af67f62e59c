//! Counts and metrics on machines that are derived from the models.
