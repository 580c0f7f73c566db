// Times its own calls of `work`, and prints each duration in nanoseconds.
// usage: own_clock idle|contended CALLS WORK_MICROSECONDS BETWEEN_MICROSECONDS
// With -DFRAMES or -DPROFILER it also profiles itself, and saves own.json.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#if defined FRAMES || defined PROFILER
#include <slowcall.h>
#endif

static volatile long sink;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// It makes no system call, so that only a timer tick can end its time slice.
static void spin(long microseconds) {
    long previous = now();
    for (long left = microseconds * 1000; left > 0;) {
        long present = now();
        int was_preempted = present - previous > 20000;
        left -= was_preempted ? 0 : present - previous;
        previous = present;
    }
}

__attribute__((noipa)) void work(long microseconds) {
    spin(microseconds);
    sink++;
}

static pid_t start_rival_on_this_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pid_t rival = fork();
    if (rival == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(60);
        for (;;) {
            sink++;
        }
    }
    return rival;
}

int main(int count, char **arguments) {
    int calls = atoi(arguments[2]);
    long inside = atol(arguments[3]);
    long between = atol(arguments[4]);
    long *durations = calloc(calls, sizeof *durations);
#ifdef PROFILER
    slowcall_profiler *profiler = slowcall_profiler_new();
    slowcall_instrument_address(profiler, work, slowcall_sampler_new("wall"), NULL);
#endif
#ifdef FRAMES
    slowcall_enter(slowcall_global(), "set-up");
    slowcall_leave(slowcall_global());
#endif
    pid_t rival = strcmp(arguments[1], "contended") == 0 ? start_rival_on_this_cpu() : 0;
    for (int call = 0; call < calls; call++) {
        spin(between);
        long began = now();
#ifdef FRAMES
        slowcall_enter(slowcall_global(), "work");
#endif
        work(inside);
#ifdef FRAMES
        slowcall_leave(slowcall_global());
#endif
        durations[call] = now() - began;
    }
    if (rival > 0) {
        kill(rival, SIGKILL);
        waitpid(rival, NULL, 0);
    }
    for (int call = 0; call < calls; call++) {
        printf("%ld\n", durations[call]);
    }
#ifdef PROFILER
    slowcall_profiler_save(profiler, "own.json");
#endif
#ifdef FRAMES
    slowcall_frames_save(slowcall_global(), "own.json");
#endif
}
