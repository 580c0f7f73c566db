// Starts and ends functions in assembly.
#define FUNCTION(name) ".globl " #name "\n.type " #name ", %function\n" #name ": .cfi_startproc\n"
#define END(name) ".cfi_endproc\n.size " #name ", . - " #name "\n"
