// untouched_page MODE [userfaultfd]: blocks on something just below a page, and says whether that page was touched.
#include "common.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <ucontext.h>

#define PAGES_BELOW 16

static int faults;
static char *untouched;
static const char *mode;

static int is(const char *name) {
    return strcmp(mode, name) == 0;
}

static void *open_for_writing(void *unused) {
    usleep(200000);
    close(open("fifo", O_WRONLY));
    return NULL;
}

static void *post(void *unused) {
    usleep(200000);
    sem_post((sem_t *)untouched - 1);
    return NULL;
}

KEPT void handle(void) {
    if (is("path")) {
        // The kernel itself reads a path a word at a time.
        close(open(strcpy(untouched - sizeof(long), "fifo"), O_RDONLY));
    } else if (is("lock")) {
        sem_wait((sem_t *)untouched - 1);
    } else {
        usleep(200000);
    }
}

static void call_handle(void) {
    handle();
    fflush(stdout);
}

static void run_on_stack_below(void) {
    static ucontext_t fiber, caller;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = untouched - PAGES_BELOW * PAGE, .ss_size = PAGES_BELOW * PAGE};
    fiber.uc_link = &caller;
    makecontext(&fiber, call_handle, 0);
    swapcontext(&caller, &fiber);
}

// Whoever caused the fault can then go on.
static void *give_up_at_a_fault(void *unused) {
    struct uffd_msg message;
    if (read(faults, &message, sizeof message) > 0) {
        puts("a fault");
        ioctl(faults, UFFDIO_UNREGISTER, &(struct uffdio_range){(uintptr_t)untouched, PAGE});
    }
    return NULL;
}

int main(int count, char **arguments) {
    mode = arguments[1];
    char *pages = mmap(NULL, (PAGES_BELOW + 1) * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    untouched = pages + PAGES_BELOW * PAGE;
    if (count > 2) {
        faults = syscall(SYS_userfaultfd, 0);
        struct uffdio_register range = {{(uintptr_t)untouched, PAGE}, UFFDIO_REGISTER_MODE_MISSING};
        if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range)) {
            return 77;
        }
        start_thread(give_up_at_a_fault);
    }
    if (is("stack")) {
        run_on_stack_below();
    } else {
        mkfifo("fifo", 0600);
        sem_init((sem_t *)untouched - 1, 0, 0);
        start_thread(is("path") ? open_for_writing : post);
        handle();
    }
    unsigned char is_resident;
    mincore(untouched, PAGE, &is_resident);
    puts(is_resident & 1 ? "touched" : "untouched");
}
