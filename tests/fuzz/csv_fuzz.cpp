#include <filesystem>
#include <fstream>

#include "tests/fuzz/harness.hpp"
#include "tests/fuzz/text_options.hpp"

namespace gpuferry::fuzz {
namespace {

/// Reads a table in one pass and in windows of 1 KiB, writes it out, and copies it onto itself.
void read_table(std::string_view content, const OpenOptions& options) {
  static Engine tight({.device = "cpu", .threads = 1, .host_memory = 128 << 10});
  static const std::string own_path =
      std::filesystem::temp_directory_path() / ("gpuferry-fuzz-" + std::to_string(::getpid()));
  const std::string path = file_with(content);
  const std::int64_t rows = engine().stats(open(path, options)).rows();
  if (tight.download(open(path, options)).shape()[0] != rows) {
    std::abort();
  }
  tight.copy(open(path, options), create("/dev/null", {.format = Format::tsv}));

  std::ofstream(own_path, std::ios::binary) << content;
  const std::shared_ptr<void> removal(nullptr, [](void*) { std::filesystem::remove(own_path); });
  tight.copy(open(own_path, options), create(own_path, {.format = Format::csv}));
  std::ignore = engine().stats(open(own_path, options));
}

}  // namespace
}  // namespace gpuferry::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuferry::fuzz;
  if (size < 2 || text_of(data, size).find("NUMPY") != std::string_view::npos) {
    return other_format;
  }
  try {
    read_table(text_of(data + 2, size - 2), {.text = text_options(data[0] + (256U * data[1]))});
  } catch (const gpuferry::Error&) {
    // A refusal is a right answer.
  }
  return 0;
}
