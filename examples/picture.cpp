#include "picture.hpp"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>

namespace {

constexpr std::int64_t zoom = 12;    // pixels along the side of an element
constexpr std::int64_t margin = 12;  // pixels around each map
constexpr int shades = 255;          // the palette's last colour is the margin's

std::string palette() {
  constexpr std::array<std::array<double, 3>, 4> stops{
      {{20, 20, 80}, {35, 110, 165}, {90, 195, 130}, {250, 235, 80}}};
  std::string colours;
  for (int shade = 0; shade < shades; ++shade) {
    const double place = shade * (stops.size() - 1.0) / shades;
    const auto stop = static_cast<std::size_t>(place);
    for (int channel = 0; channel < 3; ++channel) {
      const double level = std::lerp(stops[stop][channel], stops[stop + 1][channel], place - stop);
      colours += static_cast<char>(std::lround(level));
    }
  }
  return colours + "\xff\xff\xff";
}

std::string big_endian(std::uint32_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U),
          static_cast<char>(number >> 8U), static_cast<char>(number)};
}

std::string chunk(const char* type, const std::string& content) {
  const std::string body = type + content;
  const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian(content.size()) + body + big_endian(checksum);
}

// Each pixel is an index into the palette.
std::string png(const std::vector<Bytef>& pixels, std::int64_t width, std::int64_t height) {
  std::vector<Bytef> lines;
  for (auto line = pixels.begin(); line != pixels.end(); line += width) {
    lines.push_back(0);  // no filter
    lines.insert(lines.end(), line, line + width);
  }
  uLongf size = compressBound(lines.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, lines.data(), lines.size()) !=
      Z_OK) {
    throw std::runtime_error("the picture could not be compressed");
  }
  packed.resize(size);
  const std::string format{8, 3, 0, 0, 0};  // 8 bits a pixel, with a palette, not interlaced
  return "\x89PNG\r\n\x1a\n" + chunk("IHDR", big_endian(width) + big_endian(height) + format) +
         chunk("PLTE", palette()) + chunk("IDAT", packed) + chunk("IEND", "");
}

}  // namespace

void write_heat_maps(const std::filesystem::path& path, const std::vector<spgrad::Tensor>& maps,
                     double low, double high) {
  const std::int64_t rows = maps.at(0).shape()[0];
  const std::int64_t cols = maps.at(0).shape()[1];
  const std::int64_t width = margin + std::ssize(maps) * (cols * zoom + margin);
  const std::int64_t height = rows * zoom + 2 * margin;
  std::vector<Bytef> pixels(width * height, shades);
  std::int64_t left = margin;
  for (const spgrad::Tensor& map : maps) {
    const std::vector<double> values = map.to_vector<double>();
    for (std::int64_t y = 0; y < rows * zoom; ++y) {
      for (std::int64_t x = 0; x < cols * zoom; ++x) {
        const double level = (values[y / zoom * cols + x / zoom] - low) / (high - low);
        pixels[(margin + y) * width + left + x] =
            static_cast<Bytef>(std::lround(std::clamp(level, 0.0, 1.0) * (shades - 1)));
      }
    }
    left += cols * zoom + margin;
  }

  std::ofstream file(path, std::ios::binary);
  file << png(pixels, width, height) << std::flush;
  if (!file) throw std::runtime_error(path.string() + ": cannot be written");
}
