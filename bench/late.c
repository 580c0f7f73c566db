// late MODE: what the watcher costs a program, and how much of its late calls it sees.
//
//   fast, mixed, idle, crowd   go on until standard input is closed
//   pipe, semaphore, condvar   print the ns per sleep and wake of two threads that take turns on one CPU
//   running, blocked           make late calls of 10 ms, and print their median ns
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TURNS = 50000, LATE_CALLS = 40, CROWD = 1000, USUAL_STEPS = 2000 };

static const char *mode;
static long steps_in_10_ms;
static int pipes[2][2], whose_turn;
static sem_t semaphores[2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed[2] = {PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};

static int is(const char *name) { return strcmp(mode, name) == 0; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// It is as deep as a service's stack, since each frame of a sample has to be unwound.
__attribute__((noipa)) static long compute(long steps, int depth) {
    if (depth > 0) return compute(steps, depth - 1) ^ compute(0, 0);
    for (long left = steps; left; left--) asm volatile("imul %0, %0" : "+r"(steps));
    return steps;
}

__attribute__((noipa)) long handle(long steps, long microseconds) {
    return (microseconds ? usleep(microseconds) : 0) + compute(steps, 20);
}

static void handle_usual(int calls) {
    while (calls--) handle(USUAL_STEPS, 0);
}

static void *take_turns(void *argument) {
    long self = (long)argument, other = 1 - self;
    int is_pipe = is("pipe"), is_semaphore = is("semaphore");
    char byte = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        handle(0, 0);
        if (is_pipe) {
            if (read(pipes[self][0], &byte, 1) + write(pipes[other][1], &byte, 1) != 2) abort();
        } else if (is_semaphore) {
            sem_wait(&semaphores[self]);
            sem_post(&semaphores[other]);
        } else {
            pthread_mutex_lock(&lock);
            while (whose_turn != self) pthread_cond_wait(&changed[self], &lock);
            whose_turn = other;
            pthread_mutex_unlock(&lock);
            pthread_cond_signal(&changed[other]);
        }
    }
    return NULL;
}

static void time_turns(void) {
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], "", 1) != 1) abort();
    sem_init(&semaphores[0], 0, 1);
    sem_init(&semaphores[1], 0, 0);
    pthread_t thread;
    double began = now();
    pthread_create(&thread, NULL, take_turns, (void *)1);
    take_turns(0);
    pthread_join(thread, NULL);
    printf("%f\n", (now() - began) / TURNS / 2);
}

static int compare(const void *one, const void *other) { return *(double *)one < *(double *)other ? -1 : 1; }

static void time_late_calls(void) {
    double times[LATE_CALLS];
    for (int call = 0; call < LATE_CALLS; call++) {
        handle_usual(20000);
        double began = now();
        is("running") ? handle(steps_in_10_ms, 0) : handle(0, 10000);
        times[call] = now() - began;
    }
    qsort(times, LATE_CALLS, sizeof *times, compare);
    printf("%f\n", times[LATE_CALLS / 2]);
}

static void *keep_calling(void *unused) {
    for (unsigned seed = gettid();;) {
        handle_usual(is("crowd") ? 10 : 20000);
        if (is("mixed")) handle(steps_in_10_ms, 0);
        if (is("crowd")) handle(rand_r(&seed) % 100 ? 0 : steps_in_10_ms, 100000 + rand_r(&seed) % 400000);
    }
    return unused;
}

int main(int argc, char **argv) {
    mode = argv[1];
    if (is("calibrate")) {
        double began = now();
        compute(200000000, 0);
        return printf("%.0f\n", 200000000 * 1e7 / (now() - began)) < 0;
    }
    steps_in_10_ms = atol(argv[2]);
    if (is("pipe") || is("semaphore") || is("condvar")) return time_turns(), 0;
    if (is("running") || is("blocked")) return time_late_calls(), 0;
    handle_usual(1000);
    pthread_t thread;
    for (int left = is("idle") ? 0 : is("crowd") ? CROWD : 1; left; left--) pthread_create(&thread, NULL, keep_calling, NULL);
    while (getchar() != EOF) {
    }
    _exit(0);
}
