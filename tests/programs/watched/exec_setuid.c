// Its children execute ./setuid during a late call. It says how many of them got the file's owner as their user.
#include "common.h"

#define CHILDREN 60

// The kernel takes a while to copy so many, which widens the race.
static char *words[20000];

// This thread is sampled, as it might be the one to end the wait in `handle`.
static void *execute(void *unused) {
    spin(5000);
    execv("./setuid", words);
    _exit(1);
}

KEPT void handle(void) {
    sem_t never;
    sem_init(&never, 0, 0);
    sem_wait(&never);
}

int main(int count, char **arguments) {
    if (count > 1) {
        return geteuid() == getuid();
    }
    for (size_t index = 0; index + 1 < sizeof words / sizeof *words; index++) {
        words[index] = "word";
    }
    int privileged = 0;
    for (int index = 0; index < CHILDREN; index++) {
        if (fork() == 0) {
            start_thread(execute);
            handle();
        }
        int status;
        wait(&status);
        privileged += status == 0;
    }
    printf("%d of %d\n", privileged, CHILDREN);
}
