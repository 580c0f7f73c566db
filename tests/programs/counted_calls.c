// Calls that cost a known number of calls of `tick`, on two threads. Then it waits for its input to end.
#include <pthread.h>
#include <stdio.h>

static volatile long ticks;
#define FUNCTION __attribute__((noipa, optimize("O0"))) void

FUNCTION tick(void) {
    ticks++;
}

FUNCTION leaf(int n) {
    while (n--) {
        tick();
    }
}

FUNCTION twig(int n) {
    tick();
}

FUNCTION branch(int n) {
    twig(n);
    leaf(n);
    leaf(2 * n);
}

FUNCTION cycle(int n) {
    tick();
    if (n) {
        cycle(n - 1);
    } else {
        branch(1);
    }
}

FUNCTION finished(void) {
    ticks = 0;
}

static void *other(void *unused) {
    cycle(3);
    return unused;
}

int main(void) {
    pthread_t thread;
    branch(2);
    branch(9);
    branch(4);
    leaf(1);
    pthread_create(&thread, 0, other, 0);
    pthread_join(thread, 0);
    finished();
    getchar();
}
