// A signal handler waits, having interrupted a function within the bytes that a patch replaces.
#include "common.h"

long interrupted(long value);
__asm__(
    ".text\n"
    ".globl interrupted\n"
    ".type interrupted, @function\n"
    "interrupted:\n"
    ".cfi_startproc\n"
    "mov %edi, %eax\n"
    "inc %eax\n"
    "inc %eax\n"
    "inc %eax\n"
    "ret\n"
    ".cfi_endproc\n"
    ".size interrupted, . - interrupted\n");

static void on_step(int signal, siginfo_t *info, void *context) {
    enum { TRAP_FLAG = 0x100 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] |= TRAP_FLAG;
    if (registers[REG_RIP] == (greg_t)interrupted + 2) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        say_ready();
        wait_for_end_of_input();
    }
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    raise(SIGTRAP);
    printf("%ld\n", interrupted(39));
}
