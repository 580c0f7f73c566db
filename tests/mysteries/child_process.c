// A request starts a command, and waits for it.
// says: wait4
#include "server.h"
#include <stdlib.h>

__attribute__((noinline)) static long notify(const char *path) {
    if (!is_odd(path)) return 0;
    return system("exec /bin/sleep 0.07") + 1;  // CAUSE
}

__attribute__((noinline)) long handle(const char *path) { return usual_work(path) + notify(path); }

int main(void) { return serve(); }
