// Reads the clock for the first time between two signals.
#include <signal.h>
#include <time.h>

int main(void) {
    struct timespec now;
    raise(SIGUSR1);
    clock_gettime(CLOCK_MONOTONIC, &now);
    raise(SIGUSR1);
    return 0;
}
