// A library's pages are guarded, so an indirect branch to anything but a landing pad is a fault.
// builds: default
// flags: -mbranch-protection=standard
// library: -DLIBRARY -nostartfiles -Wl,-z,force-bti
// link: -L. -lcase
// hook: leaf caller
// calls: leaf=200 caller=100
// expect: paths()["caller;leaf"] == 100 and "guarded" in stderr
// expect: worst("leaf")["stack"][-1]["function"] == "main"
#ifdef LIBRARY
__attribute__((noipa)) long leaf(long n) { return n * 3 + 1; }

__attribute__((noipa)) long caller(long (*function)(long), long n) { return function(n) + 1; }
#else
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

long leaf(long), caller(long (*)(long), long);
static sigjmp_buf back;

static void on_fault(int signal) { siglongjmp(back, 1); }

int main(void) {
    long (*volatile pointer)(long) = leaf;
    long sum = 0;
    for (long n = 0; n < 100; n++) sum += pointer(n) + caller(leaf, n);
    printf("%ld\n", sum);
    signal(SIGILL, on_fault);
    pointer = (long (*)(long))((char *)leaf + 8);
    if (sigsetjmp(back, 1) == 0) pointer(0);
    else fputs("guarded\n", stderr);
}
#endif
