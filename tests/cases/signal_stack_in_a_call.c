// A handler on another stack makes a hooked call. What the interrupted call does afterwards is still its own.
// hook: outer inner plain keyed
// options: --by 'keyed: {arg0:i64}' --idle usleep
// calls: outer=200 inner=200 usleep=200 plain=100 keyed=100
// expect: paths()["outer;inner"] == 200
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile long sum;

__attribute__((noipa)) void plain(long n) { sum += n; }

__attribute__((noipa)) void keyed(long n) { sum += 2 * n; }

__attribute__((noipa)) void inner(long n) { sum += 3 * n; }

static void on_signal(int signal) {
    (signal == SIGUSR1 ? plain : keyed)(1);
    sum++;
}

__attribute__((noipa)) void outer(int signal) {
    raise(signal);
    inner(1);
    usleep(1);
    sum++;
}

int main(void) {
    enum { ROOM = 1 << 20 };
    sigaltstack(&(stack_t){.ss_sp = malloc(ROOM), .ss_size = ROOM}, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, 0);
    sigaction(SIGUSR2, &action, 0);
    for (int round = 0; round < 100; round++) {
        outer(SIGUSR1);
        outer(SIGUSR2);
    }
    printf("%ld\n", sum);
}
