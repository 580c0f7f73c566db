// A handler jumps out of each function's first call, one instruction later each time. Its later calls are timed.
// hook: f*@jumps_out_of_first_calls
// builds: default
// not-with: aarch64 el8 bullseye trixie
// expect: all(function(f"f{n:04o}")["calls"] - function(f"f{n:04o}")["untimed"] >= 10 for n in range(1024))
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

#define EIGHT(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7)
#define SIXTY_FOUR(DO, n) \
    EIGHT(DO, n##0) EIGHT(DO, n##1) EIGHT(DO, n##2) EIGHT(DO, n##3) \
    EIGHT(DO, n##4) EIGHT(DO, n##5) EIGHT(DO, n##6) EIGHT(DO, n##7)
#define HALF(DO, n) \
    SIXTY_FOUR(DO, n##0) SIXTY_FOUR(DO, n##1) SIXTY_FOUR(DO, n##2) SIXTY_FOUR(DO, n##3) \
    SIXTY_FOUR(DO, n##4) SIXTY_FOUR(DO, n##5) SIXTY_FOUR(DO, n##6) SIXTY_FOUR(DO, n##7)
#define ALL(DO) HALF(DO, f0) HALF(DO, f1)
#define COUNT 1024
#define DEFINE(name) __attribute__((noipa)) long name(long n) { return n * 31 + 100000; }
#define LIST(name) name,

ALL(DEFINE)
static long (*const all[])(long) = {ALL(LIST)};
static sigjmp_buf top;
static volatile int steps_left;

static void on_step(int number) {
    if (--steps_left <= 0) {
        siglongjmp(top, 1);
    }
}

int main(void) {
    signal(SIGTRAP, on_step);
    long sum = all[0](0);
    for (volatile int n = 1; n < COUNT; n++) {
        steps_left = n;
        if (!sigsetjmp(top, 1)) {
            __asm__ volatile("pushf; orl $0x100, (%%rsp); popf" ::: "memory");
            all[n](n);
            for (;;) {
            }
        }
    }
    for (int n = 0; n < 10 * COUNT; n++) {
        sum += all[n % COUNT](n);
    }
    printf("%ld\n", sum);
}
