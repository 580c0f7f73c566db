// A master that only waits, and workers that serve. The argument says where the workers are forked and what they do.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { WORKERS = 12 };
static volatile int served;

__attribute__((noinline)) void serve(void) {
    for (int i = 0; i < 10000; i++) {
        served++;
    }
}

static void keep_serving(void) {
    for (;;) {
        poll(NULL, 0, 5);
        serve();
    }
}

static void sleep_for_good(void) {
    for (;;) {
        pause();
    }
}

static void fork_workers(void (*work)(void)) {
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            close(1);
            close(2);
            work();
        }
    }
}

static void on_signal(int number) {
    fork_workers(keep_serving);
}

// As PostgreSQL's master does. The signal arrives two calls deep in the C library.
static void fork_in_handler(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

// The C library waits for a plain lock as it does for its allocator's.
static void deadlock(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex);
}

// These two end in a tail call, which leaves no frame of the program's above the one that the signal interrupted.
static void pause_in_handler(int number) {
    pause();
}

static void deadlock_in_handler(int number) {
    alarm(1);
    deadlock();
}

static void sleep_in_handler(int number) {
    sleep_for_good();
}

static void deadlock_under_a_handler(void) {
    signal(SIGALRM, pause_in_handler);
    alarm(1);
    deadlock();
}

static void deadlock_between_two_signals(void) {
    signal(SIGALRM, sleep_in_handler);
    signal(SIGUSR1, deadlock_in_handler);
    kill(getpid(), SIGUSR1);
    sleep_for_good();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "handler")) {
        fork_in_handler();
    } else if (!strcmp(argv[1], "sleeping")) {
        fork_workers(sleep_for_good);
    } else if (!strcmp(argv[1], "deadlocked")) {
        fork_workers(deadlock);
    } else if (!strcmp(argv[1], "deadlocked-under-handler")) {
        fork_workers(deadlock_under_a_handler);
    } else if (!strcmp(argv[1], "deadlocked-in-handler")) {
        fork_workers(deadlock_between_two_signals);
    } else {
        fork_workers(keep_serving);
    }
    puts("ready");
    fflush(stdout);
    struct pollfd input = {.fd = 0, .events = POLLIN};
    while (poll(&input, 1, 100) == 0) {
    }
    return 0;
}
