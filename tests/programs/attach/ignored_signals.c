// Gets a signal that it ignores all the time, while its second thread is in epoll_wait.
#include "common.h"
#include <sys/epoll.h>

static void *count_interruptions(void *unused) {
    int poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    say_ready();
    int interruptions = 0;
    while (epoll_wait(poller, &event, 1, 100000) < 0) {
        interruptions++;
    }
    printf("interruptions %d\n", interruptions);
    return 0;
}

int main(void) {
    pid_t parent = getpid();
    if (fork() == 0) {
        while (getppid() == parent) {
            kill(parent, SIGWINCH);
            usleep(1000);
        }
        _exit(0);
    }
    pthread_t thread;
    pthread_create(&thread, 0, count_interruptions, 0);
    pthread_join(thread, 0);
}
