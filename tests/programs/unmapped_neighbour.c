// A hooked function is given a structure with a pointer that it never follows, and whose page another thread unmaps.
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct request {
    long number;
    void *volatile unrelated[63];
};

static struct request request;

__attribute__((noipa)) long work(struct request *request) { return request->number + 1; }

static void *map_and_unmap(void *unused) {
    for (;;) {
        void **page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int n = 0; n < 512; n++) {
            page[n] = &request;
        }
        for (int n = 0; n < 63; n++) {
            request.unrelated[n] = page;
        }
        munmap(page, 4096);
    }
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, map_and_unmap, 0);
    while (!request.unrelated[62]) {
    }
    for (int n = 0; n < 300; n++) {
        usleep(100);
        work(&request);
    }
    puts("done");
}
