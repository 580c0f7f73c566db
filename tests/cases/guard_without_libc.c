// The program makes a guard page in its stack with a system call of its own, which no probe sees.
// hook: work
// not-with: aarch64
// builds: default
// calls: work=2
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noipa)) int work(int n) { return usleep(5000 * n) + n; }

static long protect(void *page, long protection) {
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(SYS_mprotect), "D"(page), "S"(4096), "d"(protection)
                     : "rcx", "r11", "memory");
    return result;
}

int main(void) {
    _Alignas(4096) char pages[2][4096];
    work(1);
    printf("%ld\n", protect(pages[1], PROT_NONE));
    work(2);
    protect(pages[1], PROT_READ | PROT_WRITE);
}
