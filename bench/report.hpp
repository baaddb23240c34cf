#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bench/timing.hpp"

namespace gpuferry::bench {

/// A row's figure of merit, and the bound that it should keep.
struct Score {
  double ratio = 0;
  std::string unit;  ///< What it is relative to: "link", "link time".
  std::optional<double> at_least{};
  std::optional<double> at_most{};
};

/// The rate of a job over a ceiling, which is in bytes a second.
[[nodiscard]] inline double share_of(double ceiling, std::size_t bytes, const Timing& timing) {
  return static_cast<double>(bytes) / timing.median / ceiling;
}

struct Result {
  std::string name;
  std::size_t bytes = 0;  ///< That the rate counts.
  Timing timing;
  std::optional<Timing> plain{};  ///< The same job in plain CUDA or C++.
  Score score;
  std::vector<std::pair<std::string, double>> extras{};
};

/// Prints each finding as it arrives, and keeps them all for a JSON file.
class Report {
 public:
  void add_hardware(const std::string& name, const std::string& description);

  /// Returns the rate, in bytes a second.
  double add_ceiling(const std::string& name, std::size_t bytes, const Timing& timing);

  void add(Result result);
  void add_failure(const std::string& row, const std::string& message);
  void add_skipped(const std::string& row, const std::string& reason);

  [[nodiscard]] bool has_failures() const noexcept { return !failures_.empty(); }
  void write_json(const std::filesystem::path& path) const;

 private:
  std::vector<std::pair<std::string, std::string>> hardware_;
  std::vector<std::pair<std::string, double>> ceilings_;
  std::vector<Result> results_;
  std::vector<std::pair<std::string, std::string>> failures_;
  std::vector<std::pair<std::string, std::string>> skipped_;
};

}  // namespace gpuferry::bench
