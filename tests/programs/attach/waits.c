// Its threads sleep and wait in epoll through an attach. It says how each wait ended.
#include "common.h"
#include <errno.h>
#include <sys/epoll.h>
#include <time.h>

enum { SECONDS = 8 };

static void *wait_in_epoll(void *unused) {
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN});
    int count = epoll_wait(poller, &(struct epoll_event){0}, 1, -1);
    printf("epoll %d\n", count < 0 ? -errno : count);
    return unused;
}

static void *sleep_once(void *unused) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    int result = nanosleep(&(struct timespec){SECONDS}, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    long milliseconds = (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000;
    printf("sleep %d %ld\n", result, milliseconds / 1000);
    return unused;
}

int main(int count, char **arguments) {
    say_ready();
    (strcmp(arguments[1], "epoll") ? sleep_once : wait_in_epoll)(NULL);
}
