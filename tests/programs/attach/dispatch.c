// A second thread intercepts its own system calls, makes none, and is killed if one is made for it.
#include "common.h"
#include <sys/prctl.h>

static volatile char selector;

static void *keep_calling(void *unused) {
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector)) {
        _exit(3);
    }
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    while (!is_over) {
        tick(1);
    }
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    return 0;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, 0, keep_calling, 0);
    while (!selector) {
        usleep(1000);
    }
    say_ready();
    wait_for_end_of_input();
    is_over = 1;
    pthread_join(other, 0);
    puts("ended");
}
