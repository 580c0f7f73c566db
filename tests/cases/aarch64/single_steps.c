// A child is stepped through hooked calls. At each instruction in a module, a signal's handler unwinds to main.
// Stepping is slow, so the counter is made to read as it would at full speed. Otherwise no call would be ordinary.
// flags: -rdynamic
// hook: plain
// calls: plain=20003
// expect: int(stderr.split("steps: ")[1].split()[0]) < 250
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static int lost;

__attribute__((noipa)) long plain(long n) { return n * 3 + 1; }

static void unwind(int signal, siginfo_t *info, void *context) {
    void *frames[32];
    Dl_info found;
    // Generated code has no unwind rules.
    int is_fine = !dladdr((void *)((ucontext_t *)context)->uc_mcontext.pc, &found);
    for (int count = backtrace(frames, 32); count-- > 0;) {
        is_fine |= dladdr(frames[count], &found) && found.dli_sname && !strcmp(found.dli_sname, "main");
    }
    lost += !is_fine;
}

// The tracer steps from one breakpoint to the next.
__attribute__((noipa)) void marked_call(void) {
    asm volatile("brk #0");
    plain(1);
    asm volatile("brk #0");
}

static struct user_regs_struct registers;

static void copy_registers(pid_t child, int request) {
    ptrace(request, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof registers});
}

static void go_on(pid_t child, int request, int signal) {
    ptrace(request, child, 0, signal);
    waitpid(child, NULL, 0);
    copy_registers(child, PTRACE_GETREGSET);
}

static void skip_instruction(pid_t child) {
    registers.pc += 4;
    copy_registers(child, PTRACE_SETREGSET);
}

// Has the handler run, and comes back to the same instruction.
static void interrupt(pid_t child) {
    unsigned long pc = registers.pc, sp = registers.sp;
    go_on(child, PTRACE_SYSCALL, SIGUSR1);
    while (registers.pc != pc || registers.sp != sp) go_on(child, PTRACE_SYSCALL, 0);
}

static long step_through_call(pid_t child, int is_interrupted, unsigned long *time, unsigned long cost) {
    enum { BREAKPOINT = 0xd4200000, READ_COUNTER = 0xd53be040 };
    go_on(child, PTRACE_CONT, 0);
    skip_instruction(child);
    for (long steps = 0;; steps++) {
        unsigned instruction = ptrace(PTRACE_PEEKTEXT, child, registers.pc, 0);
        if (instruction == BREAKPOINT) return skip_instruction(child), steps;
        if (is_interrupted) interrupt(child);
        go_on(child, PTRACE_SINGLESTEP, 0);
        if ((instruction & ~31) == READ_COUNTER) {
            registers.regs[instruction & 31] = *time += cost;
            copy_registers(child, PTRACE_SETREGSET);
        }
    }
}

int main(void) {
    pid_t child = fork();
    if (child == 0) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = unwind, .sa_flags = SA_SIGINFO}, NULL);
        raise(SIGUSR1);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        // The first call from its place makes a gate.
        for (int round = 0; round < 3; round++) {
            marked_call();
            for (long n = 0; round == 0 && n < 20000; n++) plain(n);
        }
        _exit(lost);
    }
    waitpid(child, NULL, 0);
    unsigned long time;
    asm("mrs %0, cntvct_el0" : "=r"(time));
    go_on(child, PTRACE_CONT, 0);
    skip_instruction(child);
    go_on(child, PTRACE_CONT, 0);
    skip_instruction(child);
    step_through_call(child, 1, &time, 40);
    fprintf(stderr, "steps: %ld\n", step_through_call(child, 0, &time, 40));
    int status;
    ptrace(PTRACE_DETACH, child, 0, 0);
    waitpid(child, &status, 0);
    printf("%#x\n", status);
}
