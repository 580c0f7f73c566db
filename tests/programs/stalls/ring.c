// usage: ring DATABASE_PORT. The service on io_uring, through liburing.
#include "service.h"
#include <liburing.h>

int main(int count, char **arguments) {
    int listener = start(arguments[count - 1]);
    struct io_uring ring;
    if (io_uring_queue_init(8, &ring, 0)) return 77;
    char request[256];
    for (int client = -1;;) {
        struct io_uring_sqe *operation = io_uring_get_sqe(&ring);
        struct io_uring_cqe *completion;
        if (client < 0) io_uring_prep_accept(operation, listener, NULL, NULL, 0);
        else io_uring_prep_recv(operation, client, request, sizeof request - 1, 0);
        io_uring_submit(&ring);
        while (io_uring_wait_cqe(&ring, &completion)) {}
        int result = completion->res;
        io_uring_cqe_seen(&ring, completion);
        if (client < 0) {
            client = result;
        } else if (result > 0) {
            request[result] = 0;
            handle(client, request);
        } else {
            close(client);
            client = -1;
        }
    }
}
