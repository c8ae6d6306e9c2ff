#include <fmt/format.h>

#include <spgrad/cuda.hpp>
#include <spgrad/runtime.hpp>

#include "gpu.hpp"
#include "products/platform.hpp"
#include "src/cuda/spmm_route.hpp"
#include "support/machine.hpp"

namespace spgrad::bench {
namespace {

std::string gpu_name() {
  cudaDeviceProp properties{};
  cuda::check(cudaGetDeviceProperties(&properties, 0));
  return properties.name;
}

std::string cusparse_version() {
  const auto part = [](libraryPropertyType which) {
    int value = 0;
    cuda::check(cuda::cusparse().cusparseGetProperty(which, &value));
    return value;
  };
  return fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION), part(PATCH_LEVEL));
}

bool is_forward_csr(const Case& config) {
  return !config.task.training() && config.layout == Storage::csr;
}

constexpr int warp = 32;

bool is_wide_product(const Case& config) {
  return is_forward_csr(config) && config.task.batch == 1 && config.task.width >= warp;
}

bool is_narrow_batch(const Case& config) {
  return is_forward_csr(config) && config.task.batch > 1 && config.task.width < warp;
}

class CudaPlatform final : public Platform {
 public:
  explicit CudaPlatform(bool own_spmm) : own_spmm_(own_spmm) {
    using detail::cuda::SpmmKernel;
    detail::cuda::set_spmm_kernel(own_spmm ? SpmmKernel::own : SpmmKernel::cusparse);
  }

  Device device() const override { return Device::cuda(); }

  Conditions conditions() const override {
    Conditions conditions;
    conditions.cpu = cpu_name();
    conditions.gpu = gpu_name() + (own_spmm_ ? ", with spgrad's own SpMM kernel" : "");
    conditions.versions = {{"cusparse", cusparse_version()}};
    conditions.peers = {cuda::cusparse_peer};
    conditions.targets = {
        {"wide products within 5% of cuSPARSE's best call", is_wide_product, 1 / 1.05},
        {"narrow batches 2x cuSPARSE's best route", is_narrow_batch, 2}};
    return conditions;
  }

  std::vector<Rates> rates(const std::vector<int>& /*thread_counts*/) const override { return {}; }
  void set_threads(int count) const override { set_num_threads(count); }

  std::vector<Entrant> peers(const Problem& problem) const override {
    if (problem.task().layer()) return {};  // a loop of vector products would be no fair peer
    if (problem.task().once()) return {};   // these peers prepare outside the timing
    return cuda::cusparse_entrants(problem, gpu_);
  }

  void settle(Workers /*workers*/) const override { synchronize(); }
  bool workers_running() const override { return false; }
  double time(const std::function<void()>& work) const override { return gpu_.time(work); }

 private:
  bool own_spmm_;
  cuda::Gpu gpu_;
  CudaStream scope_{gpu_.stream()};
};

}  // namespace

std::unique_ptr<Platform> cuda_platform(bool own_spmm) {
  synchronize(Device::cuda());  // loads cuSPARSE, or says why there is no GPU
  return std::make_unique<CudaPlatform>(own_spmm);
}

}  // namespace spgrad::bench
