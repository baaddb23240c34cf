#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/io/csv/text.hpp"
#include "tests/support/fixtures.hpp"  // IWYU pragma: export
#include "tests/support/test_data.hpp"

namespace gpuferry::testing {

class ThreadCrew final : public detail::IoExecutor {
 public:
  ThreadCrew(int threads, std::size_t memory) : threads_(threads), memory_(memory) {}

  void for_each(std::int64_t count, const std::function<void(std::int64_t)>& task) override;
  void check() override {}
  [[nodiscard]] int threads() const override { return threads_; }
  [[nodiscard]] std::size_t memory() const override { return memory_; }

 private:
  int threads_;
  std::size_t memory_;
};

/// Writes to a pipe from a thread of its own, so many bytes at a time.
class FedPipe {
 public:
  explicit FedPipe(std::string content, std::size_t step = 1 << 16);
  FedPipe(const FedPipe&) = delete;
  FedPipe& operator=(const FedPipe&) = delete;
  ~FedPipe();

  [[nodiscard]] std::string path() const { return path_of(pipe_.reader); }

 private:
  Pipe pipe_;
  std::jthread feeder_;
};

/// How a test reads a text. Only `options` may change the result.
struct Reading {
  TextOptions options{};
  detail::TextSizes sizes{};
  int threads = 1;
  std::size_t memory = 1 << 20;
  std::size_t piece = 1 << 16;
  std::size_t pipe_step = 0;  ///< Zero: from a file.
  bool reads_once = false;
};

/// Checks that kernels give a file, however small, the values and notes of the CPU, or its error.
void check_on_gpus(const std::filesystem::path& path, const TextOptions& options = {},
                   detail::TextSizes sizes = {});

/// A text as a surveyed dataset, named "t.csv" if it is a file. A file is checked on GPUs too.
class OpenText {
 public:
  OpenText(std::string_view content, const Reading& reading = {});

  [[nodiscard]] detail::Dataset& dataset() const { return *dataset_; }

  /// Each numeric field in a type of its own, or in float64 where the length is unknown.
  [[nodiscard]] detail::Record record() const;

  /// The records as text: "1 2.5|3 nan".
  [[nodiscard]] std::string values(const detail::Record& record,
                                   const std::optional<std::vector<detail::RowRange>>& ranges = {});

  /// All cells of the fields that are not numeric.
  [[nodiscard]] std::vector<std::string> texts() const;

 private:
  TemporaryFolder folder_;
  std::optional<FedPipe> pipe_;
  Reading reading_;
  ThreadCrew executor_;
  std::shared_ptr<detail::Dataset> dataset_;
};

/// "a:i b:f name:t = 1 2.5|3 nan", for int64, float64 and text.
[[nodiscard]] std::string describe(std::string_view content, const TextOptions& options = {});

/// Checks that reading the text fails with a message that holds every part.
void check_refused(std::string_view content, const std::vector<std::string>& parts,
                   const Reading& reading = {});

[[nodiscard]] std::string repeated(std::string_view text, std::size_t times);

/// Of UTF-8 text.
[[nodiscard]] std::string utf16_bytes(std::string_view text, bool big_endian = false);

}  // namespace gpuferry::testing
