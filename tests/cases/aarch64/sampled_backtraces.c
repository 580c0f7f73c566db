// The case of the same name, with as many calls as an emulator makes in a few seconds.
// hook: mix
// calls: mix=500000
#define CALLS 500000
#include "../sampled_backtraces.c"
