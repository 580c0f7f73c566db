// Requests that are quick, but for a few that sleep on one line, and as many as the first argument says on another.
// With a second argument it prints its pid and waits for a line first. It then ends with a request that hangs, on a
// mutex whose owner reads standard input.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { REQUESTS = 2000, HANGING = -1 };

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_locked;
static volatile int retries, sink;

__attribute__((noinline)) static void flush_log(void) {
    usleep(20000); // FLUSH
    sink++;
}

__attribute__((noinline)) static void retry(void) {
    usleep(40000); // RETRY
    sink++;
}

__attribute__((noipa)) void handle(int request) {
    if (request == HANGING) {
        pthread_mutex_lock(&table_lock); // STUCK
        pthread_mutex_unlock(&table_lock);
    }
    if (request % 400 == 399) flush_log();
    if (request % 100 == 50 && retries-- > 0) retry();
    sink++;
}

static void *reload(void *unused) {
    char byte;
    pthread_setname_np(pthread_self(), "reloader");
    pthread_mutex_lock(&table_lock);
    pthread_barrier_wait(&is_locked);
    sink += read(0, &byte, 1); // HOLDER
    pthread_mutex_unlock(&table_lock);
    return unused;
}

static void serve(void) {
    for (int request = 0; request < REQUESTS; request++) handle(request);
}

int main(int count, char **arguments) {
    retries = atoi(arguments[1]);
    if (count == 2) {
        serve();
        return 0;
    }
    pthread_t reloader;
    pthread_barrier_init(&is_locked, NULL, 2);
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    serve();
    pthread_create(&reloader, NULL, reload, NULL);
    pthread_barrier_wait(&is_locked);
    handle(HANGING);
    return pthread_join(reloader, NULL);
}
