/* Hides AVX-512, VNNI, bf16 and AMX from a process, since ONNX Runtime has no setting that does. Needs Linux, and
 * cpuid_fault among the processor's flags.
 *
 *   cc -shared -fPIC -o avx2_only.so benchmarks/avx2_only.c
 *   LD_PRELOAD=$PWD/avx2_only.so python benchmarks/speed.py DAVIS
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void emulate_cpuid(int signal_number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (*(unsigned short *)registers[REG_RIP] != 0xa20f) { /* The faulting instruction is not CPUID. */
        signal(signal_number, SIG_DFL);
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], eax, ebx, ecx, edx;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) ebx &= ~0xdc230000u, ecx &= ~0x5842u, edx &= ~0x03c0010cu;
    if (leaf == 7 && subleaf == 1) eax = ebx = ecx = edx = 0;
    registers[REG_RAX] = eax, registers[REG_RBX] = ebx, registers[REG_RCX] = ecx, registers[REG_RDX] = edx;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void enable_cpuid_faulting(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = emulate_cpuid, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("cannot trap CPUID");
        exit(1);
    }
}
