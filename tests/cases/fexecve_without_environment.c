// glibc refuses a null environment here, though the kernel would take it.
// hook: fexecve
// builds: default
// calls: fexecve=1
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char **volatile nothing = 0;
    printf("%d\n", fexecve(open("/bin/false", O_RDONLY), (char *[]){"false", 0}, nothing));
}
