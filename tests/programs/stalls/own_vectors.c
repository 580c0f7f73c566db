// The data that a client sends replaces the vector that says where it went.
#include <stdio.h>
#include <sys/socket.h>
#include <sys/uio.h>

int main(void) {
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    struct iovec vector = {&vector, sizeof vector};
    send(ends[1], "no address here.", sizeof vector, 0);
    printf("%zd\n", readv(ends[0], &vector, 1));
}
