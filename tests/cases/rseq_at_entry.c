// A restartable sequence starts within the bytes that a patch would displace.
// builds: default
// not-with: aarch64 bullseye el8
// hook: add_one plain
// calls: plain=1
// expect: skipped("add_one")
#include <stdio.h>

extern char descriptor[];
void add_one(void **armed, void *descriptor, long *counter);
__asm__(
    ".pushsection .data\n"
    ".balign 32\n"
    "descriptor: .long 0, 0\n"
    ".quad 1f, 2f - 1f, 3f\n"
    ".popsection\n"
    ".pushsection .text\n"
    ".globl add_one\n"
    ".type add_one, @function\n"
    "add_one: .cfi_startproc\n"
    "mov %rsi, (%rdi)\n"
    "1: mov (%rdx), %rax\n"
    "inc %rax\n"
    "mov %rax, (%rdx)\n"
    "2: ret\n"
    ".byte 0x0f, 0xb9, 0x3d\n"
    ".long 0x53053053\n"
    "3: ret\n"
    ".cfi_endproc\n"
    ".size add_one, . - add_one\n"
    ".popsection\n");

__attribute__((noipa)) long plain(long n) {
    return n * 31 + 100000;
}

int main(void) {
    void *armed;
    long counter = 0;
    add_one(&armed, descriptor, &counter);
    printf("%ld\n", plain(counter));
}
