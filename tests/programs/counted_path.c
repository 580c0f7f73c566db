// A request whose path has a length and no NUL, among the things that `peek` must not take for it.
#include <stdio.h>
#include <string.h>

struct request {
    const char *kind;
    const char *code;
    char other[1000];
    size_t length;
    const char *path;
};

volatile size_t sink;

__attribute__((noipa)) void handle(struct request *request, long a, long b, long c, long d, long e) {
    sink = request->length + a + b + c + d + e;
}

int main(void) {
    static struct request request = {"request", "AWAVAUATUSH\x81\xec\x04"};
    static char buffer[4096];
    for (int n = 0; n < 20; n++) {
        sprintf(buffer, "/item/%d HTTP/1.1\r\nHost: shop\r\n", n);
        request.path = buffer;
        request.length = strcspn(buffer, " ");
        handle(&request, 0, 0, 0, 0, 0);
    }
}
