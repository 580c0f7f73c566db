// wrong_owner PID: overwrites its own ids in the recording with those of another process, in the middle of a call.
#include "common.h"

static long overwritten;

static void overwrite(uint64_t *start, uint64_t *end, uint64_t other) {
    uint64_t own = getpid();
    for (uint64_t *word = start; word < end; word++) {
        if (*word == (own << 32 | own)) {
            *word = other << 32 | other;
            overwritten++;
        }
    }
}

KEPT void handle(int other) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    while (fgets(line, sizeof line, maps)) {
        void *start, *end;
        if (strstr(line, "slowcall-recording") && sscanf(line, "%p-%p", &start, &end) == 2) {
            overwrite(start, end, other);
        }
    }
    usleep(300000);
    _exit(overwritten == 0);
}

int main(int count, char **arguments) {
    handle(atoi(arguments[1]));
}
