// Some callees look at who called them: dlsym, even through a tail call, and a runtime called from generated code.
// library: -DPLUGIN
// link: -Wl,--no-as-needed -L. -lcase
// hook: dlsym find runtime
// calls: find=1 runtime=100
// untimed: find runtime
// expect: skipped("dlsym") and function("runtime")["untimed_reasons"] == {"caller_without_unwind_info": 100}
// not-with: asan
#define _GNU_SOURCE
#ifdef PLUGIN
int answer(void) {
    return 42;
}
#else
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

__attribute__((noipa)) void *find(const char *name) {
    return dlopen(name, RTLD_NOW);
}

__attribute__((noipa)) char *runtime(void) {
    return __builtin_return_address(0);
}

int main(void) {
    printf("%d\n", dlsym(RTLD_NEXT, "answer") != 0);
    printf("%d\n", find("$ORIGIN/libcase.so") != 0);
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifdef __aarch64__
    // str x30, [sp, #-16]!; blr x0; ldr x30, [sp], #16; ret
    memcpy(code, (unsigned[]){0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd65f03c0}, 16);
    __builtin___clear_cache(code, code + 16);
#else
    memcpy(code, "\x50\xff\xd7\x59\xc3", 5);  // push %rax; call *%rdi; pop %rcx; ret
#endif
    for (int n = 0; n < 100; n++) {
        printf("%td\n", ((char *(*)(void *))code)(runtime)-code);
    }
}
#endif
