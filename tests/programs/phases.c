// phases MODE: requests that are quick, but for a few that go through phases. Each phase of the last such request
// prints its name, and its start and end in nanoseconds after the start of that request.
//
// own:   it parses, naps and renders.
// held:  it naps, then waits for a mutex whose owner parses and naps.
// hangs: the same, but the owner ends the program instead of unlocking.
// mixed: it parses and renders by turns, a millisecond at a time.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { REQUESTS = 600, LATE_EVERY = 200, PHASE_MS = 60, TURNS = 400 };

static const char *mode;
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_locked, may_go;
static volatile long began, sink;
static volatile int is_last;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(int milliseconds) {
    for (long end = now() + milliseconds * 1000000L; now() < end;)
        for (int step = 0; step < 1000; step++) sink++;
}

KEPT static void parse(int milliseconds) { spin(milliseconds); }

KEPT static void render(int milliseconds) { spin(milliseconds); }

KEPT static void nap(int milliseconds) {
    sink = usleep(milliseconds * 1000); // NAP
}

static void phase(const char *name, void (*work)(int)) {
    long start = now() - began;
    work(PHASE_MS);
    if (is_last) dprintf(1, "%s %ld %ld\n", name, start, now() - began);
}

static void *hold(void *unused) {
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(&table);
    sem_post(&is_locked);
    sem_wait(&may_go);
    phase("parse", parse);
    phase("nap", nap);
    if (is_last && is("hangs")) _exit(0);
    pthread_mutex_unlock(&table);
    return unused;
}

KEPT void handle(int request, int is_late) {
    if (!is_late) return;
    began = now();
    if (is("own")) {
        phase("parse", parse);
        phase("nap", nap);
        phase("render", render);
    } else if (is("mixed")) {
        for (int turn = 0; turn < TURNS; turn++) {
            parse(1);
            render(1);
        }
    } else {
        nap(PHASE_MS);
        sem_post(&may_go);
        pthread_mutex_lock(&table);
        pthread_mutex_unlock(&table);
    }
    sink = request;
}

int main(int count, char **arguments) {
    mode = arguments[1];
    for (int request = 1; request <= REQUESTS; request++) {
        is_last = request == REQUESTS;
        int is_late = is("mixed") ? is_last : request % LATE_EVERY == 0;
        if (is_late && (is("held") || is("hangs"))) {
            pthread_t holder;
            pthread_create(&holder, NULL, hold, NULL);
            sem_wait(&is_locked);
        }
        handle(request, is_late);
    }
}
