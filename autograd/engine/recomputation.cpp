// Note [Checkpoints]. The function runs recorded, and one node then takes the place of its graph.
// That node has an edge to everything that the graph led to, so it doesn't matter whether the
// function was given a tensor or captured it. Its rule records the graph again, and splices it into
// the running pass. Keeping the nodes and dropping only what they saved, as PyTorch does, would
// leave their rules alive, and those hold such things as a solver's factors.
#include <algorithm>
#include <map>
#include <string_view>

#include "autograd/engine/pass.hpp"
#include "autograd/engine/recorder.hpp"
#include "src/tensor/checks.hpp"
#include "src/tensor/raw.hpp"

namespace spgrad {
namespace detail {
namespace {

Tensor call_logged(const TensorFunction& f, const std::vector<Tensor>& inputs, ReadLog& reads) {
  const ReadLog::Open open(reads);
  return call_users(f, inputs);
}

// No version shows that a captured number, seed or borrowed buffer has changed. So this is a hash
// of the result and of what its ops saved, which may differ alone where a factor is 0. Parameters
// are left out, as their versions are checked. Only the CPU promises the same bits each time.
std::optional<std::size_t> hash_if_repeatable(const Tensor& output, const Subgraph& graph,
                                              std::uint64_t first, const ReadLog& reads) {
  if (output.device() != Device::cpu() || !reads.is_all_on_cpu()) return std::nullopt;
  std::size_t hash = 0;
  std::map<std::pair<const std::byte*, std::int64_t>, std::size_t> known;  // many are saved twice
  const auto add = [&](const Tensor& tensor) {
    if (tensor.device() != Device::cpu()) return;
    const auto hash_elements = [&] {
      const Tensor plain = raw::contiguous(tensor);
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(view_of(plain).data),
                                            plain.numel() * element_size(plain.dtype())});
    };
    std::size_t unshared = 0;
    std::size_t& own =
        tensor.is_contiguous() ? known[{view_of(tensor).data, tensor.numel()}] : unshared;
    if (own == 0) own = hash_elements();
    hash = hash * 31 + own;
  };
  const auto is_versioned_source = [&](const Node::Input& edge) {
    if (edge.node == nullptr || edge.node->number >= first) return false;
    const auto leaf = edge.node->leaf.lock();
    return leaf != nullptr && leaf->storage->kind() == Storage::Kind::owned;
  };
  add(output);
  for (const Node* op : graph.ops) {
    if (op->output) add(op->output->value);
    for (const Node::Input& edge : op->inputs) {
      if (edge.saved && !is_versioned_source(edge)) add(edge.saved->value);
    }
  }
  return hash;
}

[[noreturn]] void refuse_second_run(const std::string& difference) {
  fail<AutogradError>(
      "the function of checkpoint {} when it ran again; make it do the same each time: capture "
      "by value whatever changes later, and don't change what requires grad before backward",
      difference);
}

// The rule of a checkpoint. Its node's inputs are the function's, which are only saved, and then
// the sources of its graph, which get the gradients.
struct Recomputation {
  TensorFunction f;
  std::vector<std::shared_ptr<Node>> input_nodes;  // null for an input that doesn't require grad

  // What the first run did.
  ReadLog reads;
  std::size_t op_count;
  std::optional<std::size_t> values_hash;

  void operator()(Backward& context) const {
    const Step& step = Access::step(context);
    const Tensor output = run_again(*step.node, context.grad());
    Pass(output, step).run(context.grad());
  }

  Tensor run_again(const Node& node, const Tensor& like_output) const {
    const ForcedMode recording(Mode::grad);
    std::vector<Tensor> inputs;
    inputs.reserve(input_nodes.size());
    for (std::size_t i = 0; i < input_nodes.size(); ++i) {
      inputs.push_back(node.inputs[i].saved.value().restored(input_nodes[i]));
    }
    const std::uint64_t first = Node::next_number();
    ReadLog new_reads;
    Tensor output = call_logged(f, inputs, new_reads);

    new_reads.compact();
    reads.check_same_versions(new_reads);
    if (output.shape() != like_output.shape() || output.dtype() != like_output.dtype() ||
        output.device() != like_output.device()) {
      refuse_second_run(fmt::format("gave {} {} on {} and then {} {} on {}", like_output.dtype(),
                                    like_output.shape(), like_output.device(), output.dtype(),
                                    output.shape(), output.device()));
    }
    if (!output.requires_grad()) refuse_second_run("recorded no graph");
    const Subgraph graph(output, first);
    if (!is_same_graph(graph, first, node)) refuse_second_run("recorded another graph");
    if (hash_if_repeatable(output, graph, first, new_reads) != values_hash) {
      refuse_second_run("gave other values");
    }
    return output;
  }

  bool is_same_graph(const Subgraph& graph, std::uint64_t first, const Node& node) const {
    const auto is_same = [&](const Node::Input& then, const Node::Input& now) {
      // The function may make a leaf for its own use in each run.
      const bool are_temporary =
          then.node->is_leaf && then.node->leaf.expired() && now.node->number >= first;
      return then.node == now.node || are_temporary;
    };
    const auto sources = std::span(node.inputs).subspan(input_nodes.size());
    return graph.ops.size() == op_count && std::ranges::equal(sources, graph.sources, is_same);
  }
};

}  // namespace
}  // namespace detail

using namespace detail;

Tensor checkpoint(const TensorFunction& f, const std::vector<Tensor>& inputs) {
  const OpScope scope("checkpoint");
  if (thread_mode != Mode::grad) return unchanged(call_users(f, inputs));

  // Memory that can't be watched is saved as a copy. Both runs read that, so the strides agree.
  std::vector<Tensor> arguments;
  std::vector<std::uint64_t> versions;
  for (const Tensor& input : inputs) {
    arguments.push_back(impl_of(input).storage->can_be_watched() ? input : input.clone());
    versions.push_back(impl_of(arguments.back()).storage->watch());
  }

  const std::uint64_t first = Node::next_number();
  ReadLog reads;
  Tensor output = call_logged(f, arguments, reads);
  if (!output.requires_grad()) return output;
  check_unedited(output);
  const Subgraph graph(output, first);
  if (graph.ops.empty()) return output;

  std::shared_ptr<Node> node = Node::make();
  node->name = "checkpoint";
  node->has_user_rule = true;
  node->first_replaced = first;
  std::vector<std::shared_ptr<Node>> input_nodes;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& input = arguments[i];
    if (impl_of(input).storage->current_version() != versions[i]) {
      fail<AutogradError>(
          "the function changed input {} in place, so it can't run again; clone that first", i);
    }
    node->add_input({nullptr, input.shape(), options_of(input), Saved::of(input)});
    input_nodes.push_back(input.requires_grad() ? impl_of(input).node : nullptr);
  }
  for (const Node::Input& source : graph.sources) node->add_input(source);
  for (Node* op : graph.ops) op->is_replaced = true;

  const std::optional<std::size_t> hash = hash_if_repeatable(output, graph, first, reads);
  output = output.detach();  // which frees the graph
  reads.compact();
  node->rule = Recomputation{f, std::move(input_nodes), std::move(reads), graph.ops.size(), hash};
  Node::attach(std::move(node), output);
  return output;
}

}  // namespace spgrad
