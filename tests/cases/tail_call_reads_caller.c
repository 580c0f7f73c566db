// A tail call hands on its function's return address, so the callee must find the real one there.
// builds: default clang fixed
// hook: forwards forwards_twice calls
// calls: forwards=2 forwards_twice=1 calls=1
// untimed: forwards forwards_twice
// expect: function("forwards_twice")["untimed_reasons"] == {"counted_only": 1}
#include <stdio.h>

int main(void);

static volatile long steps;

__attribute__((noipa)) long who_calls(void) { return (char *)__builtin_return_address(0) - (char *)main; }

__attribute__((noipa)) long forwards(void) {
    steps++;
    return who_calls();
}

__attribute__((noipa)) long forwards_twice(void) {
    steps++;
    return forwards();
}

__attribute__((noipa)) long calls(void) { return who_calls() + steps; }

int main(void) {
    printf("%ld\n", forwards());
    printf("%ld\n", forwards_twice());
    printf("%ld\n", calls());
}
