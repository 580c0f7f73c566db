// transfer CALL: the only thread blocks in a call that has moved some of its bytes. A child at the other end moves a
// few more for each line of input, and the rest when the input ends.
#include "common.h"
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { SIZE = 4 << 20, STEP = 300000 };
static unsigned char expected[SIZE], received[SIZE];

static size_t move(int end, int is_sending, size_t done, size_t goal) {
    while (done < goal) {
        ssize_t moved = is_sending ? write(end, expected + done, goal - done) : read(end, received + done, goal - done);
        if (moved <= 0) {
            break;
        }
        done += moved;
    }
    return done;
}

static int be_the_other_end(int end, int is_sending) {
    char line[8];
    size_t done = 0;
    do {
        done = move(end, is_sending, done, done + STEP);
        write(1, "moved\n", 6);
    } while (fgets(line, sizeof line, stdin));
    move(end, is_sending, done, SIZE);
    return !is_sending && memcmp(received, expected, SIZE);
}

static ssize_t transfer(const char *call, int end, unsigned char *bytes) {
    struct iovec parts[] = {{bytes, 10}, {bytes + 10, 700000}, {bytes + 700010, 0}, {bytes + 700010, SIZE - 700010}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    if (!strcmp(call, "write")) return write(end, bytes, SIZE);
    if (!strcmp(call, "writev")) return writev(end, parts, 4);
    if (!strcmp(call, "send")) return send(end, bytes, SIZE, 0);
    if (!strcmp(call, "sendmsg")) return sendmsg(end, &message, 0);
    if (!strcmp(call, "recv")) return recv(end, bytes, SIZE, MSG_WAITALL);
    if (!strcmp(call, "recvmsg")) return recvmsg(end, &message, MSG_WAITALL);
    int file = memfd_create("bytes", 0);
    pwrite(file, bytes, SIZE, 0);
    return sendfile(end, file, 0, SIZE);
}

int main(int argc, char **argv) {
    int is_receiving = !strncmp(argv[1], "recv", 4);
    for (int index = 0; index < SIZE; index++) {
        expected[index] = index % 251;
    }
    int ends[2];
    if (!strncmp(argv[1], "write", 5)) {
        pipe(ends);
    } else {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    }
    say_ready();
    if (fork() == 0) {
        close(ends[1]);
        return be_the_other_end(ends[0], is_receiving);
    }
    ssize_t moved = transfer(argv[1], ends[1], is_receiving ? received : expected);
    puts(moved == SIZE ? "whole" : moved > 0 ? "short" : "failed");
    fflush(stdout);
    close(ends[1]);
    int status;
    wait(&status);
    return status != 0 || (is_receiving && memcmp(received, expected, SIZE));
}
