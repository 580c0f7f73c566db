// Everything in the table of templates, read at entry and at return.
// hook: early late
// options: --describe 'early: {arg0:i8} {arg0:u16} {arg7:hex} {farg1:f32} {[[arg1+8]+4]:i32} {arg2:str(arg3)} {arg2:bytes(2)} {counter:i64} {arg4:str} {arg5:bool} {{{ret:f64}}} {errno:i32}'
// options: --describe-after 'late: {arg0:str} {arg6:str} {farg0:f64} {label:str}' --max-string 6
// expect: descriptions("early") == ['-2 65534 0xbeef 1.5 9 "abc" "ab" 41 null true {2.25} 7']
// expect: descriptions("late") == ['"After" "sevent"... 0.5 "global"']
#include <errno.h>
#include <stdio.h>

struct Node {
    long id;
    int *pair;
};

long counter = 41;
const char *label = "global";

__attribute__((noipa)) double early(long a, struct Node *node, char *text, int len, char *none, int yes, int g, long h,
                                    double x, float y) {
    counter++;
    text[0] = 'X';
    errno = 7;
    return y * y;
}

__attribute__((noipa)) void late(char *text, int b, int c, int d, int e, int f, const char *seventh, double x) {
    text[0] = 'A';
}

int main(void) {
    char text[] = "abcdef";
    char word[] = "after";
    printf("%f\n", early(-2, &(struct Node){1, (int[]){8, 9}}, text, 3, 0, 1, 0, 0xbeef, 0.25, 1.5f));
    late(word, 0, 0, 0, 0, 0, "seventh", 0.5);
}
