#include "src/backend/backend.hpp"

#include <atomic>

#include "src/core/fail.hpp"

namespace spgrad::detail {
namespace {

std::atomic<const Backend*> cpu_substitute = nullptr;

// Ops run their checks before they reach a back end, so one that does nothing is the meta device.
class MetaBackend final : public Backend {
 public:
  std::byte* allocate(std::size_t) const override { return nullptr; }
  void release(std::byte*) const noexcept override {}
  void upload(std::byte*, const std::byte*, std::size_t) const override {}
  void download(std::byte*, const std::byte*, std::size_t) const override { refuse_meta_data(); }

  void copy(const View&, const View&) const override {}
  void elementwise(const Formula&, const View&, const View&, const View&) const override {}
  void sum(const Lines&, const Lines&, double) const override {}
  void gather(const Lines&, const Matrices&, const IndexMap&) const override {}
  void scatter(const Lines&, const Lines&, const IndexMap&, bool) const override {}
  void dropout(const Lines&, const Lines&, const Dropout&) const override {}
  void softmax(const Lines&, const Lines&, const CsrView*, bool) const override {}
  void layer_norm(const LayerNorm&, const Lines&) const override {}
  void norm(const Lines&, const Lines&) const override {}
  void topk(const Ranking&, const Lines&) const override {}
  void optimizer_step(const OptimizerStep&) const override {}
  void gemm(const Matrices&, const Matrices&, const Matrices&) const override {}
  void spmm(const Matrices&, const CsrView&, const Matrices&, const Matrices&) const override {}
  void sddmm(const Matrices&, const CsrView&, const Matrices&, const Matrices&) const override {}
  void spmm_extreme(const Extremes&, const CsrView&, const Matrices&,
                    const Matrices&) const override {}
  void spgemm(const Matrices&, const SparseProduct<CsrView>&, const Matrices&,
              const Matrices&) const override {}
};

}  // namespace

void refuse_meta_data() {
  fail<DeviceError>("a tensor on the meta device has no data; make it on another device");
}

void substitute_cpu_backend(const Backend* backend) { cpu_substitute = backend; }

const Backend& backend_for(Device device) {
  if (device == Device::cpu()) {
    const Backend* substitute = cpu_substitute.load(std::memory_order_acquire);
    return substitute != nullptr ? *substitute : cpu_backend();
  }
  if (device.kind() == Device::Kind::cuda) return cuda_backend(device.index());
  static constinit const MetaBackend meta;
  return meta;
}

}  // namespace spgrad::detail
