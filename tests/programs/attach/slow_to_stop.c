// A child has a thread in vfork, where it can't be stopped, until a line of input comes.
#include "common.h"
#include <sys/wait.h>

static void *wait_in_vfork(void *unused) {
    if (vfork() == 0) {
        char byte;
        write(1, "ready\n", 6);
        read(0, &byte, 1);
        _exit(0);
    }
    write(1, "went on\n", 8);
    return 0;
}

int main(void) {
    if (fork() == 0) {
        pthread_t thread;
        pthread_create(&thread, 0, wait_in_vfork, 0);
    }
    for (;;) {
        pause();
    }
}
