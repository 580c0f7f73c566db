//! Internal to slowcall: the profile model and its reports.
