// It computes, and never waits for work.
#include <stdio.h>

__attribute__((noinline)) unsigned long crunch(unsigned long seed) {
    for (int round = 0; round < 1000000; round++) seed = seed * 31 + (seed >> 7);
    return seed;
}

int main(void) {
    unsigned long sum = 1;
    for (int count = 0; count < 800; count++) sum = crunch(sum);
    printf("%lu\n", sum);
    return 3;
}
