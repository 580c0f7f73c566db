// The faulting instruction is among the displaced ones, and the signal handler throws.
// flags: -fnon-call-exceptions
// hook: load load_if divide catch_own store_after_push
// not-with: aarch64
// builds: default fixed static-unwinder
// calls: load=2 load_if=3 divide=2 catch_own=2 store_after_push=2
// expect: [function(name)["unwound"] for name in ["load", "load_if", "divide", "catch_own"]] == [1, 1, 1, 0]
#include <csignal>
#include <cstdio>
#include <initializer_list>

extern "C" long load_if(long *from, int is_wanted), divide(long, long, long), store_after_push(long *to);

asm(".macro function name\n .globl \\name\n .type \\name, @function\n .p2align 4\n \\name: .cfi_startproc\n .endm\n"
    ".macro end name\n .cfi_endproc\n .size \\name, . - \\name\n .endm\n"
    ".pushsection .text\n"
    "function load_if\n test %esi, %esi\n je 1f\n mov (%rdi), %rax\n ret\n 1: mov $7, %eax\n ret\n end load_if\n"
    "function divide\n mov %edi, %eax\n cltd\n idiv %esi\n ret\n end divide\n"
    "function store_after_push\n push %rbx\n .cfi_def_cfa_offset 16\n .cfi_offset rbx, -16\n xor %ebx, %ebx\n"
    "mov %ebx, (%rdi)\n mov $5, %eax\n pop %rbx\n .cfi_def_cfa_offset 8\n ret\n end store_after_push\n"
    ".popsection");

__attribute__((noipa)) long load(long *from) { return *from * 3 + 1; }

__attribute__((noipa)) long catch_own(long *from) {
    try {
        return *from * 3 + 1;
    } catch (int) {
        return -1;
    }
}

template <class Call> __attribute__((noipa)) void attempt(Call call) {
    try {
        printf("%ld\n", call());
    } catch (int signal) {
        printf("caught %d\n", signal);
    }
}

int main() {
    struct sigaction action = {};
    action.sa_handler = [](int signal) { throw signal; };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    sigaction(SIGFPE, &action, nullptr);
    long good = 1;
    for (long *pointer : {&good, (long *)nullptr}) {
        attempt([=] { return load(pointer); });
        attempt([=] { return load_if(pointer, 1); });
        attempt([=] { return divide(6, pointer != nullptr, 0); });
        attempt([=] { return catch_own(pointer); });
        attempt([=] { return store_after_push(pointer); });
    }
    attempt([] { return load_if(nullptr, 0); });
}
