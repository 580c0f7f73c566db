// gcc makes copies of a function with other arguments. They count under one name, and show no wrong value.
// flags: -O3 -fno-builtin
// hook: scale mempcpy memcpy
// options: --describe 'scale: {arg0:i64}'
// calls: scale=200
// expect: set(descriptions("scale")) <= {"?", "3", "5"}
// expect: 100 <= function("mempcpy")["calls"] < 110 and function("memcpy")["calls"] < 50
// not-with: asan clang
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

static volatile long sum;

static __attribute__((noinline)) void scale(long factor, long n) {
    for (long i = 0; i < factor; i++) {
        sum += n * factor;
    }
}

int main(void) {
    char copy[8];
    for (long n = 1000; n < 1100; n++) {
        scale(3, n);
        scale(5, n);
        sum += *((char *)mempcpy(copy, "abcdefg", 4) - 1);
    }
    printf("%ld\n", sum);
}
