// What the graph examples share besides their data: initialisation, scoring and the command line.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

#include "graph.hpp"

// A parameter [..., in, out] with Glorot and Bengio's uniform initialisation.
spgrad::Tensor glorot(const spgrad::Shape& shape, std::uint64_t seed);

// Dropout of the stored values. The pattern stays, and with it the plans cached on it.
spgrad::CsrTensor dropout(const spgrad::CsrTensor& x, double p, std::uint64_t seed);

// These take the logits of all the graph's nodes, [nodes, classes].
spgrad::Tensor loss(const spgrad::Tensor& logits, const Split& split);
std::int64_t hits(const spgrad::Tensor& logits, const Split& split);
double accuracy(const spgrad::Tensor& logits, const Split& split);

// Calls `epoch` that many times, and gives the median time of a call in seconds. About once a
// second it prints how far it is.
double run_epochs(int count, const std::function<void()>& epoch);

// The outcome of training from one seed.
struct Trial {
  double test_accuracy;
  double epoch_seconds;
};

// The graph in a folder, or without one the generated graph.
Graph whole_graph(const std::optional<std::filesystem::path>& folder);

// The body of `main`: trains once for each seed, prints the results and gives the exit status.
int run_trials(int argc, char** argv, Trial (*train)(const Graph& graph, std::uint64_t seed),
               Graph (*get_graph)(const std::optional<std::filesystem::path>&) = whole_graph);
