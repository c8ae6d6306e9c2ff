#include "probes.hpp"

#include <omp.h>

namespace spgrad::bench::peers {
namespace {

#if defined(__AVX512F__)
constexpr std::int64_t vector_bytes = 64;
#elif defined(__AVX__)
constexpr std::int64_t vector_bytes = 32;
#else
constexpr std::int64_t vector_bytes = 16;
#endif

// Enough independent sums to fill the pipelines, and few enough to stay in registers.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int chains = 16;
#else
constexpr int chains = 12;
#endif

// Prefetchers fetch more for several streams than for one.
constexpr std::int64_t streams = 4;

}  // namespace

template <class T>
double multiply_add(std::int64_t repeats) {
  using Vector __attribute__((vector_size(vector_bytes))) = T;
  constexpr double lanes = static_cast<double>(vector_bytes) / sizeof(T);
  double flops = 0;
#pragma omp parallel reduction(+ : flops)
  {
    volatile T opaque = 0.5;  // or the compiler would work the sums out itself
    const Vector half = Vector{} + T{opaque};
    Vector sums[chains];
    for (Vector& sum : sums) sum = Vector{} + T{opaque};
    for (std::int64_t i = 0; i < repeats; ++i) {
#pragma GCC unroll 16
      for (Vector& sum : sums) sum = sum * half + half;
    }
    Vector total{};
    for (const Vector& sum : sums) total += sum;
    [[maybe_unused]] const volatile Vector kept = total;
    flops += 2 * lanes * chains * static_cast<double>(repeats);
  }
  return flops;
}

template double multiply_add<float>(std::int64_t);
template double multiply_add<double>(std::int64_t);

double read_pages(const Page* pages, std::int64_t each, std::int64_t repeats) {
  using Vector __attribute__((vector_size(vector_bytes), may_alias)) = float;
  const std::int64_t length = each * page_bytes / vector_bytes / streams;
  double bytes = 0;
#pragma omp parallel reduction(+ : bytes)
  {
    const auto* own = reinterpret_cast<const volatile Vector*>(pages + each * omp_get_thread_num());
    for (std::int64_t pass = 0; pass < repeats; ++pass) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
        for (std::int64_t stream = 0; stream < streams; ++stream) {
          [[maybe_unused]] const Vector loaded = own[stream * length + i];
        }
      }
    }
    bytes += static_cast<double>(each * page_bytes * repeats);
  }
  return bytes;
}

}  // namespace spgrad::bench::peers
