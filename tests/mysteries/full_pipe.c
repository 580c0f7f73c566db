// A long log message fills the pipe to a slow reader. The write is several frames down in the C library.
// says: blocked in write
#include "server.h"

static int ends[2];
static FILE *log_file;
static char message[1 << 20];

static void *read_log(void *unused) {
    static char buffer[1 << 16];
    for (long length; (length = read(ends[0], buffer, sizeof buffer)) > 0;)
        if (length > 4096) usleep(4000);
    return unused;
}

__attribute__((noinline)) long handle(const char *path) {
    long answer = usual_work(path);
    fprintf(log_file, "%s %.*s\n", path, is_odd(path) ? (int)sizeof message : 8, message);  // CAUSE
    return answer + fflush(log_file);
}

int main(void) {
    pthread_t thread;
    memset(message, 'x', sizeof message);
    if (pipe(ends)) return 1;
    log_file = fdopen(ends[1], "w");
    pthread_create(&thread, NULL, read_log, NULL);
    return serve();
}
