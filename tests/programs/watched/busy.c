// busy THREADS: each thread runs one long call after another, until the input ends.
#include "common.h"

KEPT void handle(void) {
    spin(30000);
}

static void *serve(void *unused) {
    for (;;) {
        handle();
    }
}

int main(int count, char **arguments) {
    for (int index = 0; index < atoi(arguments[1]); index++) {
        start_thread(serve);
    }
    say_ready();
    getchar();
}
