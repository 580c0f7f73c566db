// The case of the same name, with as many threads as an emulator starts in a few seconds.
// flags: -pthread
// hook: serve
// calls: serve=100000
#define WAVES 2
#include "../threads.c"
