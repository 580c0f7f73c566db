// A restartable sequence starts just after the instruction that a patch would displace.
// builds: default
// hook: add_one plain
// calls: plain=1
// expect: skipped("add_one")
#include <stdio.h>

#include "functions.h"

extern char descriptor[];
void add_one(void **armed, void *descriptor, long *counter);
asm(".pushsection .data\n .balign 32\n descriptor: .long 0, 0\n .quad 1f, 2f - 1f, 3f\n .popsection\n"
    ".pushsection .text\n"
    FUNCTION(add_one) "str x1, [x0]\n 1: ldr x3, [x2]\n add x3, x3, #1\n str x3, [x2]\n 2: ret\n .inst 0xd428bc00\n 3: ret\n"
    END(add_one)
    ".popsection");

__attribute__((noipa)) long plain(long n) { return n * 31 + 100000; }

int main(void) {
    void *armed;
    long counter = 0;
    add_one(&armed, descriptor, &counter);
    printf("%ld\n", plain(counter));
}
