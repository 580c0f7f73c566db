// Two functions tail-call each other a million times without growing the stack.
// not-with: O0 asan
// hook: is_even is_odd
// calls: is_even=500001 is_odd=500001
// untimed: is_even is_odd
// expect: function("is_even")["total"] > 0
#include <stdio.h>

static volatile long steps;
int is_odd(long n);

__attribute__((noipa)) int is_even(long n) {
    steps++;
    return n == 0 ? 1 : is_odd(n - 1);
}

__attribute__((noipa)) int is_odd(long n) {
    steps++;
    return n == 0 ? 0 : is_even(n - 1);
}

int main(void) {
    int even = is_even(1000001);
    printf("%d %ld\n", even, steps);
}
