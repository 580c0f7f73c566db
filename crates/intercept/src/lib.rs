//! Internal to slowcall: relocating and patching machine code.
