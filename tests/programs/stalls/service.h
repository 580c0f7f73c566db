// What every shape of server shares: a handler with three ways to be slow, its helpers, and a background thread.
#pragma once
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SLOW_MICROSECONDS = 80000, MOST_CLIENTS = 64 };

static const char RESPONSE[] = "HTTP/1.1 204 No Content\r\n\r\n";
static struct sockaddr_in database_address;
static __thread int database = -1;

static void spawn(void *(*work)(void *), long argument) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)argument);
    pthread_detach(thread);
}

static int listen_on_any_port(struct sockaddr_in *address) {
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (bind(listener, (void *)address, size) || listen(listener, MOST_CLIENTS)) exit(1);
    getsockname(listener, (void *)address, &size);
    return listener;
}

// The test plays the database. A slow query is a capital letter.
static void query(char question) {
    if (database < 0) {
        database = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(database, (void *)&database_address, sizeof database_address)) exit(1);
    }
    if (write(database, &question, 1) != 1) exit(1);
    if (question == 'P') poll(&(struct pollfd){database, POLLIN, 0}, 1, -1);  // polled
    if (read(database, &question, 1) != 1) exit(1);  // query
}

struct future {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int is_ready;
};

static void *fulfil(void *argument) {
    struct future *future = argument;
    usleep(SLOW_MICROSECONDS);
    pthread_mutex_lock(&future->lock);
    future->is_ready = 1;
    pthread_cond_signal(&future->changed);
    pthread_mutex_unlock(&future->lock);
    return NULL;
}

__attribute__((noinline)) static void await_helper(void) {
    struct future future = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
    pthread_mutex_lock(&future.lock);
    spawn(fulfil, (long)&future);
    while (!future.is_ready) pthread_cond_wait(&future.changed, &future.lock);  // future
    pthread_mutex_unlock(&future.lock);
}

__attribute__((noinline)) static void handle(int client, const char *request) {
    if (strstr(request, " /quit")) exit(0);
    if (strstr(request, " /hang")) pause();  // hang
    if (strstr(request, " /sleep")) usleep(SLOW_MICROSECONDS);  // sleep
    if (strstr(request, " /future")) await_helper();
    query(strstr(request, " /query") ? 'Q' : strstr(request, " /polled") ? 'P' : 'q');
    if (write(client, RESPONSE, sizeof RESPONSE - 1) < 0) exit(1);
}

// Says whether the client is still there.
static int serve_one(int client) {
    char request[256] = {0};
    if (read(client, request, sizeof request - 1) <= 0) return close(client), 0;
    handle(client, request);
    return 1;
}

// Its work takes longer than any request, and every third round longer still.
static void *housekeep(void *unused) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    prctl(PR_SET_NAME, "housekeeper");
    pthread_mutex_lock(&lock);
    for (int round = 0;; round++) {
        struct timespec soon;
        clock_gettime(CLOCK_REALTIME, &soon);
        pthread_cond_timedwait(&never, &lock, &soon);
        usleep(round % 3 == 0 ? 3 * SLOW_MICROSECONDS : SLOW_MICROSECONDS / 8);
    }
    return unused;
}

// Takes the database's port, and prints the server's.
static int start(const char *database_port) {
    struct sockaddr_in address;
    int listener = listen_on_any_port(&address);
    database_address = address;
    database_address.sin_port = htons(atoi(database_port));
    spawn(housekeep, 0);
    printf("%d %d\n", ntohs(address.sin_port), getpid());
    fflush(stdout);
    return listener;
}
