// An old version of a function passes some calls on to the new one, and answers others itself.
// builds: default
// hook: realpath
// not-with: aarch64
// calls: realpath=3
#include <stdlib.h>

char *old_realpath(const char *, char *);
__asm__(".symver old_realpath,realpath@GLIBC_2.2.5");

int main(void) {
    char path[4096];
    int failed = !realpath(".", path);
    failed += !old_realpath(".", path);
    failed += !old_realpath(".", NULL);
    return failed != 1;
}
