//! Internal to slowcall: description templates.
