// A key with the cheapest calls keeps its group by their number alone, while costlier new keys displace each other.
// hook: look_up
// options: --by 'look_up: {arg0:i64}'
// calls: look_up=19000
// expect: {row["key"]: row["calls"] for row in function("look_up")["groups"]}.get("0") == 16000
// builds: default

__attribute__((noipa)) void look_up(long key) {
    for (volatile int steps = key ? 1000 : 10; steps; steps--) {
    }
}

int main(void) {
    for (int n = 0; n < 4000; n++) {
        look_up(0);
    }
    for (long key = 1; key <= 3000; key++) {
        look_up(key);
        for (int n = 0; n < 4; n++) {
            look_up(0);
        }
    }
}
