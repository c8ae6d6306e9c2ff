#pragma once

#include <filesystem>
#include <spgrad/tensor.hpp>
#include <vector>

// Writes matrices of one shape side by side as a PNG, coloured from dark blue at `low` to yellow at
// `high`.
void write_heat_maps(const std::filesystem::path& path, const std::vector<spgrad::Tensor>& maps,
                     double low, double high);
