// Passes texts of every length and alignment, first quickly to warm the hook up and then slowly to make them the worst.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) void take(long id, const char *text) {
    if (id >= 0) {
        usleep(1);
    }
}

__attribute__((noipa)) void give(long id, const char *label, char *text) {
    take(id, text);
    asm("");
}

int main(void) {
    char stack[64];
    char *heap = aligned_alloc(4096, 8192);
    for (long id = 0; id < 800; id++) {
        char *text = id % 2 ? stack + id / 100 : heap + 4096 - id / 20;
        memset(text, 'a' + id % 26, 50);
        text[id / 2 % 41] = 0;
        give(id, "label", text);
    }
}
