// Each call of `work` calls `tick` once more than the last did, until the input ends. It then prints whether every
// result was right.
#include <poll.h>
#include <stdio.h>

__attribute__((noipa)) long tick(long n) {
    return n * 31 + 100000;
}

__attribute__((noipa)) long work(long n, const char *text) {
    long wrong = 0;
    for (long i = 0; i < n; i++) {
        wrong += tick(i) != i * 31 + 100000;
    }
    return wrong;
}

int main(void) {
    long wrong = 0;
    char text[32];
    puts("ready");
    fflush(stdout);
    for (long n = 1; !poll(&(struct pollfd){0, POLLIN}, 1, 0); n++) {
        sprintf(text, "%ld", n);
        wrong += work(n, text);
    }
    printf("%ld wrong\n", wrong);
}
