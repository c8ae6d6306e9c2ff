// MKL loads generic kernels unless the processor is Intel's. Its vendor test is an exported
// function, so a library that is loaded before it can answer instead. MKL then chooses by the
// instruction set alone.

// The test itself, which MKL called by name before 2025.
extern "C" [[gnu::visibility("default")]] int mkl_serv_intel_cpu_true() { return 1; }

extern "C" [[gnu::visibility("default")]] decltype(&mkl_serv_intel_cpu_true)
mkl_serv_get_cpu_true() {
  return mkl_serv_intel_cpu_true;
}
