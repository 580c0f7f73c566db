// Flags, errno and a misaligned stack pass through a hook both ways, and a hook needs little of that stack.
// hook: carry fail
// options: --describe 'fail: {arg0:str} {errno:i32} {ret:i32}'
// calls: carry=2000 fail=1000
// expect: set(descriptions("fail")) == {"<unreadable 0xdead0000> 77 -1"}
// expect: int(stderr.split("used ")[1].split()[0]) < 2304  # keeping a worst call, with this program's own frames
// not-with: aarch64 asan
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#define FUNCTION(name, body)                                                                                \
    asm(".text\n.p2align 4\n.globl " #name "\n.type " #name ",@function\n" #name ":\n.cfi_startproc\n" body \
        "\n.cfi_endproc\n.size " #name ",.-" #name "\n.p2align 4")
FUNCTION(carry, "seto %al; setc %ah; cmc; ret");
FUNCTION(with_flags, "add %edi,%edi; call carry; setc %dl; seto %dh; shl $16,%edx; mov %ax,%dx; mov %edx,%eax; ret");
unsigned with_flags(unsigned);

static int wrong;
static char stack[1 << 16];
static ucontext_t caller;
static ucontext_t fiber;

__attribute__((noipa)) int fail(const char *text) {
    wrong += errno != 66;
    errno = 77;
    return -1;
}

static void calls(void) {
    for (int n = 0; n < 1000; n++) {
        errno = 66;
        fail((char *)0xdead0000);
        wrong += errno != 77;
    }
}

int main(void) {
    for (unsigned n = 0; n < 2000; n++) {
        printf("%x\n", with_flags(n << 30));
    }
    errno = 0;
    memset(stack, 0x5a, sizeof stack);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &caller;
    makecontext(&fiber, calls, 0);
    swapcontext(&caller, &fiber);
    size_t untouched = 0;
    while (stack[untouched] == 0x5a) {
        untouched++;
    }
    printf("%d\n", wrong);
    fprintf(stderr, "used %zu bytes\n", sizeof stack - untouched);
}
