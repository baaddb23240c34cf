#include "bench/report.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace gpuferry::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view line_format = "{:<24}{:>9}{:>7}{:>9}{:>8}{:>9}{:>7}  {:<21}{:<7}{}";

void print_line(std::string line) {
  line.erase(line.find_last_not_of(' ') + 1);
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

double gigabytes_a_second(std::size_t bytes, const Timing& timing) {
  return static_cast<double>(bytes) / timing.median / 1e9;
}

std::string milliseconds(double seconds) { return fmt::format("{:.4g}", seconds * 1e3); }

std::string spread_of(const Timing& timing) {
  return fmt::format("{:.0f}%", 100 * timing.spread / timing.median);
}

std::string target_of(const Score& score) {
  if (score.at_least && score.at_most) {
    return fmt::format("{:g}-{:g} {}", *score.at_least, *score.at_most, score.unit);
  }
  if (score.at_least) {
    return fmt::format(">= {:g} {}", *score.at_least, score.unit);
  }
  if (score.at_most) {
    return fmt::format("<= {:.3g} {}", *score.at_most, score.unit);
  }
  return fmt::format("({})", score.unit);
}

std::string verdict_of(const Score& score) {
  if (!score.at_least && !score.at_most) {
    return "";
  }
  const bool met = (!score.at_least || score.ratio >= *score.at_least) &&
                   (!score.at_most || score.ratio <= *score.at_most);
  return met ? "met" : "missed";
}

Json json_of(const Timing& timing) {
  return {{"ms", timing.median * 1e3},
          {"spread_ms", timing.spread * 1e3},
          {"cold_ms", timing.cold * 1e3}};
}

template <class Value>
Json json_of(const std::vector<std::pair<std::string, Value>>& entries) {
  Json object = Json::object();
  for (const auto& [name, value] : entries) {
    object[name] = value;
  }
  return object;
}

Json json_of(const std::optional<double>& bound) { return bound ? Json(*bound) : Json(); }

Json json_of(const Result& result) {
  return {{"row", result.name},
          {"bytes", result.bytes},
          {"gpuferry", json_of(result.timing)},
          {"gb_per_s", gigabytes_a_second(result.bytes, result.timing)},
          {"plain", result.plain ? json_of(*result.plain) : Json()},
          {"ratio", result.score.ratio},
          {"unit", result.score.unit},
          {"at_least", json_of(result.score.at_least)},
          {"at_most", json_of(result.score.at_most)},
          {"verdict", verdict_of(result.score)},
          {"extras", json_of(result.extras)}};
}

}  // namespace

void Report::add_hardware(const std::string& name, const std::string& description) {
  print_line(fmt::format("{:<24}{}", name, description));
  hardware_.emplace_back(name, description);
}

double Report::add_ceiling(const std::string& name, std::size_t bytes, const Timing& timing) {
  const double rate = gigabytes_a_second(bytes, timing);
  print_line(fmt::format("{:<24}{:.1f} GB/s, spread {}", name, rate, spread_of(timing)));
  ceilings_.emplace_back(name, rate);
  return rate * 1e9;
}

void Report::add(Result result) {
  if (results_.empty()) {
    print_line("\n" + fmt::format(line_format, "row", "ms", "spread", "cold ms", "GB/s", "plain ms",
                                  "ratio", "target", "", ""));
  }
  std::string extras;
  for (const auto& [name, value] : result.extras) {
    extras += fmt::format("{}{} {:.3g}", extras.empty() ? "" : ", ", name, value);
  }
  print_line(fmt::format(line_format, result.name, milliseconds(result.timing.median),
                         spread_of(result.timing), milliseconds(result.timing.cold),
                         fmt::format("{:.1f}", gigabytes_a_second(result.bytes, result.timing)),
                         result.plain ? milliseconds(result.plain->median) : "-",
                         fmt::format("{:.2f}", result.score.ratio), target_of(result.score),
                         verdict_of(result.score), extras));
  results_.push_back(std::move(result));
}

void Report::add_failure(const std::string& row, const std::string& message) {
  print_line(fmt::format("{:<24}FAILED: {}", row, message));
  failures_.emplace_back(row, message);
}

void Report::add_skipped(const std::string& row, const std::string& reason) {
  print_line(fmt::format("{:<24}skipped: {}", row, reason));
  skipped_.emplace_back(row, reason);
}

void Report::write_json(const std::filesystem::path& path) const {
  Json rows = Json::array();
  for (const Result& result : results_) {
    rows.push_back(json_of(result));
  }
  const Json all = {{"hardware", json_of(hardware_)},
                    {"ceilings_gb_per_s", json_of(ceilings_)},
                    {"rows", rows},
                    {"failures", json_of(failures_)},
                    {"skipped", json_of(skipped_)}};
  std::ofstream file(path);
  if (!(file << all.dump(2) << '\n' << std::flush)) {
    throw std::runtime_error(path.string() + " cannot be written. Check its folder.");
  }
}

}  // namespace gpuferry::bench
