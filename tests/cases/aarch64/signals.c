// The case of the same name, with as many calls as an emulator makes in a few seconds.
// hook: mix
// expect: function("mix")["calls"] == int(stderr.split("made ")[1].split()[0])
// expect: function("mix")["calls"] - function("mix")["untimed"] >= 1000000
#define CALLS 1000000
#include "../signals.c"
