// A program unmaps memory, and makes a guard page in its stack, with an instruction of its own that no probe sees.
// builds: default
// hook: take
// options: --describe 'take: {arg0:str}'
// calls: take=4
// expect: sum("unreadable" in text for text in descriptions("take")) == 1
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noipa)) long take(const char *text, int milliseconds) { return usleep(1000 * milliseconds) + (text != 0); }

static inline __attribute__((always_inline)) long on_page(long number, void *page, long protection) {
    register long x0 asm("x0") = (long)page, x1 asm("x1") = 4096, x2 asm("x2") = protection, x8 asm("x8") = number;
    asm volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
}

int main(void) {
    _Alignas(4096) char pages[2][4096];
    char *text = strcpy(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), "here");
    long sum = take(text, 0) + take(text, 0) + on_page(SYS_munmap, text, 0) + take(text, 0);
    sum += on_page(SYS_mprotect, pages[1], PROT_NONE) + take("last", 20);
    printf("%ld\n", sum + on_page(SYS_mprotect, pages[1], PROT_READ | PROT_WRITE));
}
