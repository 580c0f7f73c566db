//! Internal to slowcall: the code that runs inside the profiled process.
