// `serve` recovers from a signal on another stack and works on, so only `probe` is unwound.
// hook: serve probe
// builds: default fixed
// calls: serve=1 probe=1
// expect: function("serve")["unwound"] == 0 and function("serve")["max"] >= 20e6
// expect: function("probe")["unwound"] == 1
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static sigjmp_buf recovery;
static char room[1 << 16];

static void on_signal(int signal) { siglongjmp(recovery, 1); }

__attribute__((noipa)) int probe(void) { return raise(SIGUSR1) + 1; }

__attribute__((noipa)) int serve(void) {
    if (!sigsetjmp(recovery, 1)) {
        probe();
    }
    return usleep(20000) + 1;
}

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    printf("%d\n", serve());
}
