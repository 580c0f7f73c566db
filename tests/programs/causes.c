// Functions with one slow call in a thousand, each slow for a reason that is easy to mistake.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) void
enum { CALLS = 1000, SLOW_CALL = 900, PAGE = 4096 };
static volatile long sink;
static volatile char *page_on_disk;

static inline __attribute__((always_inline)) void spin(long rounds) {
    while (rounds--) {
        sink++;
    }
}

FUNCTION fault_then_sleep(int is_slow) {
    if (is_slow) {
        sink += page_on_disk[0];
        usleep(300000);
    }
}

FUNCTION leaf(void) {
    spin(200000);
}

FUNCTION inner(void) {
    leaf();
    sink++;
}

FUNCTION middle(int leaves) {
    while (leaves--) {
        inner();
    }
    sink++;
}

FUNCTION many_leaves(int is_slow) {
    middle(is_slow ? 400 : 0);
    sink++;
}

FUNCTION next_event(int is_slow) {
    if (is_slow) {
        poll(0, 0, 1000);
    }
    sink++;
}

FUNCTION serve_event(int is_slow) {
    if (is_slow) {
        usleep(300000);
    }
    sink++;
}

FUNCTION turn(int is_slow) {
    next_event(is_slow);
    serve_event(is_slow);
    sink++;
}

static char *map_uncached_page(void) {
    static char block[PAGE] = {1};
    int file = open("page.dat", O_RDWR | O_CREAT, 0600);
    if (write(file, block, PAGE) != PAGE) {
        _exit(1);
    }
    fsync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    return mmap(0, PAGE, PROT_READ, MAP_SHARED, file, 0);
}

// The argument's first letter chooses the function.
int main(int argc, char **argv) {
    void (*function)(int) = argv[1][0] == 'f' ? fault_then_sleep : argv[1][0] == 'm' ? many_leaves : turn;
    page_on_disk = map_uncached_page();
    for (int call = 0; call < CALLS; call++) {
        function(call == SLOW_CALL);
    }
}
