// A sort whose cost grows with the square of its input, queries with many keys, and an event loop that mostly sleeps.
#include <poll.h>
#include <stdio.h>

static volatile long sum;

__attribute__((noipa)) void sort(long rows) {
    for (long n = 0; n < rows * rows; n++) {
        sum++;
    }
}

__attribute__((noipa)) void query(const char *text, long steps) {
    while (steps--) {
        sum++;
    }
}

__attribute__((noipa)) void turn(int timeout) {
    poll(0, 0, timeout);
    sum++;
}

int main(void) {
    char text[64];
    for (long n = 0; n < 2000; n++) {
        sort(16 << n % 6);
    }
    for (int n = 0; n < 20000; n++) {
        snprintf(text, sizeof text, "get %d", n);
        query(text, 1);
        query("heavy", 3000);
    }
    turn(0);
    turn(500);
}
