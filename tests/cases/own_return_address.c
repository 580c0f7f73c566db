// A function that looks up its return address must find the real one.
// hook: who_calls plain
// calls: who_calls=2 plain=1
// untimed: who_calls
// expect: function("who_calls")["untimed_reasons"] == {"counted_only": 2}
// not-with: asan
#include <stdio.h>

int main(void);

__attribute__((noipa)) long who_calls(void) { return (char *)__builtin_return_address(0) - (char *)main; }

__attribute__((noipa)) long plain(long a, long b, long c, long d, long e, long f, long on_stack) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return a + on_stack;
}

int main(void) {
    printf("%ld\n", who_calls());
    printf("%ld\n", who_calls());
    printf("%ld\n", plain(1, 2, 3, 4, 5, 6, 7));
}
