// A parent that profiles `own` with the library, and a child that has no profiler. At the end of its input the parent
// calls `own` ten times, and saves its profile.
#include <signal.h>
#include <slowcall.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) void own(void) {
    sink = sink * 3 + 1;
}

__attribute__((noipa)) void tick(void) {
    sink = sink * 5 + 1;
}

int main(void) {
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(1);
        close(2);
        for (;;) {
            usleep(5000);
            tick();
        }
    }
    slowcall_profiler *profiler = slowcall_profiler_new();
    slowcall_instrument(profiler, "own", slowcall_sampler_new("wall"), NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 10; i++) {
        own();
    }
    slowcall_profiler_save(profiler, "own.json");
    puts("saved");
}
