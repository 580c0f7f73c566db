// Makes one allocation of 100 bytes for each way that is named in the argument of `allocate`.
#include <malloc.h>
#include <stdlib.h>

#define KEEP __attribute__((noipa))

void *volatile block;
void *volatile nothing;

// Both calls are jumps, so they have the same return address.
KEEP void *resize(void *old, size_t size) { return old ? realloc(old, size) : malloc(size); }

KEEP void allocate(const char *ways) {
    void *aligned = NULL;
    for (; *ways; ways++) {
        switch (*ways) {
        case 'm': block = malloc(100); break;
        case 'c': block = calloc(4, 25); break;
        case 'r': block = realloc(nothing, 100); break;
        case 'a': block = memalign(16, 100); break;
        case 'A': block = memalign(64, 100); break;
        case 'p': block = posix_memalign(&aligned, 16, 100) ? NULL : aligned; break;
        case 'P': block = posix_memalign(&aligned, 64, 100) ? NULL : aligned; break;
        default: block = resize(*ways == '+' ? block : NULL, 100);
        }
    }
}

int main(int argc, char **argv) {
    allocate(argv[1]);
    return 0;
}
