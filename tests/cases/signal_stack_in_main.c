// The signal stack is a local array of main, so a handler runs at higher addresses than the code that it interrupts.
// hook: work in_handler
// builds: default clang
// calls: work=5000000
// untimed: work
// expect: function("in_handler")["calls"] == int(stderr.split("handled ")[1].split()[0])
// expect: function("work")["total"] < elapsed_ns
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile long handled;

__attribute__((noipa)) long work(long n) { return n * 3 + 1; }

__attribute__((noipa)) void in_handler(void) { handled++; }

static void on_alarm(int signal) {
    in_handler();
    __asm__ volatile("");
}

int main(void) {
    char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_RESTART}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, 0);
    long sum = 0;
    for (long n = 0; n < 5000000; n++) {
        sum += work(n);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
    printf("%ld\n", sum);
    fprintf(stderr, "handled %ld\n", handled);
}
