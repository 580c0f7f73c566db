// A program that names the loader's _r_debug gets a copy of its first fields, and its own variables follow that copy.
// Only the original leads to other namespaces, and only from glibc 2.35.
// library: -DLIBRARY
// hook: work
// builds: default
// not-with: bullseye el8
// calls: work=1
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

#ifdef LIBRARY
__attribute__((noipa)) int work(int n) { return n * 3 + 1; }
#else
int main(void) {
    int (*work)(int) = dlsym(dlmopen(LM_ID_NEWLM, "./libcase.so", RTLD_NOW), "work");
    printf("%d %d\n", work(1), _r_debug.r_map != 0);
}
#endif
