/* Makes a newer x86 CPU report AVX2 alone, so that libraries choose the kernels that a laptop would get.

       gcc -O2 -shared -fPIC benchmarks/hide_avx512.c -o /tmp/avx2.so
       LD_PRELOAD=/tmp/avx2.so python -m benchmarks.releases ...

   It needs Linux and a CPU with the cpuid_fault flag: each CPUID instruction then traps, and is answered here. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || *(unsigned short *)registers[REG_RIP] != 0xA20F) { /* A real fault. */
        signal(number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], part = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, part, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && part == 0) b &= ~0xDC230000u, c &= ~0x5842u, d &= ~0x3C0010Cu; /* AVX-512 and AMX. */
    if (leaf == 7 && part == 1) a = d = 0;                                          /* AVX-VNNI, bfloat16, AVX10. */
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) abort();
}
