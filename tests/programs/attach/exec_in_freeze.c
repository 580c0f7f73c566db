// Executes another program just as a tracer has begun to stop its many threads. With LIBRARY defined, the tracer is
// the library's helper.
#include "common.h"
#ifdef LIBRARY
#include <slowcall.h>
#endif

static volatile int watched;

static void *rest(void *is_watched) {
    if (is_watched) {
        watched = gettid();
    }
    for (;;) {
        pause();
    }
}

static int is_traced(int tid) {
    char text[2048] = "";
    snprintf(text, sizeof text, "/proc/self/task/%d/status", tid);
    FILE *status = fopen(text, "r");
    text[fread(text, 1, sizeof text - 1, status)] = 0;
    fclose(status);
    return !strstr(text, "TracerPid:\t0\n");
}

static void *execute_when_traced(void *unused) {
    while (!watched || !is_traced(watched)) {
        usleep(20);
    }
    execl("/bin/echo", "echo", "executed", (char *)0);
    return 0;
}

int main(void) {
    pthread_t thread;
    for (long n = 0; n < 1000; n++) {
        pthread_create(&thread, 0, rest, (void *)(long)(n == 20));
    }
    pthread_create(&thread, 0, execute_when_traced, 0);
    say_ready();
#ifdef LIBRARY
    slowcall_instrument_address(slowcall_profiler_new(), tick, slowcall_sampler_new("wall"), 0);
#endif
    wait_for_end_of_input();
    puts("ended");
}
