//! Works out how to hook functions, from the bytes of their module.
