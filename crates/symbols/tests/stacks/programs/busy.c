// Runs through frames of many shapes between two signals.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline, noclone))

static volatile int total;

static inline int mix(int value) { return value * total + 31; }

KEPT int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

KEPT int many_arguments(int a, int b, int c, int d, int e, int f, int g, int h) {
    volatile char locals[50000];
    locals[a] = b + c + d + e + f + g + h;
    return locals[a];
}

KEPT int variable(int count) {
    int numbers[count];
    for (int index = 0; index < count; index++) numbers[index] = mix(index) % 7;
    qsort(numbers, count, sizeof *numbers, compare);
    return numbers[0];
}

KEPT int work(int choice) {
    _Alignas(64) char text[64];
    switch (choice) {
        case 0: return mix(many_arguments(1, 2, 3, 4, 5, 6, 7, total));
        case 1: return mix(variable(3));
        case 2: return mix(snprintf(text, sizeof text, "%d %g", total, 1.5));
        case 3: return variable(12) + 3;
        case 4: return work(0) * work(1);
        default: return 0;
    }
}

int main(void) {
    raise(SIGUSR1);
    for (int choice = 0; choice < 5; choice++) total = work(choice) & 0xff;
    raise(SIGUSR1);
    return 0;
}
