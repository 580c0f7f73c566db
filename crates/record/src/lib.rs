//! Internal to slowcall: the recorder's memory layout and writer.
