// The program spans 256 MiB, so no memory is within a branch's reach of all of it. A function with room for the far
// patch gets that, and the others are skipped with a reason.
// builds: default
// flags: -no-pie -Wl,--section-start=.far=0x10400000
// hook: by_page by_address by_literal by_vector if_zero if_bit jumps loops padded signs
// calls: by_page=100 by_address=100 by_literal=100 by_vector=100 if_zero=100 if_bit=100 padded=100 signs=100
// expect: skipped("jumps") and skipped("loops")
#include "prologues.c"

__attribute__((section(".far"), used)) static char far = 1;
