// A timer's handler jumps out of whatever it interrupts, the profiler included. Timing must go on afterwards.
// hook: outer inner calm
// calls: calm=1000
// expect: set(paths()) <= {"outer", "outer;inner", "calm"} and function("outer")["unwound"] > 100
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

static sigjmp_buf top;
static volatile long jumps;
static volatile long sum;

__attribute__((noipa)) long inner(long n) {
    return n * 31 + 100000;
}

__attribute__((noipa)) long outer(long n) {
    return inner(n) + inner(n + 1);
}

__attribute__((noipa)) long calm(long n) {
    return n * 37 + 100000;
}

static void on_alarm(int number) {
    siglongjmp(top, 1);
}

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
    if (sigsetjmp(top, 1)) {
        jumps++;
    }
    if (jumps < 2000) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = jumps % 2 ? SA_ONSTACK : 0}, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 50 + jumps % 13}}, 0);
        for (;;) {
            sum += outer(sum);
        }
    }
    for (long n = 0; n < 1000; n++) {
        sum += calm(n);
    }
    printf("%ld\n", jumps);
}
