// The caller sleeps just before each call, and the call itself never waits. None may be said to have waited.
// builds: default
// hook: work
// options: --keep 50
// expect: len(function("work")["worst"]) == 50
// expect: not any(call.get("os", {}).get("voluntary_switches") for call in function("work")["worst"])
#include <sys/prctl.h>
#include <unistd.h>

volatile long sink;

__attribute__((noipa)) void work(long rounds) {
    for (long round = 0; round < rounds; round++) {
        sink += round;
    }
}

int main(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    for (int call = 0; call < 2000; call++) {
        usleep(10);
        work(call % 37 == 36 ? 4000000 + call : 100);
    }
}
