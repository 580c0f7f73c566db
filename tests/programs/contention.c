// contention MODE: calls of `handle` wait for other threads, in ways that invite blaming the wrong one.
#define _GNU_SOURCE
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { TICKETS = 1024 };

static const char *mode;
static pthread_mutex_t users = PTHREAD_MUTEX_INITIALIZER, orders = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, answered, never, holding;
static atomic_int may_enter[TICKETS] = {1}, next_ticket;
static volatile int sink;
static _Thread_local int calls;

static int is(const char *name) { return strcmp(mode, name) == 0; }

// A fair lock whose waiters have a futex each, as in parking_lot.
KEPT static int queue_up(void) {
    int ticket = next_ticket++ % TICKETS;
    while (!atomic_exchange(&may_enter[ticket], 0)) syscall(SYS_futex, &may_enter[ticket], FUTEX_WAIT_PRIVATE, 0, NULL);
    return ticket;
}

KEPT static void hand_on(int ticket) {
    may_enter[(ticket + 1) % TICKETS] = 1;
    sink = syscall(SYS_futex, &may_enter[(ticket + 1) % TICKETS], FUTEX_WAKE_PRIVATE, 1);
}

KEPT static void touch(pthread_mutex_t *lock) {
    pthread_mutex_lock(lock);
    sink = pthread_mutex_unlock(lock);
}

KEPT static void ask_database(void) {
    sem_post(&asked);
    sink = sem_wait(&answered);
}

KEPT static void time_out(long milliseconds) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + milliseconds * 1000000;
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    sink = sem_clockwait(&never, CLOCK_MONOTONIC, &until);
}

KEPT int handle(int is_odd) {
    if (is("queue")) hand_on(queue_up());
    if (is("crowd") || is("two-locks") || is("long")) touch(&users);  // USERS
    if (is("sleepers") && ++calls % 4 == 0) usleep(100000 + 1000 * calls);
    if (is("two-locks")) touch(&orders);  // ORDERS
    if (is("time-out") && is_odd) time_out(70);
    if (is("time-out") || is("long")) ask_database();
    return sink + 1;
}

static void *database(void *unused) {
    pthread_setname_np(pthread_self(), "database");
    while (sem_wait(&asked) == 0) usleep(30000), sem_post(&answered);
    return unused;
}

static void *hold(void *lock) {
    pthread_setname_np(pthread_self(), lock == &users ? "users-holder" : "orders-holder");
    int ticket = is("queue") ? queue_up() : pthread_mutex_lock(lock);
    sem_post(&holding);
    usleep(lock == &users ? 100000 : 180000);
    is("queue") ? hand_on(ticket) : (void)pthread_mutex_unlock(lock);
    return NULL;
}

static void *work(void *unused) {
    while (usleep(10000) == 0) handle(0);
    return unused;
}

static void start(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, argument);
}

static void have_held(pthread_mutex_t *lock) {
    start(hold, lock);
    sem_wait(&holding);
}

int main(int argc, char **argv) {
    mode = argv[1];
    int workers = is("queue") ? 8 : is("crowd") ? 64 : is("sleepers") ? 300 : 0;
    start(database, NULL);
    for (int worker = 0; worker < workers; worker++) start(work, NULL);
    for (int round = 0; round < 3; round++) {
        for (int call = 0; call < 12; call++) workers ? usleep(30000) : handle(0);
        if (!is("time-out")) have_held(&users);
        if (is("two-locks")) have_held(&orders);
        workers ? usleep(150000) : handle(1);
    }
    _exit(0);
}
