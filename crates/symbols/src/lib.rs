//! Internal to slowcall: names to addresses and back.
