// A library's constructor changes the environment, and starts threads that run a hooked function at once.
// library: -DLIBRARY
// link: -L. -lcase
// flags: -pthread
// hook: work spin
// builds: O0
// calls: work=4
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBRARY
__attribute__((noipa)) int work(int n) { return n * 3 + 1; }

__attribute__((noipa)) long spin(long n) { return n * 5 + 1; }

static void *keep_spinning(void *unused) {
    for (;;) {
        spin(1);
    }
}

__attribute__((constructor)) static void start(void) {
    setenv("SOME_DEFAULT", "1", 0);
    work(0);
    pthread_t thread;
    pthread_create(&thread, 0, keep_spinning, 0);
}
#else
int work(int);

int main(int count, char **arguments) {
    printf("%d %d %d\n", work(1), getenv("LD_PRELOAD") != 0, getenv("SLOWCALL_AGENT") != 0);
    fflush(stdout);
    if (count == 1 && fork() == 0) {
        execl(arguments[0], arguments[0], "child", (char *)0);
    }
    wait(0);
}
#endif
