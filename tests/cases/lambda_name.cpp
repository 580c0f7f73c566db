// A lambda's name is like a method's: `const` is no part of it.
// builds: O0
// hook: main::*::operator()
// expect: sum(entry["calls"] for entry in profile["functions"]) == 3
int main() {
    int total = 0;
    auto plain = [&](int amount) { total += amount; };
    auto generic = [&](auto amount) { total += amount; };
    auto changing = [&](int amount) mutable { total -= amount; };
    plain(1);
    generic(1);
    changing(2);
    return total;
}
