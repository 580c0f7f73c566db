// Unwinds from every instruction of a hooked call. In generated code an unwind may stop; elsewhere it must reach main.
// flags: -rdynamic
// hook: outer inner
// options: --describe 'inner: {arg1:str}'
// expect: function("inner")["calls"] == 40
// not-with: aarch64 asan
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static long steps;
static long lost;

__attribute__((noipa)) long inner(long n, const char *text) {
    return n * 31 + text[0];
}

__attribute__((noipa)) long outer(long n) {
    char text[] = "text";
    return inner(n, text) + 1;
}

static void on_step(int number, siginfo_t *about, void *context) {
    void *frames[32];
    int count = backtrace(frames, 32);
    int has_main = 0;
    Dl_info info;
    for (int i = 0; i < count; i++) {
        has_main |= dladdr(frames[i], &info) && info.dli_sname && !strcmp(info.dli_sname, "main");
    }
    steps++;
    lost += !has_main && dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &info);
}

__attribute__((naked)) static void flip_trap_flag(void) {
    asm("pushf; .cfi_adjust_cfa_offset 8; xorq $0x100, (%rsp); popf; .cfi_adjust_cfa_offset -8; ret");
}

int main(void) {
    void *frames[4];
    backtrace(frames, 4);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    long sum = 0;
    for (int round = 0; round < 40; round++) {
        if (round % 13 == 0) {
            flip_trap_flag();
        }
        sum += outer(round);
        if (round % 13 == 0) {
            flip_trap_flag();
        }
    }
    printf("%ld %d %ld\n", sum, steps > 20, lost);
}
