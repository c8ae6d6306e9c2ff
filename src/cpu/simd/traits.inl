// What the kernels ask of the instruction set that they are being compiled for.

// A vector is a whole cache line, so each unaligned one straddles two. Masks are free.
constexpr bool has_line_vectors = HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86;

[[maybe_unused]] constexpr int vector_registers = has_line_vectors || HWY_ARCH_ARM_A64 ? 32 : 16;
