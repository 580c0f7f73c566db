// The branch back to the entry lies between a load-exclusive and its store, where no patch may go.
// builds: default
// hook: acquire plain
// calls: plain=1
// expect: skipped("acquire")
#include <stdio.h>

#include "functions.h"

void acquire(int *lock);
asm(".pushsection .text\n"
    FUNCTION(acquire) "1: mov w2, #1\n ldaxr w1, [x0]\n cbnz w1, 1b\n stxr w1, w2, [x0]\n cbnz w1, 1b\n ret\n" END(acquire)
    ".popsection");

__attribute__((noipa)) long plain(long n) { return n * 31; }

int main(void) {
    int lock = 0;
    acquire(&lock);
    printf("%ld\n", plain(lock));
}
